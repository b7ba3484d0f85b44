/* SPDX-License-Identifier: MIT */
/* What a diagnosis is made of. */
#ifndef REPORT_VERDICT_RULE_H
#define REPORT_VERDICT_RULE_H

#include "pgstall/report/verdict/family.h"
#include "pgstall/report/verdict/prose.h"

struct rule {
	const char *id, *title;

	/* The waits that it explains, for wait_is_among(). NULL stands for all. */
	const char *waits;

	/* Its first advice. It may be NULL if `confirm` gives some. */
	const char *next_step;

	/* How much of one of those waits it explains; without this, all. */
	double (*portion)(const struct snapshot *snapshot, const struct wait *wait);

	/*
	 * Whether the rest of the snapshot bears the diagnosis out; NULL if the waits are enough.
	 * It adds what it found to the finding, which is dropped if it returns false.
	 */
	bool (*confirm)(const struct snapshot *snapshot, const struct family *family,
			struct finding *finding);

	/* A few long waits for a light lock can be its doing. Other rules need many short ones. */
	bool explains_stalls;
	bool has_own_evidence; /* in place of the count and the time of its waits */
	bool burns_cpu;	       /* as in struct finding */
};

#endif
