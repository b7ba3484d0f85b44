/* SPDX-License-Identifier: MIT */
/* Words for the roots of heavyweight lock waits, and the tree that a snapshot has of them. */
#ifndef REPORT_LOCK_ROOTS_H
#define REPORT_LOCK_ROOTS_H

#include <stdio.h>

#include "pgstall/report/describe.h"

/* Appends what fits. */
void label_add(struct label *label, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* "orders", "rows of orders", "the NOTIFY lock", "advisory lock 42" */
struct label heavy_object_label(const struct snapshot *snapshot, enum heavy_cause cause,
				const struct lock_tag *object);
struct label lock_root_object(const struct snapshot *snapshot, const struct lock_root_row *row);

/* `pid 812 "billing"`, "pid 815 (autovacuum worker)" or "prepared transaction 'gid'". */
struct label heavy_locker_label(const struct heavy_locker *locker, const char *gid);

/* "idle in transaction, transaction age 42.0s" or "active in IO:WALSync". It may be empty. */
struct label heavy_locker_state(const struct heavy_locker *locker);

/* "idle in transaction", "flushing WAL" */
extern const char *const root_doing_words[ROOT_DOING_COUNT];

/* Each line is cut to text_columns(). Returns how many it wrote: 0 if nobody was seen waiting. */
int lock_roots_write_text(FILE *out, const struct snapshot *snapshot, int most_lines);

#endif
