/* SPDX-License-Identifier: MIT */
/* The table of sampled active time, by statement and wait. Its rows are struct active_row. */
#ifndef MODEL_ROWS_STATEMENTS_H
#define MODEL_ROWS_STATEMENTS_H

#include "pgstall/model/rows/active_time.h"

/* An owner has a query id or a fingerprint, and a text; or none, if the server hid them. */
extern const struct row_table statement_rows;

#endif
