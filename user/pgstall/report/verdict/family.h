/* SPDX-License-Identifier: MIT */
/* Sums the rows of the locks that have a common cause, whatever the snapshot's grouping. */
#ifndef REPORT_VERDICT_FAMILY_H
#define REPORT_VERDICT_FAMILY_H

#include "pgstall/model/snapshot.h"

#define FAMILY_NAMES 6

/* The rows of one object: a page, a relation, a lock or a name. */
struct member {
	const struct lock_key *key; /* of one of its rows; NULL if there is no such object */
	double ns, waits;
};

/* The sums over the chosen rows. Times cover only waits that ended, and only until the wake-up. */
struct family {
	double ns, waits;
	double modes[MODE_COUNT];
	double holder_ns[HOLDER_STATE_COUNT]; /* that of HOLDER_UNKNOWN means nothing */
	bool holders_estimated;
	struct member name, object, relation; /* those with the most time */
	size_t object_count;
	double anonymous_ns; /* in rows that stand for several objects */
	double tags, relation_tags;
	const struct tag_count *top_tag;
};

/* Chooses rows. `context` is the caller's. */
typedef bool row_filter(const struct lock_row *row, const void *context);

/* The result points into the snapshot. */
void family_sum(const struct snapshot *snapshot, row_filter *filter, const void *context,
		struct family *family);

/*
 * Whether a row has one of FAMILY_NAMES names, or fewer and then NULL. Each is that of an LWLock,
 * of a shared structure without its "+offset", or of the function that takes a spinlock.
 */
bool lock_is_named(const struct lock_row *row, const void *names);

/* The length of a key's name without its "+offset". */
int lock_stem_length(const struct lock_key *key);

/*
 * A wait is counted whole in the snapshot during which it ends. This is the share of a row's ended
 * waits that can have been spent within the snapshot.
 */
double lock_share_within(const struct snapshot *snapshot, const struct lock_row *row);

#endif
