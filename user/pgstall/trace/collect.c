// SPDX-License-Identifier: MIT
/* Drains the BPF maps. */
#include "pgstall/trace/collect.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/util.h"
#include "pgstall/trace/naming.h"

#define BATCH 256

/* The snapshot's row for a row of the waits map, for its holders to find. */
struct named_row {
	uint64_t id;
	struct lock_row *row;
	bool infers_running;
	UT_hash_handle hh;
};

struct drain {
	struct collector *collector;
	struct snapshot *snapshot;
	uint64_t epoch;
	double scale, probe_ns;
	struct named_row *named;
};

/* Returns whether the row is to be deleted. */
typedef bool row_visitor(struct drain *drain, const void *key, const void *value);

static void map_drain(const struct bpf_map *map, row_visitor *visit, struct drain *drain)
{
	size_t key_size = bpf_map__key_size(map), value_size = bpf_map__value_size(map);
	char *keys = xcalloc(BATCH, key_size), *values = xcalloc(BATCH, value_size);
	__u32 position = 0;
	int result = 0;

	/* The position is a bucket's number, which deleting behind it does not disturb. */
	while (!result) {
		__u32 count = BATCH, taken = 0;

		result = bpf_map_lookup_batch(bpf_map__fd(map), &position, &position, keys, values,
					      &count, NULL);
		if (result && result != -ENOENT)
			break;
		for (size_t i = 0; i < count; i++)
			if (visit(drain, keys + i * key_size, values + i * value_size))
				memmove(keys + taken++ * key_size, keys + i * key_size, key_size);
		if (taken)
			bpf_map_delete_batch(bpf_map__fd(map), keys, &taken, NULL);
	}
	free(keys);
	free(values);
}

static void counts_from_readings(struct count *counts, const struct counter_reading *readings)
{
	for (int i = 0; i < COUNTER_COUNT; i++)
		counts[i] = (struct count){ .value = (double)readings[i].value,
					    .enabled = (double)readings[i].enabled,
					    .running = (double)readings[i].running };
}

static bool take_wait(struct drain *drain, const void *raw_key, const void *value)
{
	const struct wait_key *key = raw_key;
	const struct wait_row *row = value;
	struct waits waits = {
		.count = row->waits,
		.wait_ns = row->wait_ns,
		.max_ns = row->max_ns,
		.runqueue_ns = row->runqueue_ns,
		.unexamined_ns = row->unexamined_ns,
		.spins = row->spins,
		.sleeps = row->sleeps,
		.impossible = row->impossible,
		.lower_bound = row->lower_bound,
		.under_floor = row->under_floor,
		.hot_overlap = row->hot_overlap,
		.cpu_ns = row->cpu_ns,
	};
	struct named_row *named;
	struct lock_key name;

	if (key->epoch != drain->epoch)
		return false;
	memcpy(waits.modes, row->modes, sizeof(waits.modes));
	counts_from_readings(waits.counters, row->counters);
	name_wait(drain->collector->probes, drain->collector->server,
		  drain->collector->identities->symbols, key, (pid_t)row->pid, &name);
	name.waiter =
		identities_name(drain->collector->identities, &key->identity, drain->snapshot);
	named = xcalloc(1, sizeof(*named));
	named->id = row->id;
	named->row = snapshot_lock(drain->snapshot, &name);
	named->infers_running =
		key->kind == WAIT_S_LOCK &&
		code_map_covers(drain->collector->code, key->address, name.file, key->caller);
	HASH_ADD(hh, drain->named, id, sizeof(named->id), named);
	lock_add_waits(named->row, &waits, (const uint64_t *)row->buckets);
	return true;
}

static struct named_row *named_find(const struct drain *drain, uint64_t id)
{
	struct named_row *named;

	HASH_FIND(hh, drain->named, &id, sizeof(id), named);
	return named;
}

static bool take_blame(struct drain *drain, const void *raw_key, const void *value)
{
	const struct blame_key *key = raw_key;
	const struct named_row *named = named_find(drain, key->row);
	const struct blamed_holder *blamed = &key->blamed;

	if (named && blamed->state < HOLDER_STATE_COUNT && (blamed->pid || named->infers_running))
		lock_add_holding(named->row,
				 (struct holder){ .wait_ns = *(const __u64 *)value,
						  .pid = (pid_t)blamed->pid,
						  .inner_pid = blamed->inner_pid,
						  .state = blamed->state,
						  .who = identities_name(
							  drain->collector->identities,
							  &blamed->identity, drain->snapshot) });
	return key->row % EPOCHS == drain->epoch;
}

static bool take_tag(struct drain *drain, const void *raw_key, const void *value)
{
	const struct tag_key *key = raw_key;
	const struct named_row *named = named_find(drain, key->row);
	struct tag_count entry = { .waits = *(const __u64 *)value };

	if (named) {
		server_describe_lock_tag(drain->collector->server, key->tag, &entry.tag);
		lock_add_tag(named->row, entry);
	}
	return key->row % EPOCHS == drain->epoch;
}

static bool take_fault(struct drain *drain, const void *raw_key, const void *value)
{
	const struct fault_key *key = raw_key;
	const struct fault_row *row = value;
	struct section_fault_row *sum;
	struct lock_key name;

	if (key->epoch != drain->epoch)
		return false;
	name_address(drain->collector->server, LOCK_SPINLOCK, key->address, (pid_t)row->pid, &name);
	sum = snapshot_fault(drain->snapshot, &name);
	sum->faults += row->faults;
	sum->time_ns += row->time_ns;
	return true;
}

static const struct hot_cost *cost_of(const struct drain *drain, const struct hot_key *key)
{
	return &drain->collector->calibration->hot[key->function % HOT_FUNCTIONS];
}

static bool take_calls(struct drain *drain, const void *raw_key, const void *value)
{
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
		name_lwlock(drain->collector->server, LOCK_LWLOCK, key->address, key->tranche,
			    (pid_t)row->pid, &name);
		name.folded = key->folded;
		name.page = page_of(&key->acquire.page);
		name.waiter = identities_name(drain->collector->identities, &key->acquire.identity,
					      drain->snapshot);
		calls_add(&snapshot_lock(drain->snapshot, &name)->acquires, &calls, drain->scale);
	} else {
		text_clean(name.name, sizeof(name.name), key->name, sizeof(key->name));
		calls_add(&snapshot_table(drain->snapshot, name.name, key->shared)->lookups, &calls,
			  drain->scale);
	}
	return true;
}

static bool sum_probe_cost(struct drain *drain, const void *raw_key, const void *value)
{
	const struct hot_key *key = raw_key;
	const struct hot_row *row = value;

	if (key->epoch == drain->epoch)
		drain->probe_ns += (double)row->calls * cost_of(drain, key)->whole_ns;
	return false;
}

double collect_probe_cost(struct collector *collector, uint64_t epoch)
{
	struct drain drain = { .collector = collector, .epoch = epoch };

	map_drain(collector->probes->bpf->maps.hot_calls, sum_probe_cost, &drain);
	return drain.probe_ns;
}

void collect_calls(struct collector *collector, uint64_t epoch, double scale,
		   struct snapshot *snapshot)
{
	struct drain drain = {
		.collector = collector, .snapshot = snapshot, .epoch = epoch, .scale = scale
	};

	map_drain(collector->probes->bpf->maps.hot_calls, take_calls, &drain);
	collector->probes->control->hot_rows[epoch] = 0;
}

static void collect_losses(struct collector *collector, struct snapshot *snapshot)
{
	for (int i = 0; i < LOST_COUNT; i++) {
		uint64_t total = __atomic_load_n(&collector->probes->bpf->bss->totals.lost[i],
						 __ATOMIC_RELAXED);

		snapshot->lost[i] += total - collector->lost[i];
		collector->lost[i] = total;
	}
}

uint64_t collect_epoch(struct collector *collector, struct snapshot *snapshot)
{
	struct trace_control *control = collector->probes->control;
	struct trace_bpf *bpf = collector->probes->bpf;
	struct drain drain = { .collector = collector,
			       .snapshot = snapshot,
			       .epoch = control->epoch };
	uint64_t ended;

	__atomic_store_n(&control->epoch, (drain.epoch + 1) % EPOCHS, __ATOMIC_SEQ_CST);
	ended = clock_ns(CLOCK_MONOTONIC);
	probes_synchronize(collector->probes);
	if (control->wait_rows[drain.epoch]) {
		map_drain(bpf->maps.waits, take_wait, &drain);
		map_drain(bpf->maps.blames, take_blame, &drain);
		control->wait_rows[drain.epoch] = 0;
	}
	if (__atomic_exchange_n(&bpf->bss->totals.tagged[drain.epoch], 0, __ATOMIC_RELAXED))
		map_drain(bpf->maps.tags, take_tag, &drain);
	if (__atomic_exchange_n(&bpf->bss->totals.faulted[drain.epoch], 0, __ATOMIC_RELAXED))
		map_drain(bpf->maps.faults, take_fault, &drain);
	if (control->hot_rows[drain.epoch])
		collect_calls(collector, drain.epoch, 1, snapshot);
	collect_losses(collector, snapshot);
	rows_free(drain.named, free);
	return ended;
}

void collect_open_wait(struct collector *collector, const struct process_entry *entry,
		       struct open_wait *wait)
{
	*wait = (struct open_wait){ .wait_ns = entry->wait_ns,
				    .pid = (pid_t)entry->pid,
				    .inner_pid = (pid_t)entry->inner_pid,
				    .lower_bound = entry->lower_bound };
	name_wait(collector->probes, collector->server, collector->identities->symbols,
		  &entry->wait, wait->pid, &wait->key);
}

void collect_open_waits(struct collector *collector, const struct process_list *process_list,
			struct snapshot *snapshot)
{
	for (size_t i = 0; i < process_list->count; i++) {
		const struct process_entry *entry = &process_list->processes[i].now;
		struct open_wait wait;

		if (!entry->wait_ns)
			continue;
		collect_open_wait(collector, entry, &wait);
		wait.key.waiter =
			identities_name(collector->identities, &entry->wait.identity, snapshot);
		snapshot_add_open_wait(snapshot, &wait);
	}
}
