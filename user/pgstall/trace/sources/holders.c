// SPDX-License-Identifier: MIT
/* Who held each lock while others waited for it, and whether that holder was on a CPU. */
#include "base/util.h"
#include "pgstall/server/state.h"
#include "pgstall/server/symbols/lock_names.h"
#include "pgstall/trace/charges.h"
#include "pgstall/trace/drain.h"
#include "pgstall/trace/waits.h"

/* The scheduler hook sees a holder leave its CPU. Those that have left already must be sought. */
static int holders_start(struct trace *trace, void *state, struct error *error)
{
	return process_list_adopt(&trace->process_list, error);
}

/*
 * A spinlock whose holder was not seen off a CPU had a running one, if we would have seen
 * that. We would not in a dynamic segment, which each process maps at an address of its own.
 */
static bool infers_running(const struct trace *trace, const struct wait_link *wait)
{
	return wait->key.kind == WAIT_S_LOCK &&
	       span_holds(trace->server->current->segment.span, wait->key.address, 1) &&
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

static bool take_hold(void *context, const void *raw_key, const void *value)
{
	const struct drain *drain = context;
	struct snapshot *snapshot = drain->epoch->snapshot;
	struct server *server = drain->trace->server;
	const struct hold_key *key = raw_key;
	const struct hold_row *row = value;
	struct lock_key name;

	if (key->epoch != drain->epoch->number)
		return false;
	if (key->lock.tranche == NO_TRANCHE)
		name_address(server, LOCK_SPINLOCK, key->lock.address, (pid_t)row->pid, &name);
	else
		name_lwlock(server, LOCK_LWLOCK, key->lock.address, key->lock.tranche,
			    (pid_t)row->pid, &name);
	name.page = page_of(&key->lock.page);
	name.waiter = identities_name(&drain->trace->identities, &key->identity, snapshot);
	snapshot_lock(snapshot, &name)->held_off_cpu_ns += row->ns;
	return true;
}

static void holders_collect(struct trace *trace, void *charges, const struct epoch *epoch)
{
	struct trace_control *control = trace->probes.control;
	struct drain drain = { trace, epoch };

	if (flag_take(&control->blamed[epoch->number]))
		map_drain(trace->probes.bpf->maps.blames, take_blame, &drain);
	if (flag_take(&control->held[epoch->number]))
		map_drain(trace->probes.bpf->maps.holds, take_hold, &drain);
	charges_collect(charges, trace, epoch);
}

/* A backend may be off its CPU in a critical section of a library that it has just loaded. */
static int holders_advance(struct trace *trace, void *state, struct error *error)
{
	if (!code_map_follow(&trace->code, &trace->process_list))
		return 0;
	return process_list_adopt(&trace->process_list, error);
}

static void holders_stop(struct trace *trace, void *charges)
{
	charges_free(charges);
}

const struct source holders_source = {
	.name = "holders",
	.needs_full_tracer = true,
	.size = sizeof(struct charges),
	.start = holders_start,
	.collect = holders_collect,
	.advance = holders_advance,
	.stop = holders_stop,
};
