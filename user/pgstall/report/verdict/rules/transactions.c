// SPDX-License-Identifier: MIT
/* Rules for the state that transactions share: their locks, snapshots and SLRU caches. */
#include "pgstall/report/verdict/cpu.h"
#include "pgstall/report/verdict/culprit.h"
#include "pgstall/report/verdict/rules.h"

/* docs/verdict.md says which rule uses each of these thresholds. */
#define FAST_PATH_FULL_SHARE 0.1
#define CONNECTIONS_PER_CPU 4
#define MULTIXACT_WAIT_SHARE 0.02

#define LOCK_TABLE "LockManager|LOCK hash|PROCLOCK hash"

static double fast_path_full_share(const struct snapshot *snapshot)
{
	return ratio(tally_of(snapshot, TALLY_FAST_PATH_FULL),
		     tally_of(snapshot, TALLY_IN_STATEMENT));
}

static bool fast_path_overflows(const struct snapshot *snapshot, const struct family *family,
				struct finding *finding)
{
	if (fast_path_full_share(snapshot) < FAST_PATH_FULL_SHARE ||
	    family->relation_tags < MOST * family->tags)
		return false;
	prose_add(&finding->evidence,
		  "In %.0f%% of samples a working backend had run out of fast-path slots (it has "
		  "%.0f).",
		  100 * fast_path_full_share(snapshot), gauge_of(snapshot, GAUGE_FAST_PATH_SLOTS));
	if (family->tags > 0)
		prose_add(&finding->evidence, "%.0f%% of the lock tags seen were relations.",
			  percent(family->relation_tags, family->tags));
	if (major_of(snapshot) >= 18)
		prose_add(&finding->next_step,
			  "Or raise max_locks_per_transaction (now %.0f), which sets the number of "
			  "slots.",
			  gauge_of(snapshot, GAUGE_MAX_LOCKS));
	else
		prose_add(&finding->next_step, "No setting adds slots before PostgreSQL 18.");
	return true;
}

static bool describe_lock_table(const struct snapshot *snapshot, const struct family *family,
				struct finding *finding)
{
	static const struct {
		const char *types, *next_step;
	} advice[] = {
		{ "relation", "A strong lock on a relation, or on one that hashes alike, sends all "
			      "its lockers here. Run less DDL, LOCK TABLE and TRUNCATE." },
		{ "advisory", "Take advisory locks less often, or spread them over more keys." },
		{ "transactionid|tuple",
		  "Transactions wait for one another's rows. Update the same "
		  "rows from fewer sessions." },
		{ "extend", "Many sessions grow one relation. Use fewer, or partition it." },
		{ "object", "Each new connection, DDL command and NOTIFY locks an object. Keep "
			    "connections open, and do the others less often." },
	};
	const struct tag_count *top = family->top_tag;

	if (tally_of(snapshot, TALLY_IN_STATEMENT) > 0 &&
	    fast_path_full_share(snapshot) < FAST_PATH_FULL_SHARE)
		prose_add(&finding->evidence, "The fast-path slots did not run out.");
	if (top && (double)top->waits >= MOST * family->tags) {
		finding->tag = &top->tag;
		for (size_t i = 0; i < ARRAY_SIZE(advice); i++)
			if (name_is_among(top->tag.type, advice[i].types))
				prose_add(&finding->next_step, "%s", advice[i].next_step);
	}
	if (!finding->next_step.text[0])
		prose_add(&finding->next_step,
			  "Cause unknown. --verbose shows which locks were being "
			  "taken, and --by query by which statements.");
	return true;
}

static bool connections_are_many(const struct snapshot *snapshot, const struct family *family,
				 struct finding *finding)
{
	double backends = backends_in(snapshot, (double)snapshot->backend_ns);
	double cpus = cpus_allowed(snapshot);

	(void)family;
	if (cpus <= 0 || backends < CONNECTIONS_PER_CPU * ceil(cpus))
		return false;
	prose_add(&finding->evidence,
		  "Each snapshot scans all %.0f backends (max_connections is %.0f), on %g CPUs.",
		  backends, gauge_of(snapshot, GAUGE_MAX_CONNECTIONS), cpus);
	return true;
}

static void say_cache_setting(const struct snapshot *snapshot, const char *settings,
			      struct finding *finding)
{
	if (major_of(snapshot) >= 17)
		prose_add(&finding->next_step, "Or raise %s.", settings);
	else
		prose_add(&finding->next_step, "The cache has a fixed size before PostgreSQL 17.");
}

/* What is older than the oldest transaction need not be looked up, so that one sets the range. */
static void blame_oldest(const struct snapshot *snapshot, enum long_transaction_kind kind,
			 struct finding *finding)
{
	const struct long_transaction *oldest = &snapshot->activity.long_transactions[kind];

	if (!finding->pid && blame_transaction(oldest, finding))
		prose_add(&finding->next_step, "End the long transaction of pid %d.",
			  pid_in_sql(oldest->pid, oldest->inner_pid));
}

static bool describe_subtransactions(const struct snapshot *snapshot, const struct family *family,
				     struct finding *finding)
{
	(void)family;
	if (tally_of(snapshot, TALLY_SUBXACT_OVERFLOW) > 0) {
		finding_retitle(finding,
				"Subtransaction overflow sends every reader to pg_subtrans");
		prose_add(&finding->evidence,
			  "On average %.1f backends had more than 64 subtransactions, which makes "
			  "every snapshot consult pg_subtrans.",
			  backends_found(snapshot, TALLY_SUBXACT_OVERFLOW));
	}
	blame_oldest(snapshot, OLDEST_OVERFLOWED, finding);
	blame_oldest(snapshot, OLDEST_WRITER, finding);
	if (snapshot->activity.gauges[GAUGE_STANDBY] == TOGGLE_ON)
		prose_add(&finding->next_step, "Look for a long transaction on the primary.");
	prose_add(&finding->next_step,
		  "Use fewer savepoints and EXCEPTION blocks in each transaction%s.",
		  finding->pid ? "" : ", and end long transactions");
	say_cache_setting(snapshot, "subtransaction_buffers", finding);
	return true;
}

static bool describe_multixacts(const struct snapshot *snapshot, const struct family *family,
				struct finding *finding)
{
	(void)family;
	blame_oldest(snapshot, OLDEST_WRITER, finding);
	prose_add(
		&finding->next_step,
		"Let fewer transactions lock the same rows at once, through foreign keys or by FOR "
		"SHARE%s.",
		finding->pid ? "" : ", and end long transactions");
	say_cache_setting(snapshot, "multixact_offset_buffers and multixact_member_buffers",
			  finding);
	return true;
}

static double for_rows(const struct snapshot *snapshot, const struct wait *wait)
{
	(void)snapshot;
	return wait_may_be_for_rows(wait) ? wait->ns : 0;
}

/*
 * Whether multixacts are common among the waits for pages of rows, and no such page is hot. One
 * page of a visibility map serves all of a small table, so it counts for neither.
 */
static bool multixacts_are_common(const struct family *family, double multixact_waits)
{
	double waits = 0;

	if (family_is_concentrated(family) && wait_is_among(family->object.wait, PAGE_LOCKS) &&
	    !family->object.wait->key->page.fork)
		return false;
	for (size_t i = 0; i < family->count; i++) {
		const struct wait *wait = family->members[i].wait;

		if (wait_is_among(wait, PAGE_LOCKS) && !(wait->key && wait->key->page.fork))
			waits += family->members[i].waits;
	}
	return multixact_waits >= fmax(MULTIXACT_WAIT_SHARE * waits, 2);
}

/* A backend reads and makes a multixact with the row's page locked, so most waits are for that. */
static bool multixacts_hold_pages(const struct snapshot *snapshot, const struct family *family,
				  struct finding *finding)
{
	struct member own = family_among(family, MULTIXACT_WAITS);
	struct member pages = family_among(family, PAGE_LOCKS);

	if (!multixacts_are_common(family, own.waits))
		return false;
	prose_add(&finding->evidence, "%.0f wait%s for multixacts took %s.", own.waits,
		  plural(own.waits), format_ns(own.ns).text);
	if (pages.wait)
		prose_add(&finding->evidence,
			  "%.0f for the rows' pages, which are held meanwhile, took %s.",
			  pages.waits, format_ns(pages.ns).text);
	if (family->relation.wait && family->relation.ns >= MOST * pages.ns)
		finding->page = &family->relation.wait->key->page;
	return describe_multixacts(snapshot, family, finding);
}

#define MULTIXACT_TITLE "Shared row locks, as of foreign keys, make multixacts"

const struct rule transaction_rules[] = {
	{
		.id = "fast_path_overflow",
		.title = "Queries lock more relations than the fast path holds",
		.waits = LOCK_TABLE,
		.confirm = fast_path_overflows,
		.next_step = "Lock fewer tables and indexes in each transaction: let the planner "
			     "prune partitions, and drop unused indexes.",
		.burns_cpu = true,
	},
	{
		.id = "lock_table",
		.title = "Backends queue for the table of heavyweight locks",
		.waits = LOCK_TABLE,
		.confirm = describe_lock_table,
	},
	{
		.id = "too_many_connections",
		.title = "Too many connections contend for the ProcArray",
		.waits = "ProcArray|ProcArrayGroupUpdate",
		.confirm = connections_are_many,
		.next_step = "Use a pool with a few connections for each CPU, keep them open, and "
			     "commit less often.",
	},
	{
		.id = "subtransaction_cache",
		.title = "Readers queue for the subtransaction cache",
		.waits = "Subtrans*",
		.confirm = describe_subtransactions,
		.burns_cpu = true,
	},
	{
		.id = "multixact_cache",
		.title = MULTIXACT_TITLE,
		.waits = MULTIXACT_WAITS "|" PAGE_LOCKS,
		.portion = for_rows,
		.confirm = multixacts_hold_pages,
		.has_own_evidence = true,
		.burns_cpu = true,
	},
	{
		.id = "multixact_cache",
		.title = MULTIXACT_TITLE,
		.waits = MULTIXACT_WAITS,
		.confirm = describe_multixacts,
		.burns_cpu = true,
	},
	{ 0 },
};
