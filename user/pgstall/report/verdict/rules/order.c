// SPDX-License-Identifier: MIT
/* The order in which rules are tried, and what is said of the waits that are left. */
#include "pgstall/report/verdict/rules.h"

const struct rule *const rule_groups[] = {
	/* Any lock seems busy while its holder is held up, so these come before rules for locks. */
	absent_holder_rules,
	wal_stall_rules,
	long_wait_rules,

	wal_rules,
	transaction_rules,
	page_rules,
	buffer_rules,
	statement_rules,
	root_rules,
	meaning_rules,

	/* Preemption strikes a lock in proportion to how much it is held, so that counts first. */
	preemption_rules,
	NULL,
};

static bool name_lock(const struct snapshot *snapshot, const struct family *family,
		      struct finding *finding)
{
	(void)snapshot;
	finding_retitle(finding, "Backends queue for %.48s, cause unknown",
			family->name.wait->name.text);
	return true;
}

static bool name_wait(const struct snapshot *snapshot, const struct family *family,
		      struct finding *finding)
{
	(void)snapshot;
	finding_retitle(finding, "Backends wait for %.48s, cause unknown",
			family->name.wait->name.text);
	if (family->name.wait->event)
		prose_add(&finding->next_step, "PostgreSQL's manual describes each wait event.");
	else
		prose_add(&finding->evidence,
			  "Samples found them so, but this report has no wait events to say more.");
	return true;
}

const struct rule *unknown_rule(const struct wait *wait)
{
	static const struct rule lock = {
		.id = "contended_lock",
		.title = "",
		.confirm = name_lock,
		.next_step = "--by query shows whose work holds it, and --by caller which code.",
	};
	static const struct rule other = {
		.id = "unknown_wait",
		.title = "",
		.confirm = name_wait,
		.next_step = "Look at what the waiting sessions do, in pg_stat_activity.",
	};

	return wait->part == PART_LOCKS ? &lock : &other;
}
