/* SPDX-License-Identifier: MIT */
/* All the waiting in a snapshot as one list, from which each finding takes the time it explains. */
#ifndef REPORT_VERDICT_WAITS_H
#define REPORT_VERDICT_WAITS_H

#include "pgstall/report/verdict/events.h"
#include "pgstall/report/verdict/measures.h"

/* The names of sleeps that were only sampled, and so are known by their class alone. */
#define SAMPLED_HEAVYWEIGHT "heavyweight locks"
#define SAMPLED_IO "I/O"
#define SAMPLED_OTHER "something else"

/* The name of every wait behind a root. */
#define BEHIND_ROOT "Lock"

struct wait {
	struct wait_name name; /* without a lock's "+offset" */
	enum time_part part;
	double ns; /* what is still to be explained; it stops at the wake-up */
	double ended, open, max_ns;
	double holder_ns[HOLDER_STATE_COUNT]; /* zeroes if holders are not known */
	bool has_meaning;		      /* a rule knows it, but found it too small */

	/* It has at most one of these four sources. The first two come with a key. */
	const struct lock_row *row;
	const struct open_wait *unfinished;
	const struct wait_event_row *event;
	const struct lock_root_row *root;
	const struct lock_key *key;
	enum root_doing doing; /* what the root did meanwhile */
};

struct wait_list {
	struct wait *waits;
	size_t count;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `wait` is a name being declared. */
#define for_each_wait(wait, list)                                                                  \
	for (struct wait *wait = (list)->waits; (wait) && (wait) < (list)->waits + (list)->count;  \
	     (wait)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The waits of each part add up to no more than that part. The caller frees `waits`. */
struct wait_list waits_list(const struct snapshot *snapshot, const struct verdict *verdict);

/* A light lock also answers to its name with the offset, and to the function that took it. */
bool wait_is_among(const struct wait *wait, const char *names);

static inline bool wait_is_stuck(const struct wait *wait)
{
	return wait->unfinished && wait->max_ns >= STUCK_NS;
}

/* How much of its time was spent in waits longer than `ns`. */
double wait_longer_than(const struct wait *wait, double ns);

#endif
