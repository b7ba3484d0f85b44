// SPDX-License-Identifier: MIT
/*
 * Only a backend itself changes its status, so one that has not run need not be read. Of those that
 * have, a poll reads a bounded random sample, and scales what it finds.
 */
#include "pgstall/trace/sources/activity/backends.h"

#include "base/alloc.h"
#include "base/util.h"

#define CLIENT_READ PG_WAIT_EVENT(WAIT_CLASS_CLIENT, 0)

/* Counters are read a little after the age of their backend. */
#define USAGE_DELAY_NS NS_PER_S
#define MOST_WAL_BYTES_PER_NS 100

static uint64_t growth(uint64_t before, uint64_t after)
{
	return after > before ? after - before : 0;
}

bool backend_is_in_statement(const struct backend *backend)
{
	const struct backend_status *status = &backend->status;
	enum wait_class class = status->wait_event >> 24;

	if (!status->valid || backend->auxiliary || class == WAIT_CLASS_ACTIVITY)
		return false;
	/* A WAL sender calls itself active for as long as it streams. */
	if (class == WAIT_CLASS_CLIENT && backend->kind == PROCESS_WAL_SENDER)
		return false;
	if (status->state != SESSION_UNKNOWN)
		return status->state == SESSION_ACTIVE;
	return status->in_transaction && status->wait_event != CLIENT_READ;
}

bool backend_is_active(const struct backend *backend)
{
	/* The list and the status are from different moments, so only one of them may decide. */
	if (!backend->asleep)
		return backend->status.valid && !backend->auxiliary;
	if (backend->sleep_event == CLIENT_READ && backend->status.wait_event != CLIENT_READ)
		return false;
	return backend_is_in_statement(backend);
}

uint32_t backend_wait_event(const struct backend *backend)
{
	uint32_t event = backend->status.wait_event;

	return backend_is_in_statement(backend) && (backend->asleep || event != CLIENT_READ) ? event
											     : 0;
}

static void backend_update(struct backends *backends, struct backend *backend,
			   const struct process_entry *entry, uint64_t now)
{
	backend->has_run = entry->cpu_ns != backend->cpu_ns || !backend->alive_ns;
	if (backend->has_run && !backend->has_slot) {
		backend->has_slot = server_find_status(backends->reader.server, (pid_t)entry->pid,
						       &backend->slot);
		backend->kind = backend->slot.kind;
	}
	if (backend->has_run || !entry->asleep) {
		backend->ran_ns = now;
		backend->stale = backend->usage_is_due = true;
	}
	backends->cpu_ns[backend->kind] += growth(backend->cpu_ns, entry->cpu_ns);
	if (backend->kind == PROCESS_PARALLEL_WORKER)
		backends->parallel_runqueue_ns += growth(backend->runqueue_ns, entry->runqueue_ns);
	if (backend->kind == PROCESS_CHECKPOINTER)
		backends->checkpointer = (pid_t)entry->pid;
	backends->living[backend->kind]++;
	backend->alive_ns = entry->alive_ns;
	backend->cpu_ns = entry->cpu_ns;
	backend->runqueue_ns = entry->runqueue_ns;
	backend->auxiliary = entry->auxiliary;
	backend->asleep = entry->asleep;
	backend->sleep_event = entry->asleep ? entry->event : 0;
	backend->in_timed_wait = entry->wait_ns;
}

static void backend_end(struct backends *backends, struct backend *backend)
{
	backends->ended[backend->kind]++;
	free(backend);
}

/* Merges the process list into ours. Both are in the order of their pids. */
static void backends_follow(struct backends *backends, const struct process_list *list)
{
	struct backend **all = xcalloc(list->count + 1, sizeof(struct backend *));
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	size_t old = 0;

	memset(backends->cpu_ns, 0, sizeof(backends->cpu_ns));
	memset(backends->living, 0, sizeof(backends->living));
	memset(backends->ended, 0, sizeof(backends->ended));
	backends->parallel_runqueue_ns = 0;
	for (size_t i = 0; i < list->count; i++) {
		const struct process_entry *entry = &list->processes[i].now;

		for (; !all[i] && old < backends->count && backends->all[old]->pid <= entry->pid;
		     old++) {
			struct backend *known = backends->all[old];

			if (known->pid == entry->pid && known->alive_ns <= entry->alive_ns)
				all[i] = known;
			else
				backend_end(backends, known);
		}
		if (!all[i]) {
			all[i] = xcalloc(1, sizeof(*all[i]));
			/* The counters of one that began after we did are known to start from 0. */
			*all[i] = (struct backend){ .pid = entry->pid,
						    .inner_pid = entry->inner_pid,
						    .has_usage = backends->all };
		}
		backend_update(backends, all[i], entry, now);
	}
	while (old < backends->count)
		backend_end(backends, backends->all[old++]);
	free(backends->all);
	backends->all = all;
	backends->count = list->count;
}

/*
 * Cuts the candidates into at most `most` runs of nearly one length, and takes one of each run at
 * random. The weights then add up to the number of candidates exactly.
 */
static void samples_choose(struct backends *backends, struct backend **candidates, size_t count,
			   size_t most)
{
	size_t runs = MIN(count, most);

	for (size_t run = 0; run < runs; run++) {
		size_t first = run * count / runs, length = (run + 1) * count / runs - first;

		backends->samples[backends->sample_count++] = (struct backend_sample){
			.backend = candidates[first + (size_t)rand_r(&backends->seed) % length],
			.weight = length,
		};
	}
}

static void samples_read(struct backends *backends)
{
	const struct status_slot *slots[MOST_SAMPLES] = { 0 };
	struct backend_status statuses[MOST_SAMPLES];

	for (size_t i = 0; i < backends->sample_count; i++)
		slots[i] = &backends->samples[i].backend->slot;
	server_read_statuses(backends->reader.server, slots, statuses, backends->texts,
			     backends->sample_count);
	for (size_t i = 0; i < backends->sample_count; i++) {
		struct backend *backend = backends->samples[i].backend;
		const struct backend_status *status = &statuses[i];

		backends->samples[i].text = status->valid ? backends->texts[i] : "";
		backend->status = *status;
		backend->stale = false;
		backend->resting = status->valid && status->wait_event == CLIENT_READ &&
				   !status->in_transaction && status->state != SESSION_ACTIVE;
		backend->fast_path_full =
			status->in_transaction && status->wait_event != CLIENT_READ &&
			activity_fast_path_is_full(&backends->reader, status->fast_path_bits);
	}
}

void backends_poll(struct backends *backends, const struct process_list *list)
{
	struct backend **busy = xcalloc(2 * list->count + 1, sizeof(struct backend *));
	struct backend **resting = busy + list->count;
	size_t busy_count = 0, resting_count = 0;

	backends_follow(backends, list);
	backends->connecting = 0;
	for (size_t i = 0; i < backends->count; i++) {
		struct backend *backend = backends->all[i];

		backends->connecting += backend_is_connecting(backend);
		backend->in_sampled_group =
			backend->has_slot && !backend->auxiliary &&
			(backend->stale || (!backend->resting && backend_is_active(backend)));
		if (!backend->in_sampled_group)
			continue;
		if (backend->sleep_event == CLIENT_READ)
			resting[resting_count++] = backend;
		else
			busy[busy_count++] = backend;
	}
	/* Each group may use the samples that the other has no need of. */
	backends->sample_count = 0;
	samples_choose(backends, busy, busy_count,
		       MOST_SAMPLES - MIN(resting_count, RESTING_SAMPLES));
	samples_choose(backends, resting, resting_count, MOST_SAMPLES - backends->sample_count);
	samples_read(backends);
	free(busy);
}

void backends_open(struct backends *backends, const struct server *server,
		   const struct process_list *list)
{
	uint64_t unused[TALLY_COUNT] = { 0 };

	activity_reader_open(&backends->reader, server);
	backends->seed = clock_ns(CLOCK_MONOTONIC);
	backends_follow(backends, list);
	for (size_t i = 0; i < backends->count; i++) {
		struct backend *backend = backends->all[i];

		backend->ran_ns = 0;
		if (backend->has_slot)
			backends->samples[backends->sample_count++].backend = backend;
		if (backends->sample_count == MOST_SAMPLES || i + 1 == backends->count) {
			samples_read(backends);
			backends->sample_count = 0;
		}
	}
	backends_count_usage(backends, SIZE_MAX, unused);
}

void backends_close(struct backends *backends)
{
	for (size_t i = 0; i < backends->count; i++)
		free(backends->all[i]);
	free(backends->all);
}

/* A backend's counters come from its memory, so they are believed only if it had time for them. */
static bool usage_is_possible(const struct backend_usage *before, const struct backend_usage *now,
			      uint64_t ns)
{
	return growth(before->buffer_hits, now->buffer_hits) <= ns &&
	       growth(before->buffer_reads, now->buffer_reads) <= ns &&
	       growth(before->wal_records, now->wal_records) <= ns &&
	       growth(before->wal_full_pages, now->wal_full_pages) <= ns &&
	       growth(before->wal_bytes, now->wal_bytes) / MOST_WAL_BYTES_PER_NS <= ns;
}

/* False if what it read could not be true. */
static bool usage_count(const struct backends *backends, struct backend *backend, uint64_t *tallies)
{
	uint64_t ns = backend->alive_ns - backend->usage_ns + USAGE_DELAY_NS;
	const struct backend_usage *before = &backend->usage;
	struct backend_usage now;
	bool possible;

	backend->usage_is_due = false;
	if (!activity_read_usage(&backends->reader, (pid_t)backend->pid, &now))
		return true;
	possible = !backend->has_usage || usage_is_possible(before, &now, ns);
	if (backend->has_usage && possible) {
		tallies[TALLY_BUFFER_HITS] += growth(before->buffer_hits, now.buffer_hits);
		tallies[TALLY_BUFFER_READS] += growth(before->buffer_reads, now.buffer_reads);
		tallies[TALLY_WAL_RECORDS] += growth(before->wal_records, now.wal_records);
		tallies[TALLY_WAL_FULL_PAGES] += growth(before->wal_full_pages, now.wal_full_pages);
		tallies[TALLY_WAL_BYTES] += growth(before->wal_bytes, now.wal_bytes);
	}
	backend->usage = now;
	backend->usage_ns = backend->alive_ns;
	backend->has_usage = true;
	return possible;
}

uint64_t backends_count_usage(struct backends *backends, size_t most, uint64_t *tallies)
{
	uint64_t impossible = 0;

	for (size_t i = 0; i < backends->count && most; i++) {
		struct backend *backend = backends->all[backends->next_usage++ % backends->count];

		if (backend->usage_is_due && !backend->auxiliary) {
			impossible += !usage_count(backends, backend, tallies);
			most--;
		}
	}
	return impossible;
}

static int by_pid(const void *pid, const void *backend)
{
	uint32_t a = *(const uint32_t *)pid, b = (*(struct backend *const *)backend)->pid;

	return (a > b) - (a < b);
}

const struct backend *backend_leader(const struct backends *backends, struct backend *backend)
{
	struct backend **leader;

	for (size_t i = 0; backend->status.leader && !backend->leader_pid && i < backends->count;
	     i++)
		if (backends->all[i]->has_slot &&
		    backends->all[i]->slot.proc == backend->status.leader)
			backend->leader_pid = backends->all[i]->pid;
	if (!backend->leader_pid)
		return backend;
	leader = bsearch(&backend->leader_pid, backends->all, backends->count,
			 sizeof(struct backend *), by_pid);
	return leader ? *leader : backend;
}
