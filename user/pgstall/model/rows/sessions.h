/* SPDX-License-Identifier: MIT */
/* The table of sampled active time, by session. */
#ifndef MODEL_ROWS_SESSIONS_H
#define MODEL_ROWS_SESSIONS_H

#include <sys/types.h>

#include "pgstall/model/row_table.h"

struct session_key {
	pid_t pid;
};

struct session_row {
	UT_hash_handle hh;
	struct session_key key;
	uint64_t active_ns;
};

extern const struct row_table session_rows;

#endif
