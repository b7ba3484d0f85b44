// SPDX-License-Identifier: MIT
/* Runs pgbench once for each run of a sweep, under one tracer. */
#include "pgstall/cmd/sweep_run.h"

#include <poll.h>
#include <unistd.h>

#include "base/units.h"
#include "base/util.h"
#include "pgstall/cmd/pgbench.h"
#include "pgstall/cmd/session.h"

/* No transaction takes less, so a server that spent less was not the one under load. */
#define LEAST_CPU_NS 1000

enum outcome {
	RUN_FAILED = -1,
	RUN_DONE,
	RUN_INTERRUPTED,
};

struct runner {
	struct sweep *sweep;
	const struct sweep_plan *plan;
	const struct cluster *cluster;
	struct tracer *tracer;
	int signal_fd;
};

/* Polls the tracer until pgbench has exited. */
static enum outcome run_await(struct runner *runner, const struct pgbench *run, struct error *error)
{
	struct pollfd fds[] = { { runner->signal_fd, POLLIN, 0 }, { run->pidfd, POLLIN, 0 } };

	for (;;) {
		uint64_t due = tracer_due_ns(runner->tracer), now = clock_ns(CLOCK_MONOTONIC);

		if (poll(fds, ARRAY_SIZE(fds), (int)((due - MIN(due, now)) / NS_PER_MS)) > 0)
			return fds[0].revents ? RUN_INTERRUPTED : RUN_DONE;
		if (tracer_poll(runner->tracer, error))
			return RUN_FAILED;
	}
}

static enum outcome run_once(struct runner *runner, struct point *point, struct error *error)
{
	struct snapshot snapshot;
	struct pgbench run;
	struct throughput throughput;
	enum outcome outcome;

	if (tracer_snapshot(runner->tracer, false, &snapshot, error))
		return RUN_FAILED;
	snapshot_clear(&snapshot);
	if (pgbench_start(&run, runner->sweep->workload, runner->plan->user, point->clients,
			  (long)howmany(runner->plan->duration_ns, NS_PER_S), error))
		return RUN_FAILED;
	outcome = run_await(runner, &run, error);
	if (outcome != RUN_DONE) {
		pgbench_kill(&run);
		return outcome;
	}
	if (pgbench_finish(&run, &throughput, error) ||
	    tracer_snapshot(runner->tracer, false, &snapshot, error))
		return RUN_FAILED;
	if ((double)snapshot.activity.cpu_ns < LEAST_CPU_NS * throughput.transactions) {
		outcome = error_set(
			error, "pgbench ran against another server than pid %d; give it -h and -p",
			runner->cluster->pid);
	} else {
		uint64_t *connections = &snapshot.activity.tallies[TALLY_CONNECTIONS];

		/* That every client connects as a run starts is no storm of connections. */
		*connections -= MIN(*connections, (uint64_t)point->clients);
		sweep_add_run(runner->sweep, point, &snapshot, &throughput);
		say("run %zu of %ld with %d clients: %s tps", point->run_count, runner->plan->runs,
		    point->clients, format_count(throughput.tps).text);
	}
	snapshot_clear(&snapshot);
	return outcome;
}

/* Round by round, so that a drift in the machine or the data touches every count alike. */
int sweep_run(struct sweep *sweep, const struct sweep_plan *plan, struct cluster *cluster,
	      struct error *error)
{
	struct runner runner = { sweep, plan, cluster, .signal_fd = stop_signals_watch(error) };
	enum outcome outcome = RUN_DONE;

	if (runner.signal_fd < 0)
		return -1;
	runner.tracer = tracer_open(cluster, &(struct tracer_options){ .hot = HOT_OFF }, error);
	if (runner.tracer) {
		say_tracing(cluster);
		for (size_t i = 0; i < plan->runs * sweep->point_count && outcome == RUN_DONE; i++)
			outcome = run_once(&runner, &sweep->points[i % sweep->point_count], error);
		tracer_close(runner.tracer);
	}
	close(runner.signal_fd);
	return runner.tracer && outcome != RUN_FAILED ? 0 : -1;
}
