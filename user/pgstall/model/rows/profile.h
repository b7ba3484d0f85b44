/* SPDX-License-Identifier: MIT */
/* The table of sampled time on a CPU, by function. */
#ifndef MODEL_ROWS_PROFILE_H
#define MODEL_ROWS_PROFILE_H

#include "pgstall/model/row_table.h"

struct profile_key {
	char function[NAME_SIZE];
};

struct profile_row {
	UT_hash_handle hh;
	struct profile_key key;
	uint64_t cpu_ns;
};

extern const struct row_table profile_rows;

#endif
