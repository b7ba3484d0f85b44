/* SPDX-License-Identifier: MIT */
/* The diagnoses that a verdict can make of waits, from rules/. docs/verdict.md lists them. */
#ifndef REPORT_VERDICT_RULES_H
#define REPORT_VERDICT_RULES_H

#include "pgstall/report/verdict/rule.h"

/* Each group ends in a rule without an id. */
extern const struct rule absent_holder_rules[], wal_stall_rules[], long_wait_rules[], wal_rules[],
	page_rules[], transaction_rules[], buffer_rules[], statement_rules[], root_rules[],
	meaning_rules[], preemption_rules[];

/* The groups, and then NULL. Time goes to the first rule that holds for it. */
extern const struct rule *const rule_groups[];

/* For a wait that no rule has explained. */
const struct rule *unknown_rule(const struct wait *wait);

/* Adds what the holders of a finding's light locks were doing, if they were mostly not running. */
void holders_describe(const struct snapshot *snapshot, const struct family *family,
		      struct finding *finding);

/* Whether a wait is behind one process that stayed in the way, as opposed to a lock that churns. */
bool wait_is_behind_lasting_root(const struct snapshot *snapshot, const struct wait *wait);

/* Whether a light lock's wait can be for a page that is locked in order to lock a row. */
bool wait_may_be_for_rows(const struct wait *wait);

#define PAGE_LOCKS "BufferContent|Buffer Descriptors"
#define MULTIXACT_WAITS "MultiXact*|IPC:MultixactCreation"

#endif
