/* SPDX-License-Identifier: MIT */
/* The diagnoses that a verdict can make. */
#ifndef REPORT_VERDICT_RULES_H
#define REPORT_VERDICT_RULES_H

#include "pgstall/report/verdict/family.h"
#include "pgstall/report/verdict/verdict.h"

/* What time a rule claims, which decides its rank. */
enum basis {
	BASIS_LOCKS,	 /* waits for its locks, unless their holder was kept from running */
	BASIS_HOLDER,	 /* waits for any lock whose holder was in its state */
	BASIS_OPEN,	 /* long waits that have not ended */
	BASIS_UNCLAIMED, /* waits for the largest lock that no earlier rule explains */
};

struct rule {
	const char *id, *title;
	enum basis basis;
	enum holder_state holder;
	const char *locks[FAMILY_NAMES]; /* for lock_is_named() */

	/*
	 * Whether the rest of the snapshot bears the diagnosis out; NULL if the waits are enough.
	 * It adds what it found to the finding, which is dropped if it returns false.
	 */
	bool (*confirm)(const struct snapshot *snapshot, const struct family *family,
			struct finding *finding);
	const char *next_step;
};

/* Of two rules for the same locks, the earlier takes them if it is confirmed. */
extern const struct rule verdict_rules[];
extern const size_t verdict_rule_count;

#endif
