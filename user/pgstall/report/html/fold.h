/* SPDX-License-Identifier: MIT */
/* Cuts an interval down to its greatest rows, so that a page can hold thousands of them. */
#ifndef REPORT_HTML_FOLD_H
#define REPORT_HTML_FOLD_H

#include "pgstall/model/recording/interval.h"

/*
 * No total changes, nor that of any wait event or name of a lock. `room` multiplies the rows that
 * stay apart. Stacks go unless `by` is BY_CALLER.
 */
void interval_fold(struct interval *interval, enum grouping by, size_t room);

#endif
