/* SPDX-License-Identifier: MIT */
/* The first step of a verdict: where the backends' time went. */
#ifndef REPORT_VERDICT_TIME_H
#define REPORT_VERDICT_TIME_H

#include "pgstall/report/verdict/verdict.h"

/* Fills in the parts, and the backend and working time. */
void verdict_split_time(const struct snapshot *snapshot, struct verdict *verdict);

/*
 * A wait is counted whole in the snapshot during which it ends. This is the share of a row's ended
 * waits that can have been spent within the snapshot.
 */
double lock_share_within(const struct snapshot *snapshot, const struct lock_row *row);

/* The backends' time in an event, unless the rows of spinlocks have that time too. */
double event_own_ns(const struct snapshot *snapshot, const struct wait_event_row *row);

#endif
