// SPDX-License-Identifier: MIT
/*
 * The spins for LWLocks of a server that has pg_oncpu. A spin that wins never sleeps, so the
 * scheduler hook cannot see it. pg_oncpu counts them in shared memory, and this reads the growth.
 */
#include "base/util.h"
#include "pgstall/server/hint_stats.h"
#include "pgstall/trace/source.h"

/* Each snapshot ends with a read. These others bound what a crash or an exit takes with it. */
#define READ_PERIOD_NS NS_PER_S

/* A spin is counted at its end, so it may have begun a little before the last read. */
#define SLACK_NS NS_PER_S

struct hint_reader {
	struct hint_spins before[HINT_STATS_ROWS], now[HINT_STATS_ROWS];
	uint64_t read_ns;
	uint64_t crash_restarts;
};

static bool hint_probe(struct trace *trace, void *state)
{
	struct hint_reader *reader = state;
	enum hint_stats_result result = hint_stats_read(trace->server, reader->before);

	if (result == HINT_STATS_FOREIGN)
		conditions_lack(&trace->conditions, "pg_oncpu's spins for LWLocks",
				"pg_oncpu is of another release than pgstall");
	trace->conditions.has_hint_spins = result == HINT_STATS_READ;
	return trace->conditions.has_hint_spins;
}

/* Loading the probes has taken a while, which is no part of the trace. */
static int hint_start(struct trace *trace, void *state, struct error *error)
{
	struct hint_reader *reader = state;

	if (hint_stats_read(trace->server, reader->now) == HINT_STATS_READ)
		memcpy(reader->before, reader->now, sizeof(reader->before));
	reader->read_ns = clock_ns(CLOCK_MONOTONIC);
	reader->crash_restarts = server_crash_restarts(trace->server);
	return 0;
}

/* False if a counter fell, or grew by more than `most`. */
static bool growth_find(const struct hint_spins *before, const struct hint_spins *now,
			uint64_t most, struct hint_spins *growth)
{
	for (const struct field *field = hint_spin_fields; field->name; field++) {
		uint64_t grown = field_whole(field, (const char *)now + field->offset) -
				 field_whole(field, (const char *)before + field->offset);

		if (grown > most)
			return false;
		memcpy((char *)growth + field->offset, &grown, sizeof(grown));
	}
	return true;
}

static void hint_read(struct trace *trace, struct hint_reader *reader, struct snapshot *snapshot)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	/* No process spins for longer than it has had, or more often than once a nanosecond. */
	uint64_t most = (now - reader->read_ns + SLACK_NS) * (trace->process_list.count + 1);

	server_refresh(trace->server);
	if (hint_stats_read(trace->server, reader->now) != HINT_STATS_READ)
		return;
	if (reader->crash_restarts != server_crash_restarts(trace->server))
		memset(reader->before, 0, sizeof(reader->before));
	for (size_t i = 0; i < HINT_STATS_ROWS; i++) {
		struct hint_spin_row *row;
		struct hint_spin_key key;
		struct hint_spins growth;

		if (!memcmp(&reader->before[i], &reader->now[i], sizeof(growth)))
			continue;
		if (!growth_find(&reader->before[i], &reader->now[i], most, &growth)) {
			snapshot->lost[LOST_IMPOSSIBLE_VALUES]++;
			continue;
		}
		hint_stats_key(trace->server, i, &key);
		row = row_get(&hint_spin_rows, snapshot, &key);
		fields_add(hint_spin_fields, &row->spins, &growth);
	}
	memcpy(reader->before, reader->now, sizeof(reader->before));
	reader->read_ns = now;
	reader->crash_restarts = server_crash_restarts(trace->server);
}

static void hint_sample(struct trace *trace, void *state, struct snapshot *snapshot)
{
	struct hint_reader *reader = state;

	if (clock_ns(CLOCK_MONOTONIC) - reader->read_ns >= READ_PERIOD_NS)
		hint_read(trace, reader, snapshot);
}

static void hint_finish(struct trace *trace, void *state, bool last, struct snapshot *snapshot)
{
	hint_read(trace, state, snapshot);
}

const struct source hint_source = {
	.name = "hint",
	.size = sizeof(struct hint_reader),
	.probe = hint_probe,
	.start = hint_start,
	.sample = hint_sample,
	.finish = hint_finish,
};
