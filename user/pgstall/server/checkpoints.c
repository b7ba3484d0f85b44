// SPDX-License-Identifier: MIT
/* Reads the checkpointer's own times, and infers a checkpoint's cause as the server decides it. */
#include "pgstall/server/checkpoints.h"

#include "base/util.h"
#include "pgstall/server/state.h"
#include "pgstall/server/status.h"

/* The checkpointer counts in whole seconds, and may oversleep. */
#define TIMER_SLACK_NS (2 * NS_PER_S)

/* When each phase of the last checkpoint began; 0 if it has yet to. */
struct checkpoint_times {
	uint64_t start_ns, write_ns, sync_ns, synced_ns, end_ns;
};

/* What the control file says. It describes a checkpoint only once that is complete. */
struct control {
	uint32_t state;
	uint64_t redo;
	int64_t begun, updated; /* in seconds */
};

void checkpoint_watch_open(struct checkpoint_watch *watch, const struct server *server)
{
	*watch = (struct checkpoint_watch){
		.server = server,
		.stats = server_fits(server, CHECK_VERSION)
				 ? server_symbol(server, "CheckpointStats")
				 : 0,
		.timeout = server_symbol(server, "CheckPointTimeout"),
		.segments = server_symbol(server, "CheckPointSegments"),
		.segment_size = server_symbol(server, "wal_segment_size"),
		.read_ns = clock_ns(CLOCK_REALTIME),
		.timer_ns = timestamp_ns((int64_t)server_start_time(server)),
	};
}

static bool control_read(const struct server *server, struct control *control)
{
	const struct region *file = segment_region(&server->current->segment, "Control File");
	uint64_t start = file ? file->span.start : 0;
	const struct remote_piece pieces[] = {
		REMOTE_PIECE(start + PG_CONTROL_STATE, control->state),
		REMOTE_PIECE(start + PG_CONTROL_TIME, control->updated),
		REMOTE_PIECE(start + PG_CONTROL_REDO, control->redo),
		REMOTE_PIECE(start + server->layout->checkpoint_time, control->begun),
	};

	return file && remote_gather(&server->postmaster, pieces, ARRAY_SIZE(pieces));
}

static bool is_near(uint64_t first_ns, uint64_t second_ns)
{
	return MAX(first_ns, second_ns) - MIN(first_ns, second_ns) <= TIMER_SLACK_NS;
}

/* The flags that say why are gone from shared memory by the time that a checkpoint runs. */
static enum checkpoint_cause cause_infer(const struct checkpoint_watch *watch,
					 const struct remote *checkpointer, uint64_t start_ns)
{
	const struct region *log = segment_region(&watch->server->current->segment, "XLOG Ctl");
	uint32_t timeout, segments, segment_size;
	uint64_t redo, due_ns;
	const struct remote_piece pieces[] = {
		REMOTE_PIECE(watch->timeout, timeout),
		REMOTE_PIECE(watch->segments, segments),
		REMOTE_PIECE(watch->segment_size, segment_size),
		REMOTE_PIECE(log ? log->span.start + PG_INSERT_REDO : 0, redo),
	};

	if (!remote_gather(checkpointer, pieces, ARRAY_SIZE(pieces)) || !segment_size ||
	    !watch->last_redo || redo <= watch->last_redo)
		return CHECKPOINT_CAUSE_UNKNOWN;
	if (redo / segment_size >= watch->last_redo / segment_size + segments)
		return CHECKPOINT_BY_WAL;
	due_ns = watch->timer_ns + timeout * NS_PER_S;
	if (is_near(start_ns, due_ns) ||
	    (start_ns > due_ns && is_near(start_ns, watch->last_end_ns)))
		return CHECKPOINT_BY_TIME;
	/* Before we came, the timer may have run out while there was nothing to write. */
	return start_ns < due_ns ? CHECKPOINT_BY_REQUEST : CHECKPOINT_CAUSE_UNKNOWN;
}

static enum checkpoint_phase phase_of(const struct checkpoint_times *times)
{
	if (!times->write_ns || times->end_ns)
		return CHECKPOINT_NONE;
	if (!times->sync_ns)
		return CHECKPOINT_WRITING;
	return times->synced_ns ? CHECKPOINT_FINISHING : CHECKPOINT_SYNCING;
}

/* How much of a phase lies between two instants. A time of 0 is still to come. */
static uint64_t overlap_ns(uint64_t begin, uint64_t end, uint64_t from, uint64_t to)
{
	from = MAX(begin, from);
	to = end ? MIN(end, to) : to;
	return begin && to > from ? to - from : 0;
}

static bool times_read(const struct checkpoint_watch *watch, const struct remote *checkpointer,
		       struct checkpoint_times *times)
{
	struct pg_checkpoint_stats stats;

	if (!remote_read(checkpointer, watch->stats, &stats, sizeof(stats)))
		return false;
	*times = (struct checkpoint_times){ timestamp_ns(stats.start), timestamp_ns(stats.write),
					    timestamp_ns(stats.sync), timestamp_ns(stats.sync_end),
					    timestamp_ns(stats.end) };
	return true;
}

/* Notes what the cause of the next checkpoint will be judged against. */
static void control_note(struct checkpoint_watch *watch, const struct control *control)
{
	if (control->redo == watch->last_redo)
		return;
	watch->last_redo = control->redo;
	watch->last_end_ns = (uint64_t)control->updated * NS_PER_S;
	watch->timer_ns = MAX(watch->timer_ns, (uint64_t)control->begun * NS_PER_S);
}

void checkpoint_watch_read(struct checkpoint_watch *watch, pid_t checkpointer,
			   struct activity *activity)
{
	struct remote process = remote_sibling(&watch->server->postmaster, checkpointer);
	uint64_t from = watch->read_ns, *gauges = activity->gauges;
	struct checkpoint_times times;
	struct control control;
	bool has_control = watch->stats && control_read(watch->server, &control);
	bool in_production = has_control && control.state == PG_DB_IN_PRODUCTION;

	watch->read_ns = clock_ns(CLOCK_REALTIME);
	if (has_control)
		gauges[GAUGE_STANDBY] = in_production ? TOGGLE_OFF : TOGGLE_ON;
	if (!times_read(watch, &process, &times))
		return;
	if (has_control && !watch->has_read)
		control_note(watch, &control);
	if (times.write_ns && times.write_ns != watch->begun_ns) {
		watch->cause = in_production ? cause_infer(watch, &process, times.start_ns)
					     : CHECKPOINT_CAUSE_UNKNOWN;
		watch->begun_ns = times.write_ns;
		activity->tallies[TALLY_CHECKPOINTS] += watch->has_read;
	}
	/* One that was skipped for lack of work has a start and nothing else, yet resets the timer.
	 */
	if (times.write_ns || times.start_ns + TIMER_SLACK_NS < watch->read_ns)
		watch->timer_ns = MAX(watch->timer_ns, times.start_ns);
	if (has_control)
		control_note(watch, &control);
	watch->has_read = true;

	gauges[GAUGE_CHECKPOINTER_PID] = checkpointer;
	gauges[GAUGE_CHECKPOINT_NS] = watch->begun_ns;
	gauges[GAUGE_CHECKPOINT_PHASE] = phase_of(&times);
	gauges[GAUGE_CHECKPOINT_CAUSE] = watch->cause;
	activity->tallies[TALLY_CHECKPOINT_WRITE_NS] +=
		overlap_ns(times.write_ns, times.sync_ns, from, watch->read_ns);
	activity->tallies[TALLY_CHECKPOINT_SYNC_NS] +=
		overlap_ns(times.sync_ns, times.synced_ns, from, watch->read_ns);
}
