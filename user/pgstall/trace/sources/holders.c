// SPDX-License-Identifier: MIT
/* Who held each lock while others waited for it, and whether that holder was on a CPU. */
#include "base/util.h"
#include "pgstall/trace/drain.h"
#include "pgstall/trace/waits.h"

/* The scheduler hook sees a holder leave its CPU. Those that have left already must be sought. */
static int holders_start(struct trace *trace, void *state, struct error *error)
{
	if (process_list_read(&trace->process_list, &trace->probes, error))
		return -1;
	return process_list_adopt(&trace->process_list, error);
}

/* A spinlock whose holder was not seen off a CPU had a running one, if we would have seen that. */
static bool infers_running(const struct trace *trace, const struct wait_link *wait)
{
	return wait->key.kind == WAIT_S_LOCK &&
	       code_map_covers(&trace->code, wait->key.address, wait->row->key.file,
			       wait->key.caller);
}

static bool take_blame(void *context, const void *raw_key, const void *value)
{
	const struct drain *drain = context;
	const struct blame_key *key = raw_key;
	const struct wait_link *wait = waits_find(drain->epoch, key->row);
	const struct blamed_holder *blamed = &key->blamed;

	if (wait && blamed->state < HOLDER_STATE_COUNT &&
	    (blamed->pid || infers_running(drain->trace, wait))) {
		struct holder holder = { .wait_ns = *(const __u64 *)value,
					 .pid = (pid_t)blamed->pid,
					 .inner_pid = blamed->inner_pid,
					 .state = blamed->state };

		holder.who = identities_name(&drain->trace->identities, &blamed->identity,
					     drain->epoch->snapshot);
		lock_add_holding(wait->row, holder);
	}
	return key->row % EPOCHS == drain->epoch->number;
}

static void holders_collect(struct trace *trace, void *state, const struct epoch *epoch)
{
	if (epoch->waits)
		map_drain(trace->probes.bpf->maps.blames, take_blame,
			  &(struct drain){ trace, epoch });
}

static void holders_pause(struct trace *trace, void *state)
{
	__atomic_store_n(&trace->probes.control->detail_since, NO_DETAIL, __ATOMIC_SEQ_CST);
	__atomic_store_n(&trace->probes.control->holders_ignored, true, __ATOMIC_SEQ_CST);
}

/* No wait is examined until those who left their CPUs with a lock meanwhile have been found. */
static int holders_resume(struct trace *trace, void *state, struct error *error)
{
	__atomic_store_n(&trace->probes.control->holders_ignored, false, __ATOMIC_SEQ_CST);
	if (process_list_adopt(&trace->process_list, error))
		return -1;
	__atomic_store_n(&trace->probes.control->detail_since, clock_ns(CLOCK_MONOTONIC),
			 __ATOMIC_SEQ_CST);
	return 0;
}

/* A backend may be off its CPU in a critical section of a library that it has just loaded. */
static int holders_advance(struct trace *trace, void *state, struct error *error)
{
	if (!code_map_follow(&trace->code, &trace->process_list))
		return 0;
	return process_list_adopt(&trace->process_list, error);
}

const struct source holders_source = {
	.name = "holders",
	.dropped_at = GUARD_NO_DETAIL,
	.start = holders_start,
	.collect = holders_collect,
	.pause = holders_pause,
	.resume = holders_resume,
	.advance = holders_advance,
};
