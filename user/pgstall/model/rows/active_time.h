/* SPDX-License-Identifier: MIT */
/* What the tables of sessions and of statements share: sampled time, by what it was spent on. */
#ifndef MODEL_ROWS_ACTIVE_TIME_H
#define MODEL_ROWS_ACTIVE_TIME_H

#include <sys/types.h>

#include "pgstall/model/row_table.h"

/* The type and the name of the "wait" of a session that is on a CPU, or in a queue for one. */
#define WAIT_CPU "CPU"

#define STATEMENT_TEXT_SIZE 160

/* A session or a statement. Each table leaves the other's members 0. */
struct active_owner {
	/* If `others` is set, this is the sum of all that had no room and share the rest of `who`.
	 */
	struct who who;

	pid_t pid, inner_pid; /* of a parallel worker's leader */

	/* Of a statement that has no query id: a hash of its text without the constants. */
	uint64_t fingerprint;
	/* Its command, such as "UPDATE"; with --query-text, its text without the constants. */
	char text[STATEMENT_TEXT_SIZE];
};

struct active_key {
	struct active_owner owner;
	struct wait_event_name wait;
};

/* These are estimates: each poll stands for the time since the poll before. */
struct active_row {
	UT_hash_handle hh;
	struct active_key key;
	uint64_t active_ns;
	uint64_t workers_ns; /* the part of that in parallel workers */
};

#define ACTIVE_SUM_WAITS 4

/* All the rows of one owner, or all that have one wait. */
struct active_sum {
	struct active_owner owner;
	uint64_t active_ns, workers_ns, cpu_ns;
	struct active_wait {
		struct wait_event_name wait;
		uint64_t ns;
	} waits[ACTIVE_SUM_WAITS]; /* the greatest, in order, CPU among them; then zeroes */
};

/*
 * Sums a table's rows for each owner. If `by` is about a member of `who`, such as BY_APPLICATION,
 * owners that share it are summed too. The greatest is first, but any of `others` comes after all
 * the rest. The caller frees the array.
 */
struct active_sum *active_sums(const struct row_table *table, const struct snapshot *snapshot,
			       enum grouping by, size_t *count);

/* The time of all sessions by wait, the greatest first. The caller frees the array. */
struct active_wait *active_waits(const struct snapshot *snapshot, size_t *count);

/* "Lock:tuple", or "CPU". */
struct wait_label {
	char text[sizeof(struct wait_event_name) + 1];
};

struct wait_label wait_label(const struct wait_event_name *wait);

/* Folds all but the greatest `room` owners into rows of `others`. No wait loses any time. */
void active_keep(const struct row_table *table, struct snapshot *snapshot, size_t room);

/* For the descriptors of the two tables. */
extern const struct field active_row_fields[];
int active_row_rank(const void *first, const void *second);
void active_key_fold(void *key);
void active_trim(const struct row_table *table, struct snapshot *snapshot);

#define ACTIVE_ROWS 16384

#endif
