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

#endif
