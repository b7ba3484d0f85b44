/* SPDX-License-Identifier: MIT */
/* The parts of a report that say where time went: by wait event, blocker, statement, session. */
#ifndef REPORT_TEXT_TIME_H
#define REPORT_TEXT_TIME_H

#include <stdio.h>

#include "pgstall/model/snapshot.h"

/*
 * Each writes an empty line, a heading and at most `top` rows, or nothing if it has no rows. A
 * brief table leaves out the rows that hardly matter, and does not say how many were cut.
 */
void write_wait_events(FILE *out, const struct snapshot *snapshot, size_t top, bool brief);
void write_lock_roots(FILE *out, const struct snapshot *snapshot, size_t top);
void write_statements(FILE *out, const struct snapshot *snapshot, size_t top, bool brief);
void write_sessions(FILE *out, const struct snapshot *snapshot, size_t top, bool brief);

/* What an event's waits were made of, and their histogram. */
void write_wait_event_detail(FILE *out, const struct wait_event_row *row);

/* The events that are not idle, the one that kept most clients waiting first. The caller frees it.
 */
const struct wait_event_row **wait_events_ranked(const struct snapshot *snapshot, size_t *count);

/* The time that client backends and their workers spent in an event. */
static inline double wait_event_client_ns(const struct wait_event_row *row)
{
	return row->ns > row->background_ns ? (double)(row->ns - row->background_ns) : 0;
}

#endif
