/* SPDX-License-Identifier: MIT */
/* Fills the tables of sessions and of statements from the samples of each poll. */
#ifndef TRACE_SOURCES_ACTIVITY_ACTIVE_ROWS_H
#define TRACE_SOURCES_ACTIVITY_ACTIVE_ROWS_H

#include "pgstall/trace/sources/activity/backends.h"

struct active_rows {
	struct server *server;
	bool with_text;
	struct known_statement *by_fingerprint, *by_query_id;
};

/* The samples stand for the last `ns`. */
void active_rows_add(struct active_rows *rows, const struct backends *backends, uint64_t ns,
		     struct snapshot *snapshot);

/* A statement has no query id while it is being parsed. This gives those rows the id, if known. */
void active_rows_finish(const struct active_rows *rows, struct snapshot *snapshot);

void active_rows_close(struct active_rows *rows);

#endif
