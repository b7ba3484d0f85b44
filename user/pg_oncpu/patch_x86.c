// SPDX-License-Identifier: MIT
/*
 * Retargets x86-64 calls.
 *
 * A call reaches 2 GiB and shared libraries lie further off, so each site gets a stub in pages just
 * below the executable. The stub loads the lock's address and jumps on to the hook.
 */
#include "pg_oncpu/patch.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "binary/arch/isa.h"

#define STUB_SIZE 32
#define DWARF_RSP 7

/* Stubs go below the code, because the heap grows from just above it. */
#define SEARCH_STEP (1UL << 20)
#define SEARCH_LIMIT (1UL << 30)

/* The last four bytes of the call, with or without the linker's addr32 prefix. */
static uint8_t *site_displacement(const struct patch_site *site)
{
	return (uint8_t *)site->return_address - sizeof(int32_t);
}

static bool fits_32_bits(int64_t value)
{
	return value == (int32_t)value;
}

static uint8_t *emit(uint8_t *at, const void *bytes, size_t size)
{
	return (uint8_t *)memcpy(at, bytes, size) + size;
}

/* Puts the value of `rule` into rsi. NULL if these two instructions cannot express it. */
static uint8_t *emit_rule(uint8_t *at, const struct address_rule *rule)
{
	static const uint8_t encodings[REG_COUNT] = { 0, 2, 1,	3,  6,	7,  5,	4,
						      8, 9, 10, 11, 12, 13, 14, 15 };
	static const uint8_t add_to_rsi[] = { 0x48, 0x81, 0xc6 };
	/* The call has pushed its return address since the rule held. */
	int64_t displacement = rule->displacement + (rule->base == DWARF_RSP ? 8 : 0);

	if (rule->base >= REG_COUNT || rule->index != REG_NONE || !fits_32_bits(displacement))
		return NULL;

	*at++ = 0x48 | encodings[rule->base] >> 3;
	*at++ = rule->flags & RULE_LOAD ? 0x8b : 0x8d; /* mov or lea */
	*at++ = 0xb4;				       /* disp32(base), %rsi */
	*at++ = 0x20 | (encodings[rule->base] & 7);
	at = emit(at, &(int32_t){ displacement }, sizeof(int32_t));
	at = emit(at, add_to_rsi, sizeof(add_to_rsi));
	return emit(at, &rule->offset, sizeof(rule->offset));
}

static bool stub_write(uint8_t *at, const struct patch_site *site)
{
	static const uint8_t clear_rsi[] = { 0x31, 0xf6 };
	static const uint8_t jump_by_next_word[] = { 0xff, 0x25, 0, 0, 0, 0 };

	if (!fits_32_bits((intptr_t)at - (intptr_t)site->return_address))
		return false;
	at = site->lock.known ? emit_rule(at, &site->lock.rule)
			      : emit(at, clear_rsi, sizeof(clear_rsi));
	if (!at)
		return false;
	emit(emit(at, jump_by_next_word, sizeof(jump_by_next_word)), &site->hook,
	     sizeof(site->hook));
	return true;
}

static uint8_t *map_below(uintptr_t code, size_t size)
{
	uintptr_t top = code & ~(SEARCH_STEP - 1);

	for (uintptr_t gap = SEARCH_STEP; gap < SEARCH_LIMIT && gap < top; gap += SEARCH_STEP) {
		void *pages = mmap((void *)(top - gap), size, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

		if (pages != MAP_FAILED)
			return pages;
	}
	return NULL;
}

/* Stops at the first refusal, and returns how many sites came before it. */
static size_t sites_protect(const struct patch_site *sites, size_t count, int protection)
{
	uintptr_t page_mask = ~((uintptr_t)getpagesize() - 1);

	for (size_t i = 0; i < count; i++) {
		uintptr_t page = (uintptr_t)site_displacement(&sites[i]) & page_mask;

		if (mprotect((void *)page, sites[i].return_address - page, protection))
			return i;
	}
	return count;
}

static int forbidden(struct error *error)
{
	return error_set(error,
			 "the system forbids changing the server's code (mprotect: %s); "
			 "check MemoryDenyWriteExecute, seccomp and SELinux",
			 strerror(errno));
}

static int sites_retarget(const struct patch_site *sites, size_t count, uint8_t *stubs,
			  struct error *error)
{
	size_t writable;

	for (size_t i = 0; i < count; i++)
		if (!stub_write(stubs + i * STUB_SIZE, &sites[i]))
			return error_set(error, "no stub can serve the call that returns to %#lx",
					 sites[i].return_address);
	if (mprotect(stubs, count * STUB_SIZE, PROT_READ | PROT_EXEC))
		return forbidden(error);

	/*
	 * The pages stay executable while they are writable. A system that enforces W^X would let
	 * them lose that right and then refuse to give it back, which the server cannot survive.
	 */
	writable = sites_protect(sites, count, PROT_READ | PROT_WRITE | PROT_EXEC);
	if (writable < count) {
		forbidden(error);
		sites_protect(sites, writable, PROT_READ | PROT_EXEC);
		return -1;
	}
	for (size_t i = 0; i < count; i++) {
		int32_t displacement = (uintptr_t)(stubs + i * STUB_SIZE) - sites[i].return_address;

		emit(site_displacement(&sites[i]), &displacement, sizeof(displacement));
	}
	sites_protect(sites, count, PROT_READ | PROT_EXEC);
	return 0;
}

int patch_apply(const struct patch_site *sites, size_t count, struct error *error)
{
	uint8_t *stubs;

	/* The opcode is not compared: a uprobe may have put a breakpoint there. */
	for (size_t i = 0; i < count; i++) {
		int32_t displacement;

		memcpy(&displacement, site_displacement(&sites[i]), sizeof(displacement));
		if (sites[i].return_address + displacement != sites[i].callee)
			return error_set(error,
					 "the call that returns to %#lx differs from the file; "
					 "another library may have changed it",
					 sites[i].return_address);
	}

	stubs = map_below(sites[0].callee, count * STUB_SIZE);
	if (!stubs)
		return error_set(error, "cannot map a page near the server's code: %s",
				 strerror(errno));
	if (sites_retarget(sites, count, stubs, error)) {
		munmap(stubs, count * STUB_SIZE);
		return -1;
	}
	return 0;
}
