/* SPDX-License-Identifier: MIT */
/* The tables of sampled time on a CPU: by function and, with --by caller, by stack. */
#ifndef MODEL_ROWS_PROFILE_H
#define MODEL_ROWS_PROFILE_H

#include "pgstall/model/calls.h"
#include "pgstall/model/row_table.h"

/* The `file` of the kernel's functions. */
#define KERNEL_FILE "[kernel]"

struct profile_key {
	char function[NAME_SIZE]; /* "postgres+0x4a1b0" if it has no symbol; OTHERS for the rest */
	char file[SITE_SIZE];	  /* the executable or library, without its folder; or empty */
};

struct profile_row {
	UT_hash_handle hh;
	struct profile_key key;
	struct sampled own; /* without what it calls */
};

struct cpu_stack_row {
	UT_hash_handle hh;
	struct who key; /* only `stack` is set */
	uint64_t cpu_ns;
};

extern const struct row_table profile_rows, cpu_stack_rows;

/* The sum of every function's row. */
struct sampled profile_total(const struct snapshot *snapshot);

#endif
