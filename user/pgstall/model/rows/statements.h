/* SPDX-License-Identifier: MIT */
/* The table of sampled active time, by statement. */
#ifndef MODEL_ROWS_STATEMENTS_H
#define MODEL_ROWS_STATEMENTS_H

#include "pgstall/model/row_table.h"

struct statement_key {
	uint64_t query_id;
};

struct statement_row {
	UT_hash_handle hh;
	struct statement_key key;
	uint64_t active_ns;
};

extern const struct row_table statement_rows;

#endif
