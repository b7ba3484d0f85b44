// SPDX-License-Identifier: MIT
/* Names calls by their lock or table, and takes the probes' own time out of theirs. */
#include "pgstall/trace/sources/hot/calls.h"

#include "base/alloc.h"
#include "base/text.h"
#include "pgstall/server/symbols/lock_names.h"
#include "pgstall/trace/drain.h"

struct call_drain {
	struct trace *trace;
	struct snapshot *snapshot;
	uint64_t epoch;
	struct window_calls window;
};

static const struct hot_cost *cost_of(const struct trace *trace, const struct hot_key *key)
{
	return &trace->calibration.hot[key->function % HOT_FUNCTIONS];
}

static struct calls calls_of(const struct trace *trace, const struct hot_key *key,
			     const struct hot_row *row)
{
	struct calls calls = { .count = (double)row->calls,
			       .blocked = (double)row->blocked,
			       .usage.ns = (double)row->cpu_ns };
	struct calls probe = { .usage = cost_of(trace, key)->inside };

	counts_from_readings(calls.usage.counters, row->counters);
	/* The probes' share of a multiplexed count is only what they added while it counted. */
	for (int i = 0; i < COUNTER_COUNT; i++)
		if (row->counters[i].enabled)
			probe.usage.counters[i].value *=
				calls.usage.counters[i].running / calls.usage.counters[i].enabled;
	calls_add(&calls, &probe, -calls.count);
	return calls;
}

static void row_take(struct trace *trace, const struct hot_key *key, const struct hot_row *row,
		     double scale, struct snapshot *snapshot)
{
	struct calls calls = calls_of(trace, key, row);
	struct lock_key name;

	if (key->function == HOT_ACQUIRE) {
		name_lwlock(trace->server, LOCK_LWLOCK, key->address, key->tranche, (pid_t)row->pid,
			    &name);
		name.folded = key->folded;
		name.page = page_of(&key->acquire.page);
		name.waiter = identities_name(&trace->identities, &key->acquire.identity, snapshot);
		calls_add(&snapshot_lock(snapshot, &name)->acquires, &calls, scale);
	} else {
		text_clean(name.name, sizeof(name.name), key->name, sizeof(key->name));
		calls_add(&snapshot_table(snapshot, name.name, key->shared)->lookups, &calls,
			  scale);
	}
}

static bool take_exact(void *context, const void *raw_key, const void *row)
{
	struct call_drain *drain = context;
	const struct hot_key *key = raw_key;

	if (key->epoch == drain->epoch)
		row_take(drain->trace, key, row, 1, drain->snapshot);
	return key->epoch == drain->epoch;
}

void calls_collect(struct trace *trace, uint64_t epoch, struct snapshot *snapshot)
{
	struct call_drain drain = { .trace = trace, .snapshot = snapshot, .epoch = epoch };

	map_drain(trace->probes.bpf->maps.hot_calls, take_exact, &drain);
	trace->probes.control->hot_rows[epoch] = 0;
}

static bool take_windowed(void *context, const void *raw_key, const void *value)
{
	struct call_drain *drain = context;
	struct window_calls *window = &drain->window;
	const struct hot_key *key = raw_key;
	const struct hot_row *row = value;

	if (key->epoch - EPOCHS >= WINDOW_BACKENDS)
		return true;
	*ARRAY_APPEND(window->rows, window->count) = (struct window_row){ *key, *row };
	window->probe_ns[key->epoch - EPOCHS] +=
		(double)row->calls * cost_of(drain->trace, key)->whole_ns;
	return true;
}

struct window_calls window_calls_take(struct trace *trace)
{
	struct call_drain drain = { .trace = trace };

	map_drain(trace->probes.bpf->maps.hot_calls, take_windowed, &drain);
	for (int i = 0; i < WINDOW_BACKENDS; i++)
		trace->probes.control->hot_rows[EPOCHS + i] = 0;
	return drain.window;
}

void window_calls_add(struct window_calls *calls, const double scales[WINDOW_BACKENDS],
		      struct trace *trace, struct snapshot *snapshot)
{
	for (struct window_row *each = calls->rows; each < calls->rows + calls->count; each++)
		if (scales[each->key.epoch - EPOCHS] > 0)
			row_take(trace, &each->key, &each->row, scales[each->key.epoch - EPOCHS],
				 snapshot);
	free(calls->rows);
	*calls = (struct window_calls){ 0 };
}
