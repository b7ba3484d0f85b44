/* SPDX-License-Identifier: MIT */
/* Sends calls in this process's own code through hooks. */
#ifndef PG_ONCPU_PATCH_H
#define PG_ONCPU_PATCH_H

#include <stddef.h>
#include <stdint.h>

#include "binary/plan.h"
#include "base/error.h"

struct patch_site {
	uintptr_t return_address;
	uintptr_t callee, hook;
	struct location lock; /* at the call; becomes the hook's second argument, else NULL does */
};

/*
 * Changes all sites or none, and only their displacements, so that uprobes on the surrounding code
 * keep working. Each site must be a direct call of its callee. No other thread may be running.
 */
int patch_apply(const struct patch_site *sites, size_t count, struct error *error);

/* The steps that redirect.c takes too. */

/* Fails unless the direct call that returns to an address still leads to `callee`. */
int patch_check(uintptr_t return_address, uintptr_t callee, struct error *error);

/* Writable pages that a direct call at `code` can reach, or NULL. */
uint8_t *patch_map_stubs(uintptr_t code, size_t size, struct error *error);

/* mprotect() for the pages around a range, and the error for its refusal. */
int patch_protect(uintptr_t start, uintptr_t end, int protection);
int patch_forbidden(struct error *error);

#endif
