// SPDX-License-Identifier: MIT
/* Every sleep of the server's processes, by its wait event, as the scheduler hook timed it. */
#include <errno.h>
#include <sys/mman.h>

#include "base/util.h"
#include "pgstall/server/wait_events.h"
#include "pgstall/trace/source.h"

struct events {
	struct event_row *rows; /* mapped */
	size_t epoch_rows;
};

static size_t events_size(const struct events *events)
{
	return EPOCHS * events->epoch_rows * sizeof(*events->rows);
}

static bool events_probe(struct trace *trace, void *state)
{
	trace->conditions.has_wait_events =
		trace->probes.bpf->rodata->settings.sleeps.event_pointer;
	if (!trace->conditions.has_wait_events)
		conditions_lack(&trace->conditions, "wait events",
				"the backends' wait events cannot be read");
	return trace->conditions.has_wait_events;
}

static int events_start(struct trace *trace, void *state, struct error *error)
{
	struct events *events = state;
	void *rows;

	events->epoch_rows = event_rows_in_epoch(trace->counters.cpus);
	rows = mmap(NULL, events_size(events), PROT_READ | PROT_WRITE, MAP_SHARED,
		    bpf_map__fd(trace->probes.bpf->maps.events), 0);
	if (rows == MAP_FAILED)
		return error_bpf(error, "map the table of wait events", -errno);
	events->rows = rows;
	return 0;
}

static struct wait_event_row *event_row(struct trace *trace, struct snapshot *snapshot,
					uint32_t event)
{
	struct wait_event_name name;

	if (!event)
		return snapshot_wait_event(snapshot, WAIT_EVENT_NONE, WAIT_EVENT_NONE);
	server_wait_event(trace->server, event, &name);
	return snapshot_wait_event(snapshot, name.type, name.name);
}

static void events_collect(struct trace *trace, void *state, const struct epoch *epoch)
{
	const struct events *events = state;

	for (size_t index = 0; index < events->epoch_rows; index++) {
		struct event_row *row = &events->rows[index * EPOCHS + epoch->number];
		struct wait_event_row *sum;

		if (!row->key)
			continue;
		sum = event_row(trace, epoch->snapshot, (uint32_t)row->key);
		sum->ns += row->ns;
		sum->runqueue_ns += row->runqueue_ns;
		sum->background_ns += row->key & EVENT_OF_AUXILIARY ? row->ns : 0;
		sum->max_ns = MAX(sum->max_ns, row->max_ns);
		for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
			sum->buckets[i] += row->buckets[i];
			sum->waits += row->buckets[i];
		}
		memset(row, 0, sizeof(*row));
	}
}

/* The time of the open waits is in the rows already, up to the cut. */
static void events_finish(struct trace *trace, void *state, bool last, struct snapshot *snapshot)
{
	struct wait_event_row *row = NULL;
	uint32_t event = 0;

	for (size_t i = 0; i < trace->process_list.count; i++) {
		const struct process_entry *entry = &trace->process_list.processes[i].now;

		if (!entry->in_event)
			continue;
		/* Thousands of idle backends come one after another. */
		if (!row || entry->event != event)
			row = event_row(trace, snapshot, entry->event);
		event = entry->event;
		row->open++;
		row->max_ns = MAX(row->max_ns, entry->event_ns);
	}
}

static void events_stop(struct trace *trace, void *state)
{
	struct events *events = state;

	if (events->rows)
		munmap(events->rows, events_size(events));
}

const struct source events_source = {
	.name = "events",
	.size = sizeof(struct events),
	.probe = events_probe,
	.start = events_start,
	.collect = events_collect,
	.finish = events_finish,
	.stop = events_stop,
};
