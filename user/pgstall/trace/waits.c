// SPDX-License-Identifier: MIT
/* Moves waits from the probes into a snapshot, and has the sources name their locks. */
#include "pgstall/trace/waits.h"

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/trace/drain.h"

/* PostgreSQL gives up after 1,000 sleeps, which takes a minute or two. */
#define STUCK_NS (10 * NS_PER_S)
#define STUCK_SLEEPS 500

/* Unlike a source, this file adds to the epoch. */
struct wait_drain {
	struct trace *trace;
	struct epoch *epoch;
};

static void wait_name(struct trace *trace, const struct wait_key *wait, pid_t pid,
		      struct lock_key *key)
{
	for (size_t i = 0; i < source_count; i++)
		if (sources[i]->name_wait && sources[i]->name_wait(trace, wait, pid, key))
			return;
	lock_key_init_others(key, LOCK_SPINLOCK);
}

static bool take_wait(void *context, const void *raw_key, const void *value)
{
	const struct wait_drain *drain = context;
	struct snapshot *snapshot = drain->epoch->snapshot;
	const struct wait_key *key = raw_key;
	const struct wait_row *row = value;
	struct waits waits = {
		.wait_ns = row->wait_ns,
		.max_ns = row->max_ns,
		.runqueue_ns = row->runqueue_ns,
		.backoff_ns = row->backoff_ns,
		.spins = row->spins,
		.sleeps = row->sleeps,
		.impossible = row->impossible,
		.lower_bound = row->lower_bound,
		.under_floor = row->under_floor,
		.hot_overlap = row->hot_overlap,
		.cpu_ns = row->cpu_ns,
	};
	uint64_t buckets[HISTOGRAM_BUCKETS];
	struct wait_link *link;
	struct lock_key name;

	if (key->epoch != drain->epoch->number)
		return false;
	for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
		waits.count += buckets[i] = row->buckets[i];
	if (key->kind >= WAIT_LWLOCK)
		waits.sleeps = waits.count;
	memcpy(waits.modes, row->modes, sizeof(waits.modes));
	counts_from_readings(waits.counters, row->counters);
	wait_name(drain->trace, key, (pid_t)row->pid, &name);
	name.waiter = identities_name(&drain->trace->identities, &key->identity, snapshot);
	link = xcalloc(1, sizeof(*link));
	/* A row that no other map refers to has no id, so it gets one that no row has. */
	*link = (struct wait_link){ .id = row->id ?: (uintptr_t)link | 1ULL << 63,
				    .key = *key,
				    .held_ns = row->wait_ns - row->runqueue_ns,
				    .row = snapshot_lock(snapshot, &name) };
	HASH_ADD(hh, drain->epoch->waits, id, sizeof(link->id), link);
	lock_add_waits(link->row, &waits, buckets);
	return true;
}

void waits_collect(struct trace *trace, struct epoch *epoch)
{
	if (flag_take(&trace->probes.control->waited[epoch->number]))
		map_drain(trace->probes.bpf->maps.waits, take_wait,
			  &(struct wait_drain){ trace, epoch });
	trace->probes.control->wait_rows[epoch->number] = 0;
}

const struct wait_link *waits_find(const struct epoch *epoch, uint64_t id)
{
	struct wait_link *link;

	HASH_FIND(hh, epoch->waits, &id, sizeof(id), link);
	return link;
}

void waits_release(struct epoch *epoch)
{
	rows_free(epoch->waits, free);
}

static void open_wait_read(struct trace *trace, const struct process_entry *entry,
			   struct open_wait *wait)
{
	*wait = (struct open_wait){ .wait_ns = entry->wait_ns,
				    .pid = (pid_t)entry->pid,
				    .inner_pid = (pid_t)entry->inner_pid,
				    .lower_bound = entry->lower_bound };
	wait_name(trace, &entry->wait, wait->pid, &wait->key);
}

void waits_add_open(struct trace *trace, struct snapshot *snapshot)
{
	for (size_t i = 0; i < trace->process_list.count; i++) {
		const struct process_entry *entry = &trace->process_list.processes[i].now;
		struct open_wait wait;

		if (!entry->wait_ns)
			continue;
		open_wait_read(trace, entry, &wait);
		wait.key.waiter =
			identities_name(&trace->identities, &entry->wait.identity, snapshot);
		snapshot_add_open_wait(snapshot, &wait);
	}
}

bool waits_find_stuck(struct trace *trace, struct open_wait *wait)
{
	const struct process_entry *worst = NULL;

	for (size_t i = 0; i < trace->process_list.count; i++) {
		const struct process_entry *entry = &trace->process_list.processes[i].now;

		if (entry->wait_ns && entry->wait.kind <= WAIT_SPIN_LOOP &&
		    (entry->wait_ns >= STUCK_NS ||
		     (entry->sleeps >= STUCK_SLEEPS && entry->wait_ns >= NS_PER_S)) &&
		    (!worst || entry->wait_ns > worst->wait_ns))
			worst = entry;
	}
	if (!worst)
		return false;
	open_wait_read(trace, worst, wait);
	return true;
}
