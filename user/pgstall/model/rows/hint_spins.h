/* SPDX-License-Identifier: MIT */
/* The table of pg_oncpu's spins for LWLocks, by tranche. */
#ifndef MODEL_ROWS_HINT_SPINS_H
#define MODEL_ROWS_HINT_SPINS_H

#include "pgstall/model/row_table.h"

struct hint_spin_key {
	char tranche[NAME_SIZE];
};

struct hint_spin_row {
	UT_hash_handle hh;
	struct hint_spin_key key;
	uint64_t spin_ns;
};

extern const struct row_table hint_spin_rows;

#endif
