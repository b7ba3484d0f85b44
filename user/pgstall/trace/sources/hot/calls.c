// SPDX-License-Identifier: MIT
/* Names calls by their lock or table, and takes the probes' own time out of theirs. */
#include "pgstall/trace/sources/hot/calls.h"

#include "base/text.h"
#include "pgstall/server/symbols/lock_names.h"
#include "pgstall/trace/drain.h"

struct call_drain {
	struct trace *trace;
	struct snapshot *snapshot;
	uint64_t epoch;
	double scale, probe_ns;
};

static const struct hot_cost *cost_of(const struct call_drain *drain, const struct hot_key *key)
{
	return &drain->trace->calibration.hot[key->function % HOT_FUNCTIONS];
}

static bool take_calls(void *context, const void *raw_key, const void *value)
{
	struct call_drain *drain = context;
	const struct hot_key *key = raw_key;
	const struct hot_row *row = value;
	struct calls calls = { .count = (double)row->calls,
			       .blocked = (double)row->blocked,
			       .usage.ns = (double)row->cpu_ns };
	struct calls probe = { .usage = cost_of(drain, key)->inside };
	struct lock_key name;

	if (key->epoch != drain->epoch || drain->scale == 0)
		return key->epoch == drain->epoch;
	counts_from_readings(calls.usage.counters, row->counters);
	/* The probes' share of a multiplexed count is only what they added while it counted. */
	for (int i = 0; i < COUNTER_COUNT; i++)
		if (row->counters[i].enabled)
			probe.usage.counters[i].value *=
				calls.usage.counters[i].running / calls.usage.counters[i].enabled;
	calls_add(&calls, &probe, -calls.count);
	if (key->function == HOT_ACQUIRE) {
		name_lwlock(drain->trace->server, LOCK_LWLOCK, key->address, key->tranche,
			    (pid_t)row->pid, &name);
		name.folded = key->folded;
		name.page = page_of(&key->acquire.page);
		name.waiter = identities_name(&drain->trace->identities, &key->acquire.identity,
					      drain->snapshot);
		calls_add(&snapshot_lock(drain->snapshot, &name)->acquires, &calls, drain->scale);
	} else {
		text_clean(name.name, sizeof(name.name), key->name, sizeof(key->name));
		calls_add(&snapshot_table(drain->snapshot, name.name, key->shared)->lookups, &calls,
			  drain->scale);
	}
	return true;
}

static bool sum_probe_cost(void *context, const void *raw_key, const void *value)
{
	struct call_drain *drain = context;
	const struct hot_key *key = raw_key;
	const struct hot_row *row = value;

	if (key->epoch == drain->epoch)
		drain->probe_ns += (double)row->calls * cost_of(drain, key)->whole_ns;
	return false;
}

double calls_probe_cost(struct trace *trace, uint64_t epoch)
{
	struct call_drain drain = { .trace = trace, .epoch = epoch };

	map_drain(trace->probes.bpf->maps.hot_calls, sum_probe_cost, &drain);
	return drain.probe_ns;
}

void calls_collect(struct trace *trace, uint64_t epoch, double scale, struct snapshot *snapshot)
{
	struct call_drain drain = {
		.trace = trace, .snapshot = snapshot, .epoch = epoch, .scale = scale
	};

	map_drain(trace->probes.bpf->maps.hot_calls, take_calls, &drain);
	trace->probes.control->hot_rows[epoch] = 0;
}
