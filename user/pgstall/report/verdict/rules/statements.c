// SPDX-License-Identifier: MIT
/* Rules for the locks of pg_stat_statements. */
#include "pgstall/report/verdict/rules.h"

static bool statements_are_evicted(const struct snapshot *snapshot, const struct family *family,
				   struct finding *finding)
{
	int64_t most = activity_setting(&snapshot->activity, SETTING_STATEMENTS_MAX);
	double evictions = tally_of(snapshot, TALLY_STATEMENT_EVICTIONS);

	(void)family;
	if (evictions < 1)
		return false;
	/* The number of entries is no stand-in for the setting: each eviction lowers it. */
	prose_add(&finding->evidence, "Its table filled up %s%.0f time%s.",
		  major_of(snapshot) < 14 ? "at least " : "", evictions, plural(evictions));
	if (most > 0)
		prose_add(&finding->evidence, "pg_stat_statements.max is %d.", (int)most);
	return true;
}

static bool describe_entry(const struct snapshot *snapshot, const struct family *family,
			   struct finding *finding)
{
	(void)snapshot;
	if (family->object.wait && !family_is_anonymous(family))
		prose_add(&finding->evidence,
			  "%.0f%% of that was for the spinlock of one statement.",
			  percent(family->object.ns, family->ns));
	return true;
}

const struct rule statement_rules[] = {
	{
		.id = "statement_eviction",
		.title = "pg_stat_statements keeps evicting statements",
		.waits = "pg_stat_statements",
		.confirm = statements_are_evicted,
		.next_step =
			"Raise pg_stat_statements.max, or send fewer distinct statements: look "
			"for generated names, IN lists of many lengths and utility commands.",
		.burns_cpu = true,
	},
	{
		.id = "hot_statement",
		.title = "Backends queue to update one entry of pg_stat_statements",
		.waits = "pg_stat_statements hash",
		.confirm = describe_entry,
		.next_step =
			"Run that statement less often, or set pg_stat_statements.track = none "
			"for its role. Keep track_planning off.",
	},
	{ 0 },
};
