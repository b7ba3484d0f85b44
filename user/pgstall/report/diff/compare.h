/* SPDX-License-Identifier: MIT */
/* What changed between two recordings, and whether that is more than they vary in themselves. */
#ifndef REPORT_DIFF_COMPARE_H
#define REPORT_DIFF_COMPARE_H

#include <stdio.h>

#include "pgstall/report/diff/stalls.h"

/* Neighbouring seconds resemble each other, so variation is taken between long batches. */
#define BATCHES 10
#define FEWEST_BATCHES 4

enum outcome {
	OUTCOME_UNKNOWN, /* a run is too short, or lacks the figure */
	OUTCOME_NOISE,
	OUTCOME_MORE,
	OUTCOME_LESS,
	OUTCOME_COUNT,
};

/* A rate on each side. NAN: not known. */
struct change {
	double rate[SIDES];
	double noise; /* half the width of the 99% confidence interval of their difference */
	enum outcome outcome;
};

struct run {
	const char *path;
	char version[32];
	size_t batch_count;
	double seconds[BATCHES], commits[BATCHES], counted_seconds[BATCHES];
};

/* The locks of one name, at one site. */
struct compared_lock {
	struct lock_key match; /* without what differs between builds */
	struct lock_key key;
	double wait_ns[SIDES][BATCHES], waits[SIDES][BATCHES];
	struct change ns_per_second, ns_per_commit, waits_per_second, waits_per_commit;
	const struct change *judged; /* its time for each commit, if both runs have commits */
	double added_ns;	     /* that change, as waiting in each second of the later run */
	UT_hash_handle hh;
};

struct comparison {
	struct run runs[SIDES];
	struct change commits_per_second;
	bool per_commit;
	struct stalls stalls;
	struct compared_lock all, *locks; /* the greatest change first */
};

/* Whatever it returns, the caller frees `comparison`. */
int comparison_make(struct comparison *comparison, struct recording recordings[SIDES],
		    struct error *error);
void comparison_free(struct comparison *comparison);

double batches_sum(const double values[BATCHES]);

/* Whether its waiting grew by more than that share, beyond doubt, and by enough to matter. */
bool lock_regressed(const struct compared_lock *lock, double share);

/* In write.c. Unless `share` is NAN, they mark what regressed by more than it. */
void comparison_write_text(FILE *out, const struct comparison *comparison, double share,
			   size_t top);
void comparison_write_json(FILE *out, const struct comparison *comparison, double share);

#endif
