/* SPDX-License-Identifier: MIT */
/* The table of sampled active time, by session and wait. Its rows are struct active_row. */
#ifndef MODEL_ROWS_SESSIONS_H
#define MODEL_ROWS_SESSIONS_H

#include "pgstall/model/rows/active_time.h"

/* An owner has a pid, and all of `who` but a query id and a stack. */
extern const struct row_table session_rows;

#endif
