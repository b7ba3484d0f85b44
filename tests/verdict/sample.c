// SPDX-License-Identifier: MIT
/* Traces a server, and for each line of input polls once and prints the raw activity as JSON. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "pgstall/trace/tracer.h"

#define SHOW(array, index) printf("\"%s\":%" PRIu64 ",", #index, activity->array[index])

static void show(const struct activity *activity)
{
	putchar('{');
	SHOW(sleeps, ASLEEP_LWLOCK);
	SHOW(sleeps, ASLEEP_HEAVYWEIGHT);
	SHOW(sleeps, ASLEEP_IO);
	SHOW(sleeps, ASLEEP_CLIENT);
	SHOW(sleeps, ASLEEP_IDLE);
	SHOW(sleeps, ASLEEP_OTHER);
	SHOW(tallies, TALLY_BACKENDS);
	SHOW(tallies, TALLY_IDLE_IN_TRANSACTION);
	SHOW(tallies, TALLY_IN_STATEMENT);
	SHOW(tallies, TALLY_FAST_PATH_FULL);
	SHOW(tallies, TALLY_SUBXACT_OVERFLOW);
	SHOW(tallies, TALLY_BUFFER_HITS);
	SHOW(tallies, TALLY_BUFFER_READS);
	SHOW(tallies, TALLY_WAL_RECORDS);
	SHOW(tallies, TALLY_WAL_FULL_PAGES);
	SHOW(tallies, TALLY_WAL_BYTES);
	SHOW(tallies, TALLY_STATEMENT_EVICTIONS);
	SHOW(tallies, TALLY_CHECKPOINT_WRITE_NS);
	SHOW(gauges, GAUGE_CPUS);
	SHOW(gauges, GAUGE_MAX_CONNECTIONS);
	SHOW(gauges, GAUGE_MAX_LOCKS);
	SHOW(gauges, GAUGE_FAST_PATH_SLOTS);
	SHOW(gauges, GAUGE_SHARED_BUFFER_BYTES);
	SHOW(gauges, GAUGE_HUGE_PAGES);
	SHOW(gauges, GAUGE_WAL_COMPRESSION);
	SHOW(gauges, GAUGE_STATEMENTS);
	SHOW(gauges, GAUGE_CHECKPOINT_NS);
	printf("\"cpu_ns\":%" PRIu64 "}\n", activity->cpu_ns);
	fflush(stdout);
}

static int fail(const struct error *error)
{
	fprintf(stderr, "sample: %s\n", error->text);
	return 1;
}

int main(int argc, char **argv)
{
	const struct tracer_options options = { .hot = HOT_OFF };
	struct snapshot snapshot;
	struct cluster cluster;
	struct tracer *tracer;
	struct error error;

	if (argc != 2)
		return 2;
	if (cluster_find((pid_t)strtol(argv[1], NULL, 10), NULL, &cluster, &error))
		return fail(&error);
	tracer = tracer_open(&cluster, &options, &error);
	if (!tracer)
		return fail(&error);
	while (getchar() == '\n') {
		if (tracer_snapshot(tracer, false, &snapshot, &error))
			return fail(&error);
		show(&snapshot.activity);
		snapshot_clear(&snapshot);
	}
	tracer_close(tracer);
	cluster_close(&cluster);
	return 0;
}
