// SPDX-License-Identifier: MIT
/* Tells a quota, a storm of connections and parallel workers from too much ordinary work. */
#include "pgstall/report/verdict/cpu.h"

#include "pgstall/report/verdict/culprit.h"
#include "pgstall/report/verdict/prose.h"

/* docs/verdict.md explains most of these. */
#define SATURATED_CPUS 0.75
#define CLIENT_RATIO 2
#define THROTTLED_PERIODS 0.25
#define STARVED_BACKENDS 2
#define BACKENDS_PER_CPU 2
#define LEAST_SAMPLES 100
#define STORM_PER_SECOND 20
#define CONNECTION_COST_NS (5 * NS_PER_MS)
#define CONNECTION_COST_FORKS 8

static double cpus_used(const struct snapshot *snapshot)
{
	return backends_in(snapshot, (double)snapshot->activity.cpu_ns);
}

static double backends_queued(const struct snapshot *snapshot)
{
	return backends_in(snapshot, (double)snapshot->activity.runqueue_ns);
}

static double quota_of(const struct snapshot *snapshot)
{
	return gauge_of(snapshot, GAUGE_CPU_QUOTA) / 1000;
}

double cpus_allowed(const struct snapshot *snapshot)
{
	double cpus = gauge_of(snapshot, GAUGE_CPUS);

	return quota_of(snapshot) > 0 ? fmin(cpus, quota_of(snapshot)) : cpus;
}

bool cpus_are_saturated(const struct snapshot *snapshot)
{
	return cpus_allowed(snapshot) > 0 &&
	       cpus_used(snapshot) >= SATURATED_CPUS * cpus_allowed(snapshot);
}

bool clients_set_the_pace(const struct snapshot *snapshot, const struct verdict *verdict)
{
	return verdict->part_ns[PART_CLIENT] >= CLIENT_RATIO * verdict->working_ns &&
	       !cpus_are_saturated(snapshot);
}

/* Backends also queue for an idle CPU behind a pooler that sends them work in bursts. */
static bool cpus_are_short(const struct snapshot *snapshot, const struct verdict *verdict)
{
	double queued = backends_queued(snapshot);

	if (cpus_are_saturated(snapshot))
		return queued >= fmax(1, QUEUE_SHARE * cpus_used(snapshot));
	return queued >= fmax(STARVED_BACKENDS, cpus_used(snapshot)) &&
	       !clients_set_the_pace(snapshot, verdict);
}

bool explains_busy_cpus(const struct verdict *verdict, double ns)
{
	return ns >= QUEUE_SHARE * (verdict->working_ns - verdict->part_ns[PART_RUNQUEUE]);
}

static double share_of_kind(const struct snapshot *snapshot, enum process_kind kind)
{
	double all = 0;

	for (int i = 0; i < PROCESS_KIND_COUNT; i++)
		all += (double)snapshot->activity.cpu_by_kind[i];
	return ratio((double)snapshot->activity.cpu_by_kind[kind], all);
}

static void say_load(const struct snapshot *snapshot, struct finding *finding)
{
	prose_add(&finding->evidence, "On average %.1f backends ran and %.1f waited for a CPU.",
		  cpus_used(snapshot), backends_queued(snapshot));
}

/* A recording that lacks the quota must not suggest that there is none. */
static void say_cpus(const struct snapshot *snapshot, struct finding *finding)
{
	double cpus = cpus_allowed(snapshot);

	if (cpus > 0)
		prose_add(&finding->evidence, "The server may use %g%s.", cpus,
			  tally_of(snapshot, TALLY_SAMPLED_NS) > 0 ? ""
								   : ", unless it has a quota");
}

static void blame_sessions(const struct snapshot *snapshot, struct finding *finding)
{
	const struct active_owner *session = say_sessions(snapshot, WAIT_CPU, &finding->who);

	if (session)
		finding->pid = session->pid;
}

static void say_profile(const struct snapshot *snapshot, struct finding *finding)
{
	struct sampled all = profile_total(snapshot);
	const struct profile_row *row, *top = NULL;
	double kernel = 0;

	if (all.samples < LEAST_SAMPLES)
		return;
	for_each_row(row, snapshot->profile) {
		if (!strcmp(row->key.file, KERNEL_FILE))
			kernel += row->own.usage.ns;
		if (!top && strcmp(row->key.function, OTHERS) != 0)
			top = row;
	}
	if (kernel >= MOST * all.usage.ns)
		prose_add(&finding->evidence, "About %.0f%% of the CPU time was in the kernel.",
			  percent(kernel, all.usage.ns));
	if (top && top->own.usage.ns >= QUEUE_SHARE * all.usage.ns)
		prose_add(&finding->evidence, "The function %s took about %.0f%% of the CPU time.",
			  top->key.function, percent(top->own.usage.ns, all.usage.ns));
}

static void say_consumers(const struct snapshot *snapshot, struct finding *finding)
{
	static const char *const words[PROCESS_KIND_COUNT] = {
		[PROCESS_PARALLEL_WORKER] = "Parallel workers",
		[PROCESS_AUTOVACUUM] = "Autovacuum",
		[PROCESS_BACKGROUND_WORKER] = "Background workers",
		[PROCESS_WAL_SENDER] = "WAL senders",
		[PROCESS_IO_WORKER] = "I/O workers",
		[PROCESS_STARTUP] = "WAL replay",
	};

	for (enum process_kind kind = 0; kind < PROCESS_KIND_COUNT; kind++)
		if (words[kind] && share_of_kind(snapshot, kind) >= QUEUE_SHARE)
			prose_add(&finding->evidence, "%s used %.0f%% of its CPU time.",
				  words[kind], 100 * share_of_kind(snapshot, kind));
	say_profile(snapshot, finding);
	blame_sessions(snapshot, finding);
}

static bool quota_throttles(const struct snapshot *snapshot, struct finding *finding)
{
	double throttled = ratio(tally_of(snapshot, TALLY_THROTTLED_PERIODS),
				 tally_of(snapshot, TALLY_QUOTA_PERIODS));

	if (quota_of(snapshot) <= 0 || throttled < THROTTLED_PERIODS)
		return false;
	finding->id = "cpu_quota";
	finding_retitle(finding, "A quota of %g CPUs throttles the server", quota_of(snapshot));
	prose_add(&finding->evidence, "Its cgroup ran out of CPU time in %.0f%% of its periods.",
		  100 * throttled);
	say_load(snapshot, finding);
	say_consumers(snapshot, finding);
	prose_add(&finding->next_step,
		  "Raise or remove the CPU limit of the server's container or service (cpu.max, "
		  "CPUQuota=), or give it whole CPUs with a cpuset.");
	return true;
}

static bool connections_storm(const struct snapshot *snapshot, struct finding *finding)
{
	const struct activity *activity = &snapshot->activity;
	double rate = ratio(tally_of(snapshot, TALLY_CONNECTIONS) * NS_PER_S,
			    tally_of(snapshot, TALLY_FORKS_NS));
	double running = backends_in(snapshot, (double)activity->cpu_by_kind[PROCESS_POSTMASTER]);
	double queued = backends_in(snapshot, tally_of(snapshot, TALLY_POSTMASTER_RUNQUEUE_NS));
	/* The CPUs that so many starts and exits can take. The second term is for slow machines. */
	double cost = fmax(rate * CONNECTION_COST_NS / NS_PER_S, CONNECTION_COST_FORKS * running);
	double share = fmin(ratio(cost, cpus_used(snapshot)), 1);

	if (rate < STORM_PER_SECOND || (share < MOST && running < MOST))
		return false;
	finding->id = "connection_storm";
	finding->wait_ns *= share;
	finding_retitle(finding, "Clients open %.0f new connections a second", rate);
	prose_add(&finding->evidence,
		  "The postmaster forks each one: it was on a CPU for %.0f%% of the time, and "
		  "waiting for one for %.0f%%. Backends used %s of CPU time for each connection.",
		  percent(running, 1), percent(queued, 1),
		  format_ns(cpus_used(snapshot) / rate * NS_PER_S).text);
	prose_add(&finding->next_step,
		  "Keep connections open, with a pool in the application or a pooler such as "
		  "PgBouncer. log_connections shows who opens them.");
	return true;
}

static bool workers_fill_cpus(const struct snapshot *snapshot, struct finding *finding)
{
	double share = share_of_kind(snapshot, PROCESS_PARALLEL_WORKER);
	int64_t each =
		activity_setting(&snapshot->activity, SETTING_MAX_PARALLEL_WORKERS_PER_GATHER);

	/* A leader with its default of two workers gives them two thirds. */
	if (share < MOST || cpus_used(snapshot) + backends_queued(snapshot) <
				    SATURATED_CPUS * cpus_allowed(snapshot))
		return false;
	finding->id = "parallel_workers";
	finding_retitle(finding, "Parallel workers fill the CPUs");
	prose_add(&finding->evidence, "They used %.0f%% of the server's CPU time.", 100 * share);
	say_load(snapshot, finding);
	say_cpus(snapshot, finding);
	blame_sessions(snapshot, finding);
	if (each >= 0)
		prose_add(&finding->next_step,
			  "Lower max_parallel_workers_per_gather (now %d) or max_parallel_workers.",
			  (int)each);
	else
		prose_add(&finding->next_step,
			  "Lower max_parallel_workers_per_gather or max_parallel_workers.");
	prose_add(&finding->next_step, "An index may spare the query its parallel scan.");
	return true;
}

void cpu_advise(const struct snapshot *snapshot, struct prose *next_step)
{
	double cpus = cpus_allowed(snapshot), used = cpus_used(snapshot);
	bool is_robbed = used < MOST * cpus;

	if (is_robbed)
		prose_add(next_step,
			  "Backends got only %.1f of %g CPUs: look for other programs on them%s.",
			  used, cpus,
			  tally_of(snapshot, TALLY_SAMPLED_NS) > 0 ? "" : ", and for a CPU quota");
	else
		prose_add(next_step, "Make the busiest statements cheaper, or add CPUs.");
	if (cpus > 0 && used + backends_queued(snapshot) > BACKENDS_PER_CPU * fmax(cpus, 1))
		prose_add(next_step,
			  "Let fewer connections work at once, with a pool of about %.0f.",
			  BACKENDS_PER_CPU * ceil(cpus));
}

/*
 * Running counts only if the CPUs are full. A backend that a lock has put to sleep queues for a CPU
 * because of that lock too, so neither is credited with that time.
 */
static double shortage_ns(const struct snapshot *snapshot, const struct verdict *verdict)
{
	double queued = verdict->part_ns[PART_RUNQUEUE];
	const struct wait_event_row *row;

	for_each_row(row, snapshot->wait_events)
		if (event_part(row) == PART_LOCKS || event_part(row) == PART_HEAVYWEIGHT)
			queued -= (double)row->runqueue_ns;
	return fmax(queued, 0) + (cpus_are_saturated(snapshot) ? verdict->part_ns[PART_CPU] : 0);
}

bool cpu_diagnose(const struct snapshot *snapshot, const struct verdict *verdict,
		  struct finding *finding)
{
	finding->part = PART_CPU;
	finding->wait_ns = verdict->part_ns[PART_CPU] + verdict->part_ns[PART_RUNQUEUE];
	if (quota_throttles(snapshot, finding) || connections_storm(snapshot, finding) ||
	    workers_fill_cpus(snapshot, finding))
		return true;
	if (!cpus_are_short(snapshot, verdict))
		return false;
	finding->id = CPU_SHORTAGE;
	finding->wait_ns = shortage_ns(snapshot, verdict);
	finding_retitle(finding, "Backends queue for a CPU");
	say_load(snapshot, finding);
	say_cpus(snapshot, finding);
	say_consumers(snapshot, finding);
	cpu_advise(snapshot, &finding->next_step);
	return true;
}
