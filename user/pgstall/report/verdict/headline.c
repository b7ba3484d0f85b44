// SPDX-License-Identifier: MIT
/* Names the bottleneck, in a sentence that agrees with the first finding. */
#include "pgstall/report/verdict/headline.h"

#include <stdio.h>

#include "pgstall/report/verdict/cpu.h"
#include "pgstall/report/verdict/measures.h"
#include "pgstall/report/verdict/prose.h"

/* docs/verdict.md explains each. */
#define IDLE_BACKENDS 0.05
#define BURST_BACKENDS 4
#define BURST_RATIO 4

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

static const struct {
	enum bottleneck bottleneck;
	const char *words;
} limits[PART_COUNT] = {
	[PART_CPU] = { BOTTLENECK_CPU, "a CPU" },
	[PART_LOCKS] = { BOTTLENECK_LOCKS, "light locks" },
	[PART_HEAVYWEIGHT] = { BOTTLENECK_HEAVYWEIGHT, "heavyweight locks" },
	[PART_IO] = { BOTTLENECK_IO, "I/O" },
	[PART_OTHER] = { BOTTLENECK_OTHER, "other processes and timers" },
};

static double runnable_ns(const struct verdict *verdict)
{
	return verdict->part_ns[PART_CPU] + verdict->part_ns[PART_RUNQUEUE];
}

/* A large pool is mostly waiting for its clients even while the server is in trouble. */
static bool is_queue(const struct snapshot *snapshot, const struct verdict *verdict, double ns)
{
	return backends_in(snapshot, ns) >= QUEUE_BACKENDS &&
	       ns >= QUEUE_SHARE * verdict->working_ns;
}

/* Whether that much time of one part limits the server, rather than its clients or its queries. */
static bool is_limit(const struct snapshot *snapshot, const struct verdict *verdict,
		     enum time_part part, double ns)
{
	if (is_queue(snapshot, verdict, ns) && part != PART_IO && part != PART_OTHER)
		return true;
	return ns > runnable_ns(verdict) &&
	       (is_queue(snapshot, verdict, ns) || !clients_set_the_pace(snapshot, verdict));
}

/*
 * A queue for the CPUs says that there is too much work, and not what it is. So it gives way to a
 * cause that is known to make work, if that has a good part of the time outside the queue.
 */
static bool drop_shortage(struct verdict *verdict)
{
	struct finding *findings = verdict->findings;

	if (verdict->finding_count < 2 || strcmp(findings[0].id, CPU_SHORTAGE) != 0 ||
	    !findings[1].burns_cpu || !explains_busy_cpus(verdict, findings[1].wait_ns))
		return false;
	memmove(findings, findings + 1, --verdict->finding_count * sizeof(*findings));
	return true;
}

static void say_first_finding(struct verdict *verdict, const char *prefix)
{
	const struct finding *first = verdict->findings;
	char pid[64] = "";

	if (first->pid)
		snprintf(pid, sizeof(pid), " (pid %d)", first->pid);
	prose_add(&verdict->summary, "%s%s%s: %s of the working time.", prefix, first->title, pid,
		  format_share(first->share).text);
	verdict->next_step = first->next_step;
}

static enum bottleneck explain_clients(const struct snapshot *snapshot, struct verdict *verdict)
{
	const double *part_ns = verdict->part_ns;
	double queued = backends_in(snapshot, part_ns[PART_RUNQUEUE]);

	prose_add(&verdict->summary,
		  "The server keeps up: on average %.1f backends had work, and %.1f waited for "
		  "their clients.",
		  backends_in(snapshot, verdict->working_ns),
		  backends_in(snapshot, part_ns[PART_CLIENT]));
	prose_add(&verdict->next_step,
		  "If the application is slow, look at it, at the network, or at a pooler that has "
		  "used up its one CPU, as PgBouncer can.");
	if (queued >= BURST_BACKENDS && part_ns[PART_RUNQUEUE] >= BURST_RATIO * part_ns[PART_CPU])
		prose_add(&verdict->next_step,
			  "But %.1f backends also waited for a CPU. Requests that come in bursts "
			  "do that, and so do a CPU quota and other programs: rule those out.",
			  queued);
	return BOTTLENECK_CLIENT;
}

static enum bottleneck explain_queries(const struct snapshot *snapshot, struct verdict *verdict)
{
	prose_add(&verdict->summary,
		  "Backends mostly run queries: on average %.1f were on a CPU, and %.1f waited for "
		  "one.",
		  backends_in(snapshot, (double)snapshot->activity.cpu_ns),
		  backends_in(snapshot, verdict->part_ns[PART_RUNQUEUE]));
	prose_add(&verdict->next_step,
		  "If they are too slow, tune the statements that take the most time.");
	return BOTTLENECK_CPU;
}

/* The time that the scheduler calls sleep, where no sample says why. */
static double unsplit_ns(const struct verdict *verdict)
{
	return isnan(verdict->part_ns[PART_CLIENT])
		       ? verdict->working_ns - runnable_ns(verdict) - verdict->part_ns[PART_LOCKS]
		       : 0;
}

/* For a server that no finding limits. */
static enum bottleneck explain_parts(const struct snapshot *snapshot, struct verdict *verdict)
{
	double working = backends_in(snapshot, verdict->working_ns);
	const double *part_ns = verdict->part_ns;
	enum time_part longest = PART_LOCKS;

	if (working < IDLE_BACKENDS) {
		prose_add(&verdict->summary, "The server is all but idle.");
		return BOTTLENECK_NONE;
	}
	if (unsplit_ns(verdict) > fmax(runnable_ns(verdict), part_ns[PART_LOCKS])) {
		prose_add(&verdict->summary,
			  "Cause unknown: backends mostly slept, and no sample shows why.");
		prose_add(&verdict->next_step, "Trace for longer.");
		return BOTTLENECK_UNKNOWN;
	}
	for (enum time_part part = PART_HEAVYWEIGHT; part < PART_COUNT; part++)
		if (limits[part].words && part_ns[part] > part_ns[longest])
			longest = part;
	if (working >= QUEUE_BACKENDS && is_limit(snapshot, verdict, longest, part_ns[longest])) {
		prose_add(&verdict->summary,
			  "Backends wait for %s for %s of the working time, and no one cause "
			  "stands out.",
			  limits[longest].words,
			  format_share(ratio(part_ns[longest], verdict->working_ns)).text);
		prose_add(&verdict->next_step,
			  "Trace for longer, or run pgstall blockers during a hang.");
		return limits[longest].bottleneck;
	}
	if (clients_set_the_pace(snapshot, verdict))
		return explain_clients(snapshot, verdict);
	if (working >= QUEUE_BACKENDS)
		return explain_queries(snapshot, verdict);
	prose_add(&verdict->summary, "The server keeps up: on average %.1f backends had work.",
		  working);
	return BOTTLENECK_NONE;
}

void verdict_headline(const struct snapshot *snapshot, struct verdict *verdict)
{
	const struct finding *first = verdict->findings;
	bool explains_cpu = drop_shortage(verdict);

	if (verdict->finding_count &&
	    (explains_cpu || is_limit(snapshot, verdict, first->part, first->wait_ns))) {
		verdict->bottleneck = limits[first->part].bottleneck;
		say_first_finding(verdict, "");
		if (explains_cpu)
			prose_add(&verdict->summary,
				  "That also costs CPU time, and %.1f backends queue for a CPU.",
				  backends_in(snapshot, verdict->part_ns[PART_RUNQUEUE]));
		return;
	}
	verdict->bottleneck = explain_parts(snapshot, verdict);
	if (verdict->finding_count)
		say_first_finding(verdict, "Largest finding: ");
}
