// SPDX-License-Identifier: MIT
/* Splits the backends' time into parts that add up, and names the bottleneck. */
#include "pgstall/report/verdict/time.h"

#include <math.h>

#include "base/util.h"
#include "pgstall/report/verdict/family.h"
#include "pgstall/report/verdict/prose.h"

/* docs/verdict.md explains each. "Backends" are averages over the snapshot. */
#define IDLE_BACKENDS 0.05
#define QUEUE_BACKENDS 0.5
#define LOCKS_SHARE 0.25
#define CLIENT_RATIO 2
#define SATURATED_CPUS 0.75
#define STARVED_BACKENDS 4
#define STARVED_RATIO 4

const char *const time_part_names[PART_COUNT] = {
	[PART_CPU] = "cpu",	[PART_RUNQUEUE] = "runqueue",
	[PART_LOCKS] = "locks", [PART_HEAVYWEIGHT] = "heavyweight_locks",
	[PART_IO] = "io",	[PART_CLIENT] = "client",
	[PART_IDLE] = "idle",	[PART_OTHER] = "other",
};

const char *const bottleneck_names[BOTTLENECK_COUNT] = {
	[BOTTLENECK_UNKNOWN] = "unknown",
	[BOTTLENECK_NONE] = "none",
	[BOTTLENECK_LOCKS] = "locks",
	[BOTTLENECK_CPU] = "cpu",
	[BOTTLENECK_HEAVYWEIGHT] = "heavyweight_locks",
	[BOTTLENECK_IO] = "io",
	[BOTTLENECK_CLIENT] = "client",
	[BOTTLENECK_OTHER] = "other",
};

static const enum time_part part_of_sleep[ASLEEP_COUNT] = {
	[ASLEEP_LWLOCK] = PART_LOCKS, [ASLEEP_HEAVYWEIGHT] = PART_HEAVYWEIGHT,
	[ASLEEP_IO] = PART_IO,	      [ASLEEP_CLIENT] = PART_CLIENT,
	[ASLEEP_IDLE] = PART_IDLE,    [ASLEEP_OTHER] = PART_OTHER,
};

/* Takes up to `wanted` from a pool, and returns how much that was. */
static double take(double *pool, double wanted)
{
	double taken = fmin(*pool, fmax(wanted, 0));

	*pool -= taken;
	return taken;
}

/*
 * The scheduler divides a backend's time into running, runnable and asleep, and a lock wait has
 * some of each. This moves spinning from the CPU's part to the locks' part. A waiter that has been
 * woken waits for a CPU, not for the lock, so that time stays with the run queue. Returns the time
 * asleep that no lock accounts for.
 */
static double split_exact(const struct snapshot *snapshot, double *part_ns)
{
	double asleep = (double)snapshot->backend_ns, spinning = 0, off_cpu = 0;
	const struct lock_row *row;

	part_ns[PART_CPU] = take(&asleep, (double)snapshot->activity.cpu_ns);
	part_ns[PART_RUNQUEUE] = take(&asleep, (double)snapshot->activity.runqueue_ns);
	for_each_row(row, snapshot->locks) {
		const struct waits *waits = &row->waits;
		double within = lock_share_within(snapshot, row);

		spinning += within * (double)waits->cpu_ns;
		off_cpu += within * fmax((double)waits->wait_ns - (double)waits->cpu_ns -
						 (double)waits->runqueue_ns,
					 0);
	}
	for (size_t i = 0; i < snapshot->open_wait_count; i++)
		off_cpu += (double)MIN(snapshot->open_waits[i].wait_ns, snapshot->length_ns);

	part_ns[PART_LOCKS] = take(&asleep, off_cpu);
	part_ns[PART_LOCKS] += take(&part_ns[PART_RUNQUEUE], off_cpu - part_ns[PART_LOCKS]);
	part_ns[PART_LOCKS] += take(&part_ns[PART_CPU], spinning);
	return asleep;
}

/*
 * Divides the time asleep by what polls found sleepers waiting for. False if there are no samples.
 */
static bool split_sleep(const struct activity *activity, double asleep, double *part_ns)
{
	double samples = 0;

	for (int i = 0; i < ASLEEP_COUNT; i++)
		samples += (double)activity->sleeps[i];
	for (int i = PART_HEAVYWEIGHT; i < PART_COUNT; i++)
		part_ns[i] = samples > 0 ? 0 : NAN;
	for (int i = 0; i < ASLEEP_COUNT && samples > 0; i++)
		part_ns[part_of_sleep[i]] += asleep * (double)activity->sleeps[i] / samples;
	return samples > 0;
}

static bool cpus_are_saturated(const struct snapshot *snapshot)
{
	double cpus = gauge_of(snapshot, GAUGE_CPUS);

	return cpus > 0 &&
	       backends_in(snapshot, (double)snapshot->activity.cpu_ns) >= SATURATED_CPUS * cpus;
}

/*
 * Backends queue for a CPU under a quota or beside other programs, but also behind a pooler that
 * sends them work in bursts.
 */
static bool runqueue_is_long(const struct snapshot *snapshot, const double *part_ns)
{
	return backends_in(snapshot, part_ns[PART_RUNQUEUE]) >= STARVED_BACKENDS &&
	       part_ns[PART_RUNQUEUE] >= STARVED_RATIO * part_ns[PART_CPU];
}

static enum bottleneck bottleneck_of(const struct snapshot *snapshot, const struct verdict *verdict,
				     double unsplit_ns)
{
	static const enum bottleneck of_part[PART_COUNT] = {
		[PART_LOCKS] = BOTTLENECK_LOCKS,
		[PART_HEAVYWEIGHT] = BOTTLENECK_HEAVYWEIGHT,
		[PART_IO] = BOTTLENECK_IO,
		[PART_OTHER] = BOTTLENECK_OTHER,
	};
	const double *part_ns = verdict->part_ns;
	double runnable = part_ns[PART_CPU] + part_ns[PART_RUNQUEUE];
	enum time_part longest = PART_LOCKS;
	bool queues;

	if (backends_in(snapshot, verdict->working_ns) < IDLE_BACKENDS)
		return BOTTLENECK_NONE;
	if (unsplit_ns > fmax(runnable, part_ns[PART_LOCKS]))
		return BOTTLENECK_UNKNOWN;
	for (enum time_part part = PART_HEAVYWEIGHT; part < PART_COUNT; part++)
		if (of_part[part] && part_ns[part] > part_ns[longest])
			longest = part;

	/* A large pool is mostly waiting for its clients even while the server is in trouble. */
	queues = backends_in(snapshot, part_ns[longest]) >= QUEUE_BACKENDS &&
		 part_ns[longest] >= LOCKS_SHARE * verdict->working_ns;
	if (part_ns[PART_CLIENT] >= CLIENT_RATIO * verdict->working_ns && !queues &&
	    !cpus_are_saturated(snapshot))
		return BOTTLENECK_CLIENT;
	if (part_ns[longest] > runnable || (queues && longest == PART_LOCKS))
		return of_part[longest];
	return BOTTLENECK_CPU;
}

static void explain_cpu(const struct snapshot *snapshot, struct verdict *verdict)
{
	const double *part_ns = verdict->part_ns;

	prose_add(&verdict->summary,
		  "On average %.1f backends were on a CPU and %.1f were waiting for one.",
		  backends_in(snapshot, (double)snapshot->activity.cpu_ns),
		  backends_in(snapshot, part_ns[PART_RUNQUEUE]));
	if (gauge_of(snapshot, GAUGE_CPUS) > 0)
		prose_add(&verdict->summary, "The server may use %.0f.",
			  gauge_of(snapshot, GAUGE_CPUS));
	if (part_ns[PART_RUNQUEUE] > part_ns[PART_CPU])
		prose_add(
			&verdict->next_step,
			"Let fewer connections work at once, with a pool of about twice as many as there "
			"are CPUs. Check for a CPU quota, and for other programs on the same CPUs.");
	else
		prose_add(&verdict->next_step,
			  "Find the queries that use the CPU with pg_stat_statements or perf.");
}

static void explain_client(const struct snapshot *snapshot, struct verdict *verdict)
{
	prose_add(&verdict->summary,
		  "Backends mostly wait for their clients: on average %.1f did, and %.1f had work.",
		  backends_in(snapshot, verdict->part_ns[PART_CLIENT]),
		  backends_in(snapshot, verdict->working_ns));
	prose_add(
		&verdict->next_step,
		"If the application is slow, look between it and the server: the network, the "
		"application itself, or a pooler that has used up its one CPU, as PgBouncer can.");
	if (runqueue_is_long(snapshot, verdict->part_ns))
		prose_add(&verdict->next_step,
			  "But %.1f backends also waited for a CPU. Requests that come in bursts "
			  "do that, and so do a CPU quota and other programs: rule those out.",
			  backends_in(snapshot, verdict->part_ns[PART_RUNQUEUE]));
}

static void explain_wait(struct verdict *verdict, enum time_part part, const char *what,
			 const char *next_step)
{
	prose_add(&verdict->summary,
		  "Backends spent about %.0f%% of their working time waiting for %s.",
		  percent(verdict->part_ns[part], verdict->working_ns), what);
	prose_add(&verdict->next_step, "%s", next_step);
}

static void explain(const struct snapshot *snapshot, struct verdict *verdict)
{
	double locks = percent(verdict->part_ns[PART_LOCKS], verdict->working_ns);
	double in_transaction = backends_found(snapshot, TALLY_IDLE_IN_TRANSACTION);
	struct prose *summary = &verdict->summary;

	switch (verdict->bottleneck) {
	case BOTTLENECK_NONE:
		prose_add(summary, "Locks are not the bottleneck: the server is all but idle.");
		return;
	case BOTTLENECK_UNKNOWN:
		prose_add(summary,
			  "The bottleneck is not known: backends mostly slept, and no sample "
			  "shows why.");
		prose_add(&verdict->next_step,
			  "Trace for longer, or read pg_stat_activity.wait_event.");
		return;
	case BOTTLENECK_LOCKS:
		prose_add(
			summary,
			"These locks are a bottleneck: they take %.0f%% of the backends' working time.",
			locks);
		if (cpus_are_saturated(snapshot) || runqueue_is_long(snapshot, verdict->part_ns))
			prose_add(summary,
				  "The server is short of CPU too, which makes waits longer.");
		return;
	default:
		break;
	}

	prose_add(summary,
		  "These locks are not the bottleneck: they take %.0f%% of the working time.",
		  locks);
	if (verdict->bottleneck == BOTTLENECK_CPU) {
		prose_add(summary, "The CPU is.");
		explain_cpu(snapshot, verdict);
	} else if (verdict->bottleneck == BOTTLENECK_CLIENT) {
		explain_client(snapshot, verdict);
	} else if (verdict->bottleneck == BOTTLENECK_HEAVYWEIGHT) {
		explain_wait(verdict, PART_HEAVYWEIGHT, "row, table and other heavyweight locks",
			     "Find the blocker with pg_blocking_pids() and pg_locks.");
		if (in_transaction >= QUEUE_BACKENDS)
			prose_add(summary, "On average %.1f sat idle in a transaction.",
				  in_transaction);
	} else if (verdict->bottleneck == BOTTLENECK_IO) {
		explain_wait(
			verdict, PART_IO, "I/O",
			"pg_stat_activity.wait_event tells which files, and iostat -x how long "
			"the storage takes.");
	} else {
		explain_wait(verdict, PART_OTHER,
			     "something else, such as a standby, a parallel worker or a timer",
			     "pg_stat_activity.wait_event tells what.");
	}
}

void verdict_split_time(const struct snapshot *snapshot, struct verdict *verdict)
{
	double *part_ns = verdict->part_ns, asleep = split_exact(snapshot, part_ns);

	verdict->backend_ns = verdict->working_ns = (double)snapshot->backend_ns;
	if (split_sleep(&snapshot->activity, asleep, part_ns)) {
		verdict->working_ns =
			fmax(verdict->working_ns - part_ns[PART_CLIENT] - part_ns[PART_IDLE], 0);
		asleep = 0;
	}
	verdict->bottleneck = bottleneck_of(snapshot, verdict, asleep);
	explain(snapshot, verdict);
}
