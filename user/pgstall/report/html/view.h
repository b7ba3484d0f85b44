/* SPDX-License-Identifier: MIT */
/*
 * What the page shows for one range of time. The program makes it for the whole recording, and the
 * same code, as WebAssembly, for any range that is selected.
 */
#ifndef REPORT_HTML_VIEW_H
#define REPORT_HTML_VIEW_H

#include <jansson.h>

#include "pgstall/model/recording/interval.h"

/* A table has no more rows. Each has an `id`, by which it is found in another range's view. */
#define VIEW_ROWS 50

/* Each takes a finished sum, and returns a new reference. */
json_t *view_make(const struct interval *sum);

/* The table of light locks. */
json_t *view_locks(const struct snapshot *snapshot);

/*
 * For each lock's id, who waited for it and who held it, by the snapshot's grouping. `rows` is
 * BY_CLASS if the view's table is of classes of locks.
 */
json_t *view_groups(const struct snapshot *snapshot, enum grouping rows);

/* {rows, count}, where `count` includes the rows that had no room. */
json_t *view_table(json_t *rows, size_t count);

#endif
