// SPDX-License-Identifier: MIT
/* Points direct calls at one stub for each function, and libraries' slots straight at its hook. */
#include "pg_oncpu/redirect.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "pg_oncpu/arch/call.h"
#include "pg_oncpu/patch.h"

static int calls_check(const struct redirect *redirect, struct error *error)
{
	for (size_t i = 0; i < redirect->call_count; i++)
		if (patch_check(redirect->calls[i], redirect->function, error))
			return -1;
	return 0;
}

/* A slot that cannot be changed costs only the spinning of that library. */
static void slot_change(const struct redirect *redirect, const struct redirect_slot *slot)
{
	uintptr_t *word = (uintptr_t *)slot->address, end = slot->address + sizeof(*word);

	if (*word != redirect->function ||
	    (slot->read_only && patch_protect(slot->address, end, PROT_READ | PROT_WRITE)))
		return;
	*word = redirect->hook;
	if (slot->read_only)
		patch_protect(slot->address, end, PROT_READ);
}

int redirect_apply(const struct redirect *redirects, size_t count, struct error *error)
{
	const size_t size = count * call_stub_size;
	uintptr_t start = UINTPTR_MAX, end = 0;
	uint8_t *stubs;

	for (const struct redirect *each = redirects; each < redirects + count; each++) {
		if (calls_check(each, error))
			return -1;
		if (each->call_count) {
			start = MIN(start, (uintptr_t)call_patched_bytes(each->calls[0]));
			end = MAX(end, each->calls[each->call_count - 1]);
		}
	}
	if (!end || end - start >= call_reach)
		return error_set(error, "unknown server binary: found no direct calls to change");
	stubs = patch_map_stubs(start, size, error);
	if (!stubs)
		return -1;
	for (size_t i = 0; i < count; i++)
		call_jump_write(stubs + i * call_stub_size, redirects[i].hook);

	/*
	 * One range for all: page by page, the code would end up as hundreds of mappings, which
	 * every fork has to copy. It stays executable for the reason given in patch.c.
	 */
	if (mprotect(stubs, size, PROT_READ | PROT_EXEC) ||
	    patch_protect(start, end, PROT_READ | PROT_WRITE | PROT_EXEC)) {
		patch_forbidden(error);
		munmap(stubs, size);
		return -1;
	}
	for (size_t i = 0; i < count; i++) {
		for (size_t call = 0; call < redirects[i].call_count; call++)
			call_retarget(redirects[i].calls[call], stubs + i * call_stub_size);
		for (size_t slot = 0; slot < redirects[i].slot_count; slot++)
			slot_change(&redirects[i], &redirects[i].slots[slot]);
	}
	patch_protect(start, end, PROT_READ | PROT_EXEC);
	return 0;
}
