/* SPDX-License-Identifier: MIT */
/* What a snapshot means: where the time went, what limits the server, and what to do about it. */
#ifndef REPORT_VERDICT_VERDICT_H
#define REPORT_VERDICT_VERDICT_H

#include "pgstall/model/snapshot.h"

#define MAX_FINDINGS 3

/* Each takes a hundredth of the working time, so there is room for all. */
#define MAX_UNEXPLAINED 100

/* Disjoint, and together all of the backends' time. */
enum time_part {
	PART_CPU,
	PART_RUNQUEUE,
	PART_LOCKS,
	PART_HEAVYWEIGHT, /* from here on they are estimates */
	PART_IO,
	PART_CLIENT,
	PART_IDLE,
	PART_OTHER,
	PART_COUNT,
};

enum bottleneck {
	BOTTLENECK_UNKNOWN,
	BOTTLENECK_NONE,
	BOTTLENECK_LOCKS,
	BOTTLENECK_CPU,
	BOTTLENECK_HEAVYWEIGHT,
	BOTTLENECK_IO,
	BOTTLENECK_CLIENT,
	BOTTLENECK_OTHER,
	BOTTLENECK_COUNT,
};

/* What JSON calls each value. */
extern const char *const time_part_names[PART_COUNT];
extern const char *const bottleneck_names[BOTTLENECK_COUNT];

/* Clean text, without line breaks. */
struct prose {
	char text[768];
};

struct finding {
	const char *id, *title;
	double wait_ns, share;		       /* of the working time */
	struct prose evidence, who, next_step; /* `who` is empty if that is not known */
	pid_t pid;			       /* of the process that causes it, or 0 */
	/* What was waited for, if that is known. They point into the snapshot. */
	const struct page *page;
	const struct lock_tag *tag;
};

/* A lock or a wait event that takes time for no reason that a finding gives. */
struct unexplained {
	char name[NAME_SIZE];
	double wait_ns, share;
};

struct verdict {
	double part_ns[PART_COUNT]; /* NAN: not known */
	double backend_ns;
	double working_ns; /* all but PART_CLIENT and PART_IDLE */
	enum bottleneck bottleneck;
	struct prose summary, next_step;       /* the latter may be empty */
	struct finding findings[MAX_FINDINGS]; /* the largest first */
	size_t finding_count;
	struct unexplained unexplained[MAX_UNEXPLAINED]; /* the largest first */
	size_t unexplained_count;
	bool sleeps_are_timed; /* or else they were sampled */
};

static inline bool part_is_estimate(const struct verdict *verdict, enum time_part part)
{
	return part >= PART_HEAVYWEIGHT && !verdict->sleeps_are_timed;
}

/* For a finished snapshot of any grouping. It reads nothing else. */
void verdict_reach(const struct snapshot *snapshot, struct verdict *verdict);

#endif
