// SPDX-License-Identifier: MIT
/* Turns a poll's statuses into the tallies, headcounts and long transactions of an activity. */
#include "pgstall/trace/sources/activity/states.h"

#include "base/util.h"

/* A connection that has been silent this long is not part of the load. */
#define IDLE_NS NS_PER_S

struct counting {
	const struct activity_reader *reader;
	struct activity *activity;
	uint64_t now_ns, wall_ns;
	uint32_t next_xid;
	bool commit_is_awaited;
};

static enum sleep_reason client_sleep(const struct counting *counting,
				      const struct backend *backend)
{
	return backend->ran_ns && counting->now_ns - backend->ran_ns < IDLE_NS ? ASLEEP_CLIENT
									       : ASLEEP_IDLE;
}

static enum sleep_reason sleep_reason_of(const struct counting *counting,
					 const struct backend *backend, enum wait_class class)
{
	switch (class) {
	case WAIT_CLASS_LWLOCK:
		return ASLEEP_LWLOCK;
	case WAIT_CLASS_LOCK:
		return ASLEEP_HEAVYWEIGHT;
	case WAIT_CLASS_IO:
		return ASLEEP_IO;
	case WAIT_CLASS_CLIENT:
		return client_sleep(counting, backend);
	case WAIT_CLASS_ACTIVITY:
		return ASLEEP_IDLE;
	case WAIT_CLASS_EXTENSION:
	case WAIT_CLASS_TIMEOUT:
		/* The main loop of a background worker. */
		return backend->status.in_transaction ? ASLEEP_OTHER : ASLEEP_IDLE;
	default:
		return ASLEEP_OTHER;
	}
}

static uint32_t xid_age(uint32_t next_xid, uint32_t xid)
{
	int32_t age = (int32_t)(next_xid - xid);

	return next_xid && xid && age > 0 ? age : 0;
}

static void transaction_note(const struct counting *counting, const struct backend *backend,
			     enum long_transaction_kind kind)
{
	struct long_transaction *oldest = &counting->activity->long_transactions[kind];
	const struct backend_status *status = &backend->status;
	uint64_t start_ns = status->transaction_start_ns ?: counting->wall_ns;
	uint64_t age_ns = counting->wall_ns - MIN(start_ns, counting->wall_ns);
	uint32_t xids = MAX(xid_age(counting->next_xid, status->xid),
			    xid_age(counting->next_xid, status->xmin));

	/* Without track_activities only the xids tell which is older. */
	if (oldest->pid && (age_ns < oldest->age_ns || (!age_ns && xids < oldest->xid_age)))
		return;
	*oldest = (struct long_transaction){
		.pid = (pid_t)backend->pid,
		.inner_pid = (pid_t)backend->inner_pid,
		.age_ns = age_ns,
		.xid = status->xid,
		.xmin = status->xmin,
		.xid_age = xids,
		.state = status->state,
	};
	memcpy(oldest->application, status->application, sizeof(oldest->application));
	memcpy(oldest->client, backend->slot.client, sizeof(oldest->client));
}

static void transaction_count(struct counting *counting, const struct backend *backend,
			      enum wait_class class, uint32_t weight)
{
	const struct backend_status *status = &backend->status;
	uint64_t *tallies = counting->activity->tallies;

	if (class == WAIT_CLASS_CLIENT) {
		tallies[TALLY_IDLE_IN_TRANSACTION] += weight;
	} else {
		tallies[TALLY_IN_STATEMENT] += weight;
		tallies[TALLY_FAST_PATH_FULL] += backend->fast_path_full ? weight : 0;
	}
	tallies[TALLY_SUBXACT_OVERFLOW] += status->subxact_overflow ? weight : 0;
	if (status->in_vacuum || status->leader)
		return;
	if (status->xid || status->xmin)
		transaction_note(counting, backend, OLDEST_TRANSACTION);
	if (status->xid)
		transaction_note(counting, backend, OLDEST_WRITER);
	if (status->subxact_overflow)
		transaction_note(counting, backend, OLDEST_OVERFLOWED);
}

static void backend_count(struct counting *counting, const struct backend *backend, uint32_t weight)
{
	enum wait_class class = activity_wait_class(counting->reader, backend->status.wait_event);
	struct activity *activity = counting->activity;
	enum sleep_reason reason;

	if (!backend->status.valid)
		return;
	if (backend->status.in_transaction)
		transaction_count(counting, backend, class, weight);
	if (backend_is_active(backend)) {
		activity->headcounts[HEADCOUNT_ACTIVE] += weight;
		activity->headcounts[HEADCOUNT_BLOCKED] += class == WAIT_CLASS_LOCK ? weight : 0;
		counting->commit_is_awaited |= backend->status.xid || class == WAIT_CLASS_LOCK;
	}
	/* An event stays set on a CPU and on a run queue, and the probes time their own waits. */
	if (!backend->asleep || backend->in_timed_wait)
		return;
	reason = sleep_reason_of(counting, backend, class);
	if (reason != ASLEEP_LWLOCK || !backend->has_run)
		activity->sleeps[reason] += weight;
}

/* A backend can wait for a file or a lock long before it has a status. */
static void newcomer_count(const struct counting *counting, const struct backend *backend)
{
	enum wait_class class = activity_wait_class(counting->reader, backend->sleep_event);

	counting->activity->headcounts[HEADCOUNT_BLOCKED] += class == WAIT_CLASS_LOCK;
	if (backend->asleep && !backend->in_timed_wait)
		counting->activity->sleeps[sleep_reason_of(counting, backend, class)]++;
}

bool states_count(const struct backends *backends, uint32_t next_xid, struct activity *activity)
{
	struct counting counting = { .reader = &backends->reader,
				     .activity = activity,
				     .now_ns = clock_ns(CLOCK_MONOTONIC),
				     .wall_ns = clock_ns(CLOCK_REALTIME),
				     .next_xid = next_xid };
	uint64_t *headcounts = activity->headcounts;

	memset(activity->headcounts, 0, sizeof(activity->headcounts));
	headcounts[HEADCOUNT_CONNECTIONS] = backends->living[PROCESS_CLIENT_BACKEND];
	headcounts[HEADCOUNT_ACTIVE] = backends->connecting;
	headcounts[HEADCOUNT_WAL_SENDERS] = backends->living[PROCESS_WAL_SENDER];
	headcounts[HEADCOUNT_IO_WORKERS] = backends->living[PROCESS_IO_WORKER];
	headcounts[HEADCOUNT_AUTOVACUUM_WORKERS] = backends->living[PROCESS_AUTOVACUUM];
	for (size_t i = 0; i < backends->count; i++) {
		const struct backend *backend = backends->all[i];

		activity->tallies[TALLY_BACKENDS] += !backend->auxiliary;
		if (!backend->has_slot && !backend->auxiliary)
			newcomer_count(&counting, backend);
		if (backend->auxiliary || !backend->has_slot || backend->in_sampled_group)
			continue;
		if (backend->resting)
			activity->sleeps[client_sleep(&counting, backend)]++;
		else
			backend_count(&counting, backend, 1);
	}
	for (size_t i = 0; i < backends->sample_count; i++)
		backend_count(&counting, backends->samples[i].backend, backends->samples[i].weight);
	return counting.commit_is_awaited;
}
