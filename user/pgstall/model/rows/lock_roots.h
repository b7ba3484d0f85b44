/* SPDX-License-Identifier: MIT */
/* The table of processes that others waited behind for a heavyweight lock. */
#ifndef MODEL_ROWS_LOCK_ROOTS_H
#define MODEL_ROWS_LOCK_ROOTS_H

#include <sys/types.h>

#include "pgstall/model/row_table.h"

struct lock_root_key {
	pid_t pid;
};

struct lock_root_row {
	UT_hash_handle hh;
	struct lock_root_key key;
	uint64_t wait_ns;
};

extern const struct row_table lock_root_rows;

#endif
