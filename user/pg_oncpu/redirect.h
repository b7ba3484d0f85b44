/* SPDX-License-Identifier: MIT */
/* Sends the calls of whole functions, in this process's own code, to hooks of the same type. */
#ifndef PG_ONCPU_REDIRECT_H
#define PG_ONCPU_REDIRECT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* A server has up to 700 calls of one function. Any beyond these limits stay as they are. */
#define REDIRECT_MAX_CALLS 2048
#define REDIRECT_MAX_SLOTS 64

struct redirect {
	uintptr_t function, hook;

	/* Where the executable's direct calls and jumps end: ascending, and in one segment. */
	uint64_t calls[REDIRECT_MAX_CALLS];
	size_t call_count;

	/* The words in which libraries keep the function's address. */
	struct redirect_slot {
		uintptr_t address;
		bool read_only;
	} slots[REDIRECT_MAX_SLOTS];
	size_t slot_count;
};

/*
 * Changes the calls of all the functions or of none. The functions themselves stay as they are, so
 * that a hook can call them and uprobes on them keep working. No other thread may be running.
 */
int redirect_apply(const struct redirect *redirects, size_t count, struct error *error);

#endif
