// SPDX-License-Identifier: MIT
/* The table of rules, and the evidence that each of them needs. */
#include "pgstall/report/verdict/rules.h"

#include <stdio.h>

#include "base/util.h"
#include "pgstall/report/verdict/prose.h"

/* docs/verdict.md says which rule uses each of these thresholds. */
#define MOST 0.5
#define FAST_PATH_FULL_SHARE 0.1
#define CHURN_READ_SHARE 0.01
#define CONNECTIONS_PER_CPU 4

#define PAGE_BYTES 8192
#define MEGABYTE (1 << 20)

static int major_of(const struct snapshot *snapshot)
{
	return (int)strtol(snapshot->conditions.version, NULL, 10);
}

static double per_second(const struct snapshot *snapshot, enum tally tally)
{
	return ratio(tally_of(snapshot, tally) * NS_PER_S, (double)snapshot->length_ns);
}

/*
 * Whether one object has most of the waits and most of their time. Time alone is not enough: one
 * long hold does not make its lock a hot one.
 */
static bool is_concentrated(const struct family *family)
{
	return family->object.ns >= MOST * family->ns &&
	       family->object.waits >= MOST * family->waits;
}

static bool is_anonymous(const struct family *family)
{
	return family->anonymous_ns > MOST * family->ns;
}

static bool fast_path_overflows(const struct snapshot *snapshot, const struct family *family,
				struct finding *finding)
{
	double full = ratio(tally_of(snapshot, TALLY_FAST_PATH_FULL),
			    tally_of(snapshot, TALLY_IN_STATEMENT));

	if (full < FAST_PATH_FULL_SHARE || family->relation_tags < MOST * family->tags)
		return false;
	prose_add(
		&finding->evidence,
		"In %.0f%% of samples a working backend had run out of fast-path slots (it has %.0f).",
		100 * full, gauge_of(snapshot, GAUGE_FAST_PATH_SLOTS));
	if (family->tags > 0)
		prose_add(&finding->evidence, "%.0f%% of the lock tags seen were relations.",
			  percent(family->relation_tags, family->tags));
	if (major_of(snapshot) >= 18)
		prose_add(
			&finding->next_step,
			"Or raise max_locks_per_transaction (now %.0f), which sets the number of slots.",
			gauge_of(snapshot, GAUGE_MAX_LOCKS));
	else
		prose_add(&finding->next_step, "No setting adds slots before PostgreSQL 18.");
	return true;
}

static bool one_page_is_hot(const struct snapshot *snapshot, const struct family *family,
			    struct finding *finding)
{
	(void)snapshot;
	if (!is_concentrated(family))
		return false;
	prose_add(&finding->evidence, "%.0f%% of that was for one page.",
		  percent(family->object.ns, family->ns));
	if (family->object.key->page.relfilenode)
		finding->page = &family->object.key->page;
	return true;
}

static bool describe_pages(const struct snapshot *snapshot, const struct family *family,
			   struct finding *finding)
{
	(void)snapshot;
	if (is_anonymous(family)) {
		prose_add(&finding->evidence,
			  "This report does not tell the pages apart; --by lock does.");
		return true;
	}
	prose_add(&finding->evidence, "They were spread over %zu pages.", family->object_count);
	if (family->relation.ns < MOST * family->ns)
		return true;
	prose_add(&finding->evidence,
		  "%.0f%% of the time was for pages of one relation, such as this one.",
		  percent(family->relation.ns, family->ns));
	finding->page = &family->relation.key->page;
	return true;
}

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

static bool one_partition_is_hot(const struct snapshot *snapshot, const struct family *family,
				 struct finding *finding)
{
	if (!is_concentrated(family) || family->object.key->partition < 0)
		return false;
	prose_add(&finding->evidence, "%.0f%% of that was for partition %d alone.",
		  percent(family->object.ns, family->ns), family->object.key->partition);
	say_reads(snapshot, finding);
	return true;
}

static bool buffers_churn(const struct snapshot *snapshot, const struct family *family,
			  struct finding *finding)
{
	if (is_anonymous(family))
		prose_add(&finding->evidence, "--by lock would show whether one partition is hot.");
	else
		prose_add(&finding->evidence, "They were spread over %zu locks.",
			  family->object_count);
	return say_reads(snapshot, finding);
}

static void say_checkpoint(const struct snapshot *snapshot, struct finding *finding)
{
	double began = gauge_of(snapshot, GAUGE_CHECKPOINT_NS);
	double running = tally_of(snapshot, TALLY_CHECKPOINT_WRITE_NS) +
			 tally_of(snapshot, TALLY_CHECKPOINT_SYNC_NS);
	double before = ((double)snapshot->start_ns - began) / NS_PER_S;

	if (began > 0 && before <= 0)
		prose_add(&finding->evidence, "A checkpoint began during this report.");
	else if (began > 0)
		prose_add(&finding->evidence,
			  "The last checkpoint began %.1f s before this report%s.", before,
			  running > 0 ? " and was still running" : "");
}

static bool full_pages_dominate(const struct snapshot *snapshot, const struct family *family,
				struct finding *finding)
{
	double pages = tally_of(snapshot, TALLY_WAL_FULL_PAGES);
	double bytes = tally_of(snapshot, TALLY_WAL_BYTES);
	bool flushing = family->modes[MODE_UNTIL_FREE] >= MOST * family->waits;

	/* An image omits the page's free space and may be compressed, so this is an upper bound. */
	if (pages < 1 || pages * PAGE_BYTES < MOST * bytes)
		return false;
	/*
	 * A flush of a few small records takes as long as an empty one, so check that the volume of
	 * WAL matters.
	 */
	if (flushing && per_second(snapshot, TALLY_WAL_BYTES) < MEGABYTE)
		return false;
	prose_add(
		&finding->evidence,
		"Backends wrote %.1f MB of WAL a second, with %.0f full-page images in every 100 records.",
		per_second(snapshot, TALLY_WAL_BYTES) / MEGABYTE,
		percent(pages, tally_of(snapshot, TALLY_WAL_RECORDS)));
	say_checkpoint(snapshot, finding);
	if (snapshot->activity.gauges[GAUGE_WAL_COMPRESSION] == TOGGLE_OFF)
		prose_add(&finding->next_step, "Turn on wal_compression.");
	return true;
}

/*
 * The mode tells the two causes apart: a commit waits until WALWrite is free, while a backend that
 * finds the WAL buffers full takes the lock.
 */
static bool commits_wait(const struct snapshot *snapshot, const struct family *family,
			 struct finding *finding)
{
	(void)snapshot;
	if (family->modes[MODE_UNTIL_FREE] < MOST * family->waits)
		return false;
	prose_add(&finding->evidence, "%.0f%% of them waited for another backend's flush.",
		  percent(family->modes[MODE_UNTIL_FREE], family->waits));
	if (family->holder_ns[HOLDER_SLEEPING] >= MOST * family->ns)
		prose_add(&finding->evidence,
			  "For %.0f%% of the time the flusher slept, as it does in fsync.",
			  percent(family->holder_ns[HOLDER_SLEEPING], family->ns));
	return true;
}

static bool describe_wal(const struct snapshot *snapshot, const struct family *family,
			 struct finding *finding)
{
	(void)family;
	if (tally_of(snapshot, TALLY_WAL_RECORDS) > 0)
		prose_add(&finding->evidence,
			  "Backends wrote %.0f records and %.1f MB of WAL a second.",
			  per_second(snapshot, TALLY_WAL_RECORDS),
			  per_second(snapshot, TALLY_WAL_BYTES) / MEGABYTE);
	return true;
}

static bool connections_are_many(const struct snapshot *snapshot, const struct family *family,
				 struct finding *finding)
{
	double backends = backends_in(snapshot, (double)snapshot->backend_ns);
	double cpus = gauge_of(snapshot, GAUGE_CPUS);

	(void)family;
	if (cpus < 1 || backends < CONNECTIONS_PER_CPU * cpus)
		return false;
	prose_add(&finding->evidence,
		  "Each snapshot scans all %.0f backends (max_connections is %.0f), on %.0f CPUs.",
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

static bool describe_subtransactions(const struct snapshot *snapshot, const struct family *family,
				     struct finding *finding)
{
	(void)family;
	if (tally_of(snapshot, TALLY_SUBXACT_OVERFLOW) > 0)
		prose_add(
			&finding->evidence,
			"On average %.1f backends had more than 64 subtransactions, which makes every "
			"snapshot consult pg_subtrans.",
			backends_found(snapshot, TALLY_SUBXACT_OVERFLOW));
	say_cache_setting(snapshot, "subtransaction_buffers", finding);
	return true;
}

static bool describe_multixacts(const struct snapshot *snapshot, const struct family *family,
				struct finding *finding)
{
	(void)family;
	say_cache_setting(snapshot, "multixact_offset_buffers and multixact_member_buffers",
			  finding);
	return true;
}

static bool statements_are_evicted(const struct snapshot *snapshot, const struct family *family,
				   struct finding *finding)
{
	(void)family;
	if (tally_of(snapshot, TALLY_STATEMENT_EVICTIONS) < 1)
		return false;
	prose_add(&finding->evidence, "Its table of %.0f statements filled up %s%.0f times.",
		  gauge_of(snapshot, GAUGE_STATEMENTS), major_of(snapshot) < 14 ? "at least " : "",
		  tally_of(snapshot, TALLY_STATEMENT_EVICTIONS));
	return true;
}

static bool describe_entry(const struct snapshot *snapshot, const struct family *family,
			   struct finding *finding)
{
	(void)snapshot;
	if (family->object.key && !is_anonymous(family))
		prose_add(&finding->evidence,
			  "%.0f%% of that was for the spinlock of one statement.",
			  percent(family->object.ns, family->ns));
	return true;
}

static bool describe_load(const struct snapshot *snapshot, const struct family *family,
			  struct finding *finding)
{
	const struct activity *activity = &snapshot->activity;

	(void)family;
	if (gauge_of(snapshot, GAUGE_CPUS) > 0)
		prose_add(&finding->evidence, "On average %.1f backends wanted one of %.0f CPUs.",
			  backends_in(snapshot, (double)(activity->cpu_ns + activity->runqueue_ns)),
			  gauge_of(snapshot, GAUGE_CPUS));
	return true;
}

static bool describe_memory(const struct snapshot *snapshot, const struct family *family,
			    struct finding *finding)
{
	(void)family;
	if (snapshot->activity.gauges[GAUGE_HUGE_PAGES] == TOGGLE_OFF) {
		prose_add(&finding->evidence, "Shared memory is not in huge pages.");
		prose_add(&finding->next_step, "Reserve huge pages and set huge_pages = on.");
	}
	return true;
}

static bool describe_lock(const struct snapshot *snapshot, const struct family *family,
			  struct finding *finding)
{
	(void)snapshot;
	if (family->top_tag && (double)family->top_tag->waits >= MOST * family->tags)
		finding->tag = &family->top_tag->tag;
	return true;
}

#define PAGE_LOCKS "BufferContent", "Buffer Descriptors"
/*
 * From 19 a spinlock's site is named by its symbol. ReserveXLogInsertLocation is inlined, so it
 * then appears as XLogInsertRecord.
 */
#define WAL_LOCKS                                                                                  \
	"WALInsert", "WALBufMapping", "WALWrite", "ReserveXLogInsertLocation", "XLogInsertRecord"

const struct rule verdict_rules[] = {
	{
		.id = "fast_path_overflow",
		.title = "Queries lock more relations than the fast path holds",
		.locks = { "LockManager", "LOCK hash", "PROCLOCK hash" },
		.confirm = fast_path_overflows,
		.next_step = "Lock fewer tables and indexes in each transaction: let the planner "
			     "prune partitions, and drop unused indexes. --by query shows where.",
	},
	{
		.id = "hot_page",
		.title = "One page is hot",
		.locks = { PAGE_LOCKS },
		.confirm = one_page_is_hot,
		.next_step =
			"Spread its rows over more pages (a lower fillfactor, or several rows "
			"for one counter), or touch them less often. --by query shows who does.",
	},
	{
		.id = "page_contention",
		.title = "Backends meet on the same pages",
		.locks = { PAGE_LOCKS },
		.confirm = describe_pages,
		.next_step =
			"Look for a hot spot that moves, such as the end of an index on a rising "
			"key. Another finding may come first: holders of pages can be waiting "
			"for something else.",
	},
	{
		.id = "hot_mapping_partition",
		.title = "One partition of the buffer table is hot",
		.locks = { "BufferMapping" },
		.confirm = one_partition_is_hot,
		.next_step =
			"Usually one page is looked up far more than the rest, such as the root "
			"of an index inside a nested loop. Find the query with --by query.",
	},
	{
		.id = "buffer_churn",
		.title = "Pages are evicted from shared buffers and read again",
		.locks = { "BufferMapping", "Buffer Strategy Status",
			   "Shared Buffer Lookup Table" },
		.confirm = buffers_churn,
		.next_step = "Raise shared_buffers, or make the queries with the most "
			     "shared_blks_read in pg_stat_statements read less.",
	},
	{
		.id = "full_page_writes",
		.title = "Full-page images swell the WAL",
		.locks = { WAL_LOCKS },
		.confirm = full_pages_dominate,
		.next_step = "A page is logged whole at its first change after a checkpoint, so "
			     "raise max_wal_size and checkpoint_timeout.",
	},
	{
		.id = "wal_flush",
		.title = "Commits queue for the WAL to be flushed",
		.locks = { "WALWrite" },
		.confirm = commits_wait,
		.next_step = "Commit less often, or put pg_wal on storage with a quicker flush "
			     "(pg_test_fsync). Where a crash may lose the last commits, turn off "
			     "synchronous_commit.",
	},
	{
		.id = "wal_insertion",
		.title = "Backends queue to insert WAL",
		.locks = { WAL_LOCKS },
		.confirm = describe_wal,
		.next_step =
			"Write less WAL: COPY in place of many INSERTs, fewer indexes, unlogged "
			"scratch tables. Raise wal_buffers if WALBufMapping or WALWrite leads.",
	},
	{
		.id = "too_many_connections",
		.title = "Too many connections contend for the ProcArray",
		.locks = { "ProcArray", "ProcArrayGroupUpdate" },
		.confirm = connections_are_many,
		.next_step = "Use a pool with a few connections for each CPU, keep them open, and "
			     "commit less often.",
	},
	{
		.id = "subtransaction_cache",
		.title = "The subtransaction cache is contended",
		.locks = { "SubtransSLRU", "SubtransBuffer" },
		.confirm = describe_subtransactions,
		.next_step = "Use fewer savepoints and EXCEPTION blocks in each transaction, and "
			     "end long transactions.",
	},
	{
		.id = "multixact_cache",
		.title = "The multixact caches are contended",
		.locks = { "MultiXactOffsetSLRU", "MultiXactOffsetBuffer", "MultiXactMemberSLRU",
			   "MultiXactMemberBuffer", "MultiXactGen" },
		.confirm = describe_multixacts,
		.next_step = "Let fewer transactions lock the same rows at once, by FOR SHARE or "
			     "through foreign keys, and end long transactions.",
	},
	{
		.id = "statement_eviction",
		.title = "pg_stat_statements keeps evicting statements",
		.locks = { "pg_stat_statements" },
		.confirm = statements_are_evicted,
		.next_step =
			"Raise pg_stat_statements.max, or send fewer distinct statements: look "
			"for generated names, IN lists of many lengths and utility commands.",
	},
	{
		.id = "hot_statement",
		.title = "Backends queue to update one entry of pg_stat_statements",
		.locks = { "pg_stat_statements hash" },
		.confirm = describe_entry,
		.next_step =
			"Run that statement less often, or set pg_stat_statements.track = none "
			"for its role. Keep track_planning off.",
	},
	{
		.id = "preempted_holders",
		.title = "Holders lose their CPU with the lock held",
		.basis = BASIS_HOLDER,
		.holder = HOLDER_PREEMPTED,
		.confirm = describe_load,
		.next_step = "Let fewer connections work at once, or move other programs off the "
			     "server's CPUs.",
	},
	{
		.id = "throttled_holders",
		.title = "A CPU quota stops holders with the lock held",
		.basis = BASIS_HOLDER,
		.holder = HOLDER_THROTTLED,
		.next_step =
			"Raise or remove the CPU limit of the server's cgroup or container, or "
			"give it whole CPUs with a cpuset.",
	},
	{
		.id = "faulting_holders",
		.title = "Holders take page faults with the lock held",
		.basis = BASIS_HOLDER,
		.holder = HOLDER_FAULTING,
		.confirm = describe_memory,
		.next_step =
			"Check for swapping and for a tight memory limit, and keep connections "
			"open: each new backend faults shared memory in again.",
	},
	{
		.id = "stopped_holders",
		.title = "A holder was stopped with the lock held",
		.basis = BASIS_HOLDER,
		.holder = HOLDER_STOPPED,
		.next_step = "Look for a debugger, strace or SIGSTOP. The lock's holders above "
			     "give the pid.",
	},
	{
		.id = "stuck_waits",
		.title = "Backends are still waiting",
		.basis = BASIS_OPEN,
		.next_step = "Run pgstall blockers, which names the holder at the root.",
	},
	{
		.id = "contended_lock",
		.title = "A lock is contended, for a reason that no rule knows",
		.basis = BASIS_UNCLAIMED,
		.confirm = describe_lock,
		.next_step = "--by query shows whose work holds it, and --by caller which code.",
	},
};

const size_t verdict_rule_count = ARRAY_SIZE(verdict_rules);
