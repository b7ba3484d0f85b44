// SPDX-License-Identifier: MIT
/*
 * Retargets calls.
 *
 * Shared libraries lie beyond the reach of a direct call, so each site gets a stub in pages just
 * below the executable. The stub loads the lock's address and jumps on to the hook.
 */
#include "pg_oncpu/patch.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pg_oncpu/arch/call.h"

/* Stubs go below the code, because the heap grows from just above it. */
#define SEARCH_STEP (1UL << 20)

uint8_t *patch_map_stubs(uintptr_t code, size_t size, struct error *error)
{
	uintptr_t top = code & ~(SEARCH_STEP - 1);

	for (uintptr_t gap = SEARCH_STEP; gap < call_reach && gap < top; gap += SEARCH_STEP) {
		void *pages = mmap((void *)(top - gap), size, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

		if (pages != MAP_FAILED)
			return pages;
	}
	error_set(error, "cannot map a page near the server's code: %s", strerror(errno));
	return NULL;
}

int patch_protect(uintptr_t start, uintptr_t end, int protection)
{
	uintptr_t page = start & ~((uintptr_t)getpagesize() - 1);

	return mprotect((void *)page, end - page, protection);
}

/* Stops at the first refusal, and returns how many sites came before it. */
static size_t sites_protect(const struct patch_site *sites, size_t count, int protection)
{
	for (size_t i = 0; i < count; i++) {
		uintptr_t end = sites[i].return_address;

		if (patch_protect((uintptr_t)call_patched_bytes(end), end, protection))
			return i;
	}
	return count;
}

int patch_forbidden(struct error *error)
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
		if (!call_stub_write(stubs + i * call_stub_size, sites[i].return_address,
				     &sites[i].lock, sites[i].hook))
			return error_set(error, "no stub can serve the call that returns to %#lx",
					 sites[i].return_address);
	if (mprotect(stubs, count * call_stub_size, PROT_READ | PROT_EXEC))
		return patch_forbidden(error);

	/*
	 * The pages stay executable while they are writable. A system that enforces W^X would let
	 * them lose that right and then refuse to give it back, which the server cannot survive.
	 */
	writable = sites_protect(sites, count, PROT_READ | PROT_WRITE | PROT_EXEC);
	if (writable < count) {
		patch_forbidden(error);
		sites_protect(sites, writable, PROT_READ | PROT_EXEC);
		return -1;
	}
	for (size_t i = 0; i < count; i++)
		call_retarget(sites[i].return_address, stubs + i * call_stub_size);
	sites_protect(sites, count, PROT_READ | PROT_EXEC);
	return 0;
}

int patch_check(uintptr_t return_address, uintptr_t callee, struct error *error)
{
	if (call_target(return_address) == callee)
		return 0;
	return error_set(error,
			 "the call that returns to %#lx differs from the file; "
			 "another library may have changed it",
			 return_address);
}

int patch_apply(const struct patch_site *sites, size_t count, struct error *error)
{
	uint8_t *stubs;

	for (size_t i = 0; i < count; i++)
		if (patch_check(sites[i].return_address, sites[i].callee, error))
			return -1;
	stubs = patch_map_stubs(sites[0].callee, count * call_stub_size, error);
	if (!stubs)
		return -1;
	if (sites_retarget(sites, count, stubs, error)) {
		munmap(stubs, count * call_stub_size);
		return -1;
	}
	return 0;
}
