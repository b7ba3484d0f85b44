// SPDX-License-Identifier: MIT
/* Rules for what holds up commits and the WAL: checkpoints, flushes, standbys and its volume. */
#include "pgstall/report/verdict/culprit.h"
#include "pgstall/report/verdict/rules.h"

/* docs/verdict.md says which rule uses each of these thresholds. */
#define STALL_NS (100.0 * NS_PER_MS)
#define STALLED_FLUSH_NS (20.0 * NS_PER_MS)
#define SLOW_FLUSH_NS (2.0 * NS_PER_MS)
#define BULKY_FLUSH_BYTES (256 * 1024)
#define BULKY_BYTES_PER_S (32.0 * MEGABYTE)
#define LEAST_BULKY_BYTES_PER_S (4.0 * MEGABYTE)

#define CHECKPOINTER_PAUSES "Activity:CheckpointerMain|Timeout:CheckpointWriteDelay"
#define FLUSH_EVENTS "IO:WALSync|IO:WALWrite"
#define FLUSH_WAITS "WALWrite|Timeout:CommitDelay|" FLUSH_EVENTS

/* The spinlock that reserves room for a record is the first member of its structure. */
#define WAL_WAITS                                                                                  \
	"WALInsert|WALBufMapping|WALWrite|XLOG Ctl+0|ReserveXLogInsertLocation|" FLUSH_EVENTS

/* What waits for the disk, or for a backend that does so with a lock held. */
#define DISK_WAITS                                                                                 \
	"WALWrite|WALInsert|WALBufMapping|ControlFile|BufferContent|IO:*|IPC:BufferIO|"            \
	"Timeout:RegisterSyncRequest|IPC:Checkpoint*|" SAMPLED_IO "|" BEHIND_ROOT

struct flushes {
	double count, mean_ns; /* 0 if that is not known */
};

/* With wal_sync_method = open_datasync, the write is the flush. */
static struct flushes flushes_of(const struct snapshot *snapshot)
{
	struct event_sum syncs = events_sum(snapshot, "IO:WALSync");
	struct event_sum all = events_sum(snapshot, FLUSH_EVENTS);
	double count = syncs.ns >= QUEUE_SHARE * all.ns ? syncs.waits : all.waits - syncs.waits;

	return (struct flushes){ count, ratio(all.ns, count) };
}

/* Whether the volume of WAL matters: a flush of a few pages takes as long as an empty one. */
static bool wal_is_bulky(const struct snapshot *snapshot)
{
	double rate = per_second(snapshot, TALLY_WAL_BYTES), count = flushes_of(snapshot).count;

	if (count < 1)
		return rate >= BULKY_BYTES_PER_S;
	return rate >= LEAST_BULKY_BYTES_PER_S &&
	       tally_of(snapshot, TALLY_WAL_BYTES) >= BULKY_FLUSH_BYTES * count;
}

/*
 * The mode tells two causes apart: a commit waits until WALWrite is free, while a backend that
 * finds the WAL buffers full takes the lock.
 */
static double for_buffers_ns(const struct family *family)
{
	double ns = 0;

	for (size_t i = 0; i < family->count; i++) {
		const struct lock_row *row = family->members[i].wait->row;

		if (row && wait_is_among(family->members[i].wait, "WALWrite"))
			ns += family->members[i].ns *
			      ratio((double)row->waits.modes[MODE_EXCLUSIVE],
				    (double)row->waits.count);
	}
	return ns;
}

static bool commits_wait(const struct family *family)
{
	return family_among(family, FLUSH_WAITS "|" BEHIND_ROOT).ns - for_buffers_ns(family) >=
	       MOST * family->ns;
}

/* For how long a checkpoint kept the disk busy. It spends most of its writing phase pausing. */
static double checkpoint_busy_ns(const struct snapshot *snapshot)
{
	const struct activity *activity = &snapshot->activity;
	double writing = tally_of(snapshot, TALLY_CHECKPOINT_WRITE_NS);
	double syncing = tally_of(snapshot, TALLY_CHECKPOINT_SYNC_NS), blocked;

	if (writing + syncing <= 0 && !activity->tallies[TALLY_CHECKPOINTS] &&
	    activity->gauges[GAUGE_CHECKPOINT_PHASE] <= CHECKPOINT_NONE)
		return 0;
	/*
	 * It also flushes files before and after those phases, some under no event. So where its
	 * pauses have one, take all of its time that is neither a pause nor on a CPU.
	 */
	if (snapshot->conditions.has_wait_events && major_of(snapshot) >= 15)
		return fmax(syncing, (double)snapshot->length_ns -
					     events_sum(snapshot, CHECKPOINTER_PAUSES).ns -
					     (double)activity->cpu_by_kind[PROCESS_CHECKPOINTER]);
	blocked = events_sum(snapshot, "IO:DataFileWrite|IO:DataFileFlush").background_ns;
	return syncing + (blocked >= MOST * writing ? writing : 0);
}

static double during_checkpoint(const struct snapshot *snapshot, const struct wait *wait)
{
	double busy, ns;

	if (wait->key && wait->max_ns <= STALL_NS && !wait_is_among(wait, FLUSH_WAITS))
		return 0;
	busy = checkpoint_busy_ns(snapshot);
	if (busy < STALL_NS)
		return 0;
	if (wait->root)
		return (wait->doing == ROOT_FLUSHING_WAL || wait->doing == ROOT_IN_IO) &&
				       events_sum(snapshot, FLUSH_EVENTS).max_ns > STALL_NS
			       ? busy * (double)wait->root->most_blocked
			       : 0;
	/* One backend at a time flushes the WAL. */
	if (!wait->key && !wait->event)
		return busy;
	ns = wait_longer_than(wait, STALL_NS);
	if (wait_is_among(wait, FLUSH_WAITS) && flushes_of(snapshot).mean_ns >= STALLED_FLUSH_NS)
		ns = fmax(ns, wait->ns * ratio(busy, (double)snapshot->length_ns));
	return ns;
}

static void advise_on_checkpoint(const struct snapshot *snapshot, struct finding *finding)
{
	int64_t max_wal_size = activity_setting(&snapshot->activity, SETTING_MAX_WAL_SIZE);
	uint64_t cause = snapshot->activity.gauges[GAUGE_CHECKPOINT_CAUSE];

	if (cause == CHECKPOINT_BY_WAL && max_wal_size > 0)
		prose_add(&finding->next_step, "Raise max_wal_size (now %d MB), which forced it.",
			  (int)max_wal_size);
	else if (cause == CHECKPOINT_BY_REQUEST)
		prose_add(&finding->next_step,
			  "A CHECKPOINT or a backup asked for it: avoid those under load.");
	prose_add(&finding->next_step,
		  "Have data written back sooner (checkpoint_flush_after, "
		  "vm.dirty_background_bytes), or give pg_wal a disk of its own.");
}

static bool checkpoint_stalls(const struct snapshot *snapshot, const struct family *family,
			      struct finding *finding)
{
	double syncing = tally_of(snapshot, TALLY_CHECKPOINT_SYNC_NS);
	double busy = checkpoint_busy_ns(snapshot);
	double backends = backends_in(snapshot, (double)snapshot->backend_ns);
	struct member stalled = family_among(family, "WAL*|IO:*|" BEHIND_ROOT);

	/* It cannot have held up more than every backend, and must have held up more than itself.
	 */
	if (family->ns > 2 * backends * busy || stalled.ns < QUEUE_SHARE * family->ns)
		return false;
	if (!wait_is_among(stalled.wait, "WAL*|IO:WAL*|" BEHIND_ROOT))
		finding_retitle(finding, "A checkpoint keeps the disk busy, and stalls backends");
	prose_add(&finding->evidence, "A checkpoint %s for %s.",
		  syncing >= MOST * busy ? "synced files" : "waited for the disk",
		  format_ns(syncing >= MOST * busy ? syncing : busy).text);
	prose_add(&finding->evidence,
		  "Backends stalled for %s in all, mainly on %s, the longest for %s.",
		  format_ns(family->ns).text, stalled.wait->name.text,
		  format_ns(family->max_ns).text);
	if (snapshot->activity.longest_no_commit_ns)
		prose_add(&finding->evidence, "Nothing committed for %s.",
			  format_ns((double)snapshot->activity.longest_no_commit_ns).text);
	finding->pid = (pid_t)snapshot->activity.gauges[GAUGE_CHECKPOINTER_PID];
	if (finding->pid)
		prose_add(&finding->who, "The checkpointer, pid %d.", finding->pid);
	else
		prose_add(&finding->who, "The checkpointer.");
	advise_on_checkpoint(snapshot, finding);
	return true;
}

/* A root that is stuck in its commit is not to blame for those behind it. */
static double behind_commit(const struct snapshot *snapshot, const struct wait *wait,
			    enum root_doing doing)
{
	return !wait->root || (wait->doing == doing && wait_is_behind_lasting_root(snapshot, wait))
		       ? wait->ns
		       : 0;
}

static double behind_flush(const struct snapshot *snapshot, const struct wait *wait)
{
	return behind_commit(snapshot, wait, ROOT_FLUSHING_WAL);
}

static double behind_standby(const struct snapshot *snapshot, const struct wait *wait)
{
	return behind_commit(snapshot, wait, ROOT_AWAITING_STANDBY);
}

static bool standby_is_awaited(const struct snapshot *snapshot, const struct family *family,
			       struct finding *finding)
{
	const struct activity *activity = &snapshot->activity;
	const char *names = activity->settings[SETTING_SYNCHRONOUS_STANDBY_NAMES];
	bool none_connected =
		activity->tallies[TALLY_SAMPLED_NS] && !activity->headcounts[HEADCOUNT_WAL_SENDERS];

	if (none_connected) {
		finding_retitle(finding, "Commits wait for a synchronous standby that is absent");
		prose_add(&finding->evidence, "No standby is connected.");
	} else if (family->ended < 1) {
		finding_retitle(finding,
				"Commits wait for a synchronous standby that is absent or silent");
	}
	if (names[0] && strcmp(names, SETTING_EMPTY) != 0)
		prose_add(&finding->evidence, "synchronous_standby_names is '%s'.", names);
	if (none_connected || family->ended < 1)
		prose_add(&finding->next_step,
			  "Bring the standby back (see pg_stat_replication). If you can do without "
			  "its copy of each commit, empty synchronous_standby_names and reload.");
	else
		prose_add(&finding->next_step,
			  "pg_stat_replication's lags tell a slow network from the standby's slow "
			  "disk or replay. Commit less often, or use synchronous_commit = local "
			  "where a failover may lose commits.");
	return true;
}

/* A few long waits for WALWrite are for a flush only if somebody was seen to make one. */
static bool flush_was_seen(const struct snapshot *snapshot, const struct family *family)
{
	if (snapshot->conditions.has_wait_events)
		return events_sum(snapshot, FLUSH_EVENTS).ns >=
		       MOST * fmin(family->max_ns, (double)snapshot->length_ns);
	return snapshot->activity.sleeps[ASLEEP_IO] || family->modes[MODE_UNTIL_FREE] > 0;
}

static bool flushes_are_awaited(const struct snapshot *snapshot, const struct family *family,
				struct finding *finding)
{
	struct flushes flushes = flushes_of(snapshot);
	double length = (double)snapshot->length_ns;

	if (!commits_wait(family) || (flushes.count >= 1 && wal_is_bulky(snapshot)) ||
	    (family->max_ns >= STUCK_NS && !flush_was_seen(snapshot, family)))
		return false;
	if (flushes.count >= 1)
		prose_add(&finding->evidence,
			  "The WAL was flushed (fsync) %.0f times a second, in %s each on average.",
			  ratio(flushes.count * NS_PER_S, length), format_ns(flushes.mean_ns).text);
	else if (family->modes[MODE_UNTIL_FREE] > 0)
		prose_add(&finding->evidence, "%.0f%% of them waited for another backend's flush.",
			  percent(family->modes[MODE_UNTIL_FREE], family->ended));
	holders_describe(snapshot, family, finding);
	if (flushes.mean_ns >= SLOW_FLUSH_NS) {
		finding_retitle(finding, "Commits wait for slow WAL flushes, of %s each",
				format_ns(flushes.mean_ns).text);
		prose_add(&finding->next_step,
			  "Put pg_wal on storage with a quicker fsync or a higher IOPS limit "
			  "(pg_test_fsync measures it), or commit less often.");
	} else {
		prose_add(&finding->next_step, "Commit less often, or put pg_wal on storage with a "
					       "quicker fsync (pg_test_fsync measures it).");
	}
	prose_add(&finding->next_step,
		  "Where a crash may lose the last commits, turn off synchronous_commit.");
	return true;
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

	/* An image omits the page's free space and may be compressed, so this is an upper bound. */
	if (pages < 1 || pages * PAGE_BYTES < MOST * tally_of(snapshot, TALLY_WAL_BYTES) ||
	    (commits_wait(family) && !wal_is_bulky(snapshot)))
		return false;
	prose_add(&finding->evidence,
		  "Backends wrote %.1f MB of WAL a second, with %.0f full-page images in every 100 "
		  "records.",
		  per_second(snapshot, TALLY_WAL_BYTES) / MEGABYTE,
		  100 * ratio(pages, tally_of(snapshot, TALLY_WAL_RECORDS)));
	say_checkpoint(snapshot, finding);
	if (snapshot->activity.gauges[GAUGE_WAL_COMPRESSION] == TOGGLE_OFF)
		prose_add(&finding->next_step, "Turn on wal_compression.");
	return true;
}

static bool describe_wal(const struct snapshot *snapshot, const struct family *family,
			 struct finding *finding)
{
	int64_t pages = activity_setting(&snapshot->activity, SETTING_WAL_BUFFERS);

	if (tally_of(snapshot, TALLY_WAL_RECORDS) > 0)
		prose_add(&finding->evidence,
			  "Backends wrote %.0f records and %.1f MB of WAL a second.",
			  per_second(snapshot, TALLY_WAL_RECORDS),
			  per_second(snapshot, TALLY_WAL_BYTES) / MEGABYTE);
	if (family_among(family, "WALBufMapping").ns + for_buffers_ns(family) >=
	    MOST * family->ns) {
		prose_add(&finding->next_step, "The WAL buffers fill up, so raise wal_buffers.");
		if (pages > 0)
			prose_add(&finding->evidence, "wal_buffers is %g MB.",
				  (double)pages * PAGE_BYTES / MEGABYTE);
	}
	if (wal_is_bulky(snapshot) &&
	    backends_in(snapshot, events_sum(snapshot, FLUSH_EVENTS).ns) >= MOST) {
		finding_retitle(finding, "Backends write WAL faster than the disk takes it");
		prose_add(&finding->next_step, "Or give pg_wal a disk with more throughput.");
	}
	return true;
}

const struct rule wal_stall_rules[] = {
	{
		.id = "checkpoint_stall",
		.title = "A checkpoint keeps the disk busy, and stalls commits",
		.waits = DISK_WAITS,
		.portion = during_checkpoint,
		.confirm = checkpoint_stalls,
		.explains_stalls = true,
		.has_own_evidence = true,
	},
	{
		.id = "synchronous_standby",
		.title = "Commits wait for a slow synchronous standby",
		.waits = "IPC:SyncRep|" BEHIND_ROOT,
		.portion = behind_standby,
		.confirm = standby_is_awaited,
	},
	{
		.id = "full_page_writes",
		.title = "Full-page images swell the WAL",
		.waits = WAL_WAITS,
		.confirm = full_pages_dominate,
		.next_step = "A page is logged whole at its first change after a checkpoint, so "
			     "raise max_wal_size and checkpoint_timeout.",
	},
	{
		.id = "wal_flush",
		.title = "Commits queue for the WAL to be flushed",
		.waits = FLUSH_WAITS "|" BEHIND_ROOT,
		.portion = behind_flush,
		.confirm = flushes_are_awaited,
		.explains_stalls = true,
	},
	{ 0 },
};

const struct rule wal_rules[] = {
	{
		.id = "wal_insertion",
		.title = "Backends queue to insert WAL",
		.waits = WAL_WAITS,
		.confirm = describe_wal,
		.next_step =
			"Write less WAL: COPY in place of many INSERTs, fewer indexes, unlogged "
			"scratch tables.",
	},
	{ 0 },
};
