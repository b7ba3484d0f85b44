// SPDX-License-Identifier: MIT
/* Rules for getting pages into shared buffers: the pool's locks, and reads. */
#include "pgstall/report/verdict/rules.h"

/* docs/verdict.md says which rule uses each of these thresholds. */
#define CHURN_READ_SHARE 0.01

#define STRATEGY_LOCK "Buffer Strategy Status"
#define POOL_LOCKS "BufferMapping|Shared Buffer Lookup Table|" STRATEGY_LOCK
#define READS "IO:DataFileRead|IO:DataFilePrefetch|IO:Aio*|Aio*|IPC:BufferIO|BufferIO"

static bool say_reads(const struct snapshot *snapshot, struct finding *finding)
{
	double reads = tally_of(snapshot, TALLY_BUFFER_READS);
	double share = ratio(reads, reads + tally_of(snapshot, TALLY_BUFFER_HITS));

	if (share < CHURN_READ_SHARE)
		return false;
	prose_add(&finding->evidence, "%.0f%% of buffer accesses missed, %.0f a second.",
		  100 * share, per_second(snapshot, TALLY_BUFFER_READS));
	if (gauge_of(snapshot, GAUGE_SHARED_BUFFER_BYTES) > 0)
		prose_add(&finding->evidence, "shared_buffers is %.0f MB.",
			  gauge_of(snapshot, GAUGE_SHARED_BUFFER_BYTES) / MEGABYTE);
	return true;
}

static bool free_list_is_stocked(const struct snapshot *snapshot)
{
	return tally_of(snapshot, TALLY_FREE_LIST_STOCKED) >
	       MOST * tally_of(snapshot, TALLY_FREE_LIST_POLLS);
}

static bool one_partition_is_hot(const struct snapshot *snapshot, const struct family *family,
				 struct finding *finding)
{
	if (!family_is_concentrated(family) || family->object.wait->key->partition < 0)
		return false;
	prose_add(&finding->evidence, "%.0f%% of that was for partition %d alone.",
		  percent(family->object.ns, family->ns), family->object.wait->key->partition);
	say_reads(snapshot, finding);
	return true;
}

static bool pool_is_cold(const struct snapshot *snapshot, const struct family *family,
			 struct finding *finding)
{
	/*
	 * Before 19, StrategyGetBuffer takes its spinlock only to pop the list of unused buffers.
	 * The clock sweep takes it once a round, under the name ClockSweepTick.
	 */
	bool pops = major_of(snapshot) < 19 &&
		    family_among(family, "StrategyGetBuffer").ns >= QUEUE_SHARE * family->ns;

	if (!pops && !free_list_is_stocked(snapshot))
		return false;
	prose_add(&finding->evidence, "The pool still had unused buffers, so none was evicted.");
	return say_reads(snapshot, finding) || pops;
}

static bool buffers_churn(const struct snapshot *snapshot, const struct family *family,
			  struct finding *finding)
{
	if (family_is_anonymous(family))
		prose_add(&finding->evidence, "--by lock would show whether one partition is hot.");
	else
		prose_add(&finding->evidence, "They were spread over %zu locks.",
			  family->object_count);
	return say_reads(snapshot, finding);
}

static bool workers_are_few(const struct snapshot *snapshot, const struct family *family,
			    struct finding *finding)
{
	const struct activity *activity = &snapshot->activity;
	double workers = (double)activity->headcounts[HEADCOUNT_IO_WORKERS];
	double idle = backends_in(snapshot, events_sum(snapshot, "Activity:IoWorkerMain").ns);
	int64_t most = activity_setting(activity, SETTING_IO_WORKERS);

	if (workers < 1 || idle > MOST * workers ||
	    family_among(family, "IO:Aio*|Aio*").ns < MOST * family->ns)
		return false;
	prose_add(
		&finding->evidence,
		"On average %.1f backends waited on %.0f I/O worker%s, busy for %.0f%% of the time.",
		backends_in(snapshot, family->ns), workers, plural(workers),
		100 - percent(idle, workers));
	prose_add(&finding->next_step, "Raise %s (now %.0f) and reload.",
		  major_of(snapshot) >= 19 ? "io_max_workers" : "io_workers",
		  most > 0 ? (double)most : workers);
	if (backends_in(snapshot, events_sum(snapshot, "IO:DataFileRead").background_ns) >=
	    MOST * workers)
		prose_add(&finding->next_step,
			  "They wait for the disk, so that helps only if it can do more at once.");
	else
		prose_add(&finding->next_step, "Or spare them the work with io_method = io_uring.");
	return true;
}

static bool describe_reads(const struct snapshot *snapshot, const struct family *family,
			   struct finding *finding)
{
	struct event_sum reads = events_sum(snapshot, "IO:DataFileRead");

	(void)family;
	if (reads.waits > 0)
		prose_add(&finding->evidence, "A read that reached the disk took %s on average.",
			  format_ns(reads.ns / reads.waits).text);
	say_reads(snapshot, finding);
	/* Large scans use a small ring of buffers, so the pool can stay unfilled for ever. */
	if (free_list_is_stocked(snapshot))
		prose_add(
			&finding->next_step,
			"shared_buffers is not full, so raising it will not help. After a restart, "
			"warm it with pg_prewarm; otherwise make the statements read less.");
	else
		prose_add(
			&finding->next_step,
			"Make the statements read less, add memory, or use quicker storage. iostat "
			"-x shows whether the disk is at its limit.");
	return true;
}

const struct rule buffer_rules[] = {
	{
		.id = "hot_mapping_partition",
		.title = "One partition of the buffer table is hot",
		.waits = "BufferMapping",
		.confirm = one_partition_is_hot,
		.next_step =
			"Usually one page is looked up far more than the rest, such as the root "
			"of an index inside a nested loop. Find the query with --by query.",
	},
	{
		.id = "cold_buffers",
		.title = "Backends queue to fill a cold buffer pool",
		.waits = POOL_LOCKS,
		.confirm = pool_is_cold,
		.next_step =
			"It ends once the pool has filled, and a larger pool only takes longer. "
			"After a restart, warm it with pg_prewarm before the load arrives.",
	},
	{
		.id = "buffer_churn",
		.title = "Pages are evicted from shared buffers and read again",
		.waits = POOL_LOCKS,
		.confirm = buffers_churn,
		.next_step = "Raise shared_buffers, or make the queries with the most "
			     "shared_blks_read in pg_stat_statements read less.",
	},
	{
		.id = "io_workers",
		.title = "Reads queue behind too few I/O workers",
		.waits = READS,
		.confirm = workers_are_few,
	},
	{
		.id = "data_reads",
		.title = "Backends wait for tables and indexes to be read",
		.waits = READS,
		.confirm = describe_reads,
	},
	{ 0 },
};
