/* SPDX-License-Identifier: MIT */
/* The capabilities that this run will go on needing, which capabilities_settle() then keeps. */
#ifndef BASE_CLAIMS_H
#define BASE_CLAIMS_H

#include <linux/capability.h>
#include <stdbool.h>
#include <stdint.h>

/* A set of capabilities is a mask of these. */
#define CAPABILITY(name) (1ULL << CAP_##name)

void claims_add(uint64_t set);

/* What it takes to create `path` and, with `replace`, to delete another user's file there. */
void claims_add_file(const char *path, bool replace);

uint64_t claims_all(void);

#endif
