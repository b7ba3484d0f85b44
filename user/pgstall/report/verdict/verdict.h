/* SPDX-License-Identifier: MIT */
/* What a snapshot means: where the time went, what limits the server, and what to do about it. */
#ifndef REPORT_VERDICT_VERDICT_H
#define REPORT_VERDICT_VERDICT_H

#include "pgstall/model/snapshot.h"

/* No time counts twice, and each of these takes a 20th or a 100th of it, so all have room. */
#define MAX_FINDINGS 20
#define MAX_UNEXPLAINED 100

/* Disjoint, and together all of the backends' time. */
enum time_part {
	PART_CPU,
	PART_RUNQUEUE,
	PART_LOCKS,
	PART_HEAVYWEIGHT,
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

/* Clean text, without line breaks. The sentences that matter most come first. */
struct prose {
	char text[640];
};

struct finding {
	const char *id;
	char title[96];
	enum time_part part;		       /* that has most of its time */
	double wait_ns, share;		       /* of the working time */
	struct prose evidence, who, next_step; /* `who` is empty if that is not known */
	pid_t pid;			       /* of the process that causes it, or 0 */
	bool burns_cpu;			       /* its cause makes work as well as waits */

	/* What was waited for, if that is known. They point into the snapshot. */
	const struct page *page;
	const struct lock_tag *tag;
	const struct lock_root_row *root;
};

/* A lock or a wait event that takes time for no reason that is known. */
struct unexplained {
	char name[NAME_SIZE];
	double wait_ns, share;
	bool is_finding;
};

struct verdict {
	double part_ns[PART_COUNT]; /* NAN: not known */
	double backend_ns;
	double working_ns;     /* all but PART_CLIENT and PART_IDLE */
	bool sleeps_are_timed; /* or else they were sampled */
	enum bottleneck bottleneck;

	/* The summary has the first finding's title. The next step may be empty. */
	struct prose summary, next_step;

	/* In both, the largest is first. */
	struct finding findings[MAX_FINDINGS];
	size_t finding_count;
	struct unexplained unexplained[MAX_UNEXPLAINED];
	size_t unexplained_count;
};

static inline bool part_is_estimate(const struct verdict *verdict, enum time_part part)
{
	/* Only samples tell a client that is busy from one that is silent. */
	return part == PART_CLIENT || part == PART_IDLE ||
	       (part >= PART_HEAVYWEIGHT && !verdict->sleeps_are_timed);
}

/* For a finished snapshot of any grouping. It reads nothing else. */
void verdict_reach(const struct snapshot *snapshot, struct verdict *verdict);

#endif
