/* SPDX-License-Identifier: MIT */
/* Words for locks, pages, lock tags and the groups of --by. Names replace numbers where known. */
#ifndef REPORT_DESCRIBE_H
#define REPORT_DESCRIBE_H

#include "base/units.h"
#include "pgstall/model/snapshot.h"

struct label {
	char text[NAME_SIZE + 2 * SITE_SIZE + 64];
};

/* Formats clean text. */
struct label label_of(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Adds to a list with commas. If the part does not fit, it is left out, or cut if it is first. */
bool label_extend(struct label *label, const char *part, int columns);

/* How many processes that much time is, on average over a snapshot; and that as "4.0" or "0.25". */
double average_over(const struct snapshot *snapshot, double ns);
struct cell format_average(double processes);

struct cell format_clock(uint64_t ns); /* "14:05:30", in the local zone */

struct label lock_label(const struct lock_key *key); /* "LockManager[3]" */
struct label lock_place(const struct lock_key *key); /* "spinlock in f (file.c:12)" */

struct label wait_event_label(const struct wait_event_key *key); /* "IO:WALSync" */

const char *fork_name(uint32_t fork);

/* "block 0 of counters, database shop" */
struct label page_label(const struct snapshot *snapshot, const struct page *page);

/* What a tag is on, without its type: "orders", "16384", "731", "3/12". Empty for a type's sum. */
struct label tag_object(const struct snapshot *snapshot, const struct lock_tag *tag);

/* The field of `who` that `by` is about; "n/a" if it is not known. */
struct label who_label(const struct snapshot *snapshot, const struct who *who, enum grouping by);

#endif
