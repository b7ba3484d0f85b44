// SPDX-License-Identifier: MIT
/* Rules for waits on any light lock that are the fault of its holder. */
#include "pgstall/model/figures.h"
#include "pgstall/report/verdict/cpu.h"
#include "pgstall/report/verdict/culprit.h"
#include "pgstall/report/verdict/rules.h"

/* docs/verdict.md explains these. */
#define SPINNING_WAITS_PER_S 200
#define SPINNING_AWAKE_SHARE 0.75

static double with_stopped_holder(const struct snapshot *snapshot, const struct wait *wait)
{
	(void)snapshot;
	return wait->holder_ns[HOLDER_STOPPED];
}

static double with_throttled_holder(const struct snapshot *snapshot, const struct wait *wait)
{
	(void)snapshot;
	return wait->holder_ns[HOLDER_THROTTLED];
}

static double with_faulting_holder(const struct snapshot *snapshot, const struct wait *wait)
{
	(void)snapshot;
	return wait->holder_ns[HOLDER_FAULTING];
}

static double with_preempted_holder(const struct snapshot *snapshot, const struct wait *wait)
{
	(void)snapshot;
	return wait->holder_ns[HOLDER_PREEMPTED];
}

static bool holders_are_estimated(const struct family *family)
{
	for (size_t i = 0; i < family->count; i++)
		if (family->members[i].wait->row &&
		    lock_examined_share(family->members[i].wait->row) < 1)
			return true;
	return false;
}

static void say_holder(const struct family *family, enum holder_state state,
		       struct finding *finding)
{
	prose_add(&finding->evidence, "Backends waited %s%s%s for %s while its holder was %s.",
		  holders_are_estimated(family) ? "an estimated " : "", format_ns(family->ns).text,
		  family->name.ns < family->ns ? ", mainly" : "", family->name.wait->name.text,
		  holder_state_names[state]);
}

static bool describe_stop(const struct snapshot *snapshot, const struct family *family,
			  struct finding *finding)
{
	(void)snapshot;
	say_holder(family, HOLDER_STOPPED, finding);
	return true;
}

static bool describe_quota(const struct snapshot *snapshot, const struct family *family,
			   struct finding *finding)
{
	(void)snapshot;
	say_holder(family, HOLDER_THROTTLED, finding);
	return true;
}

static bool describe_memory(const struct snapshot *snapshot, const struct family *family,
			    struct finding *finding)
{
	say_holder(family, HOLDER_FAULTING, finding);
	if (snapshot->activity.gauges[GAUGE_HUGE_PAGES] == TOGGLE_OFF) {
		prose_add(&finding->evidence, "Shared memory is not in huge pages.");
		prose_add(&finding->next_step, "Reserve huge pages and set huge_pages = on.");
	}
	return true;
}

/*
 * Spinning has been measured to pay for one partition of the lock table, a sequence and the end of
 * an index, and not for a table's pages, the WAL or a holder that sleeps.
 */
static bool spinning_would_help(const struct snapshot *snapshot, const struct family *family,
				const struct finding *finding)
{
	const struct wait *wait = family_is_concentrated(family) ? family->object.wait : NULL;

	if (family->relation.ns >= MOST * family->ns)
		wait = family->relation.wait;
	if (!wait || finding->share < QUEUE_SHARE || cpus_allowed(snapshot) < 2 ||
	    family->ended * NS_PER_S < SPINNING_WAITS_PER_S * (double)snapshot->length_ns ||
	    family->holder_ns[HOLDER_RUNNING] + family->holder_ns[HOLDER_PREEMPTED] <
		    SPINNING_AWAKE_SHARE * family->ns)
		return false;
	return wait_is_among(wait, "LockManager") ||
	       (wait_is_among(wait, "BufferContent") && !wait_may_be_for_rows(wait) &&
		!snapshot->conditions.own_content_locks);
}

static void suggest_pg_oncpu(const struct snapshot *snapshot, const struct family *family,
			     struct finding *finding)
{
	double preempted = 0;

	if (snapshot->conditions.has_hint_spins)
		return;
	for (size_t i = 0; i < family->count; i++) {
		const struct wait *wait = family->members[i].wait;

		if (wait->key && wait->key->kind == LOCK_SPINLOCK)
			preempted += wait->holder_ns[HOLDER_PREEMPTED];
	}
	if (preempted >= MOST * family->ns)
		prose_add(&finding->next_step,
			  "The extension pg_oncpu may shorten such waits, but adds no throughput.");
	else if (spinning_would_help(snapshot, family, finding))
		prose_add(&finding->next_step,
			  "The extension pg_oncpu may help: it spins where a sleep costs more.");
}

static bool describe_load(const struct snapshot *snapshot, const struct family *family,
			  struct finding *finding)
{
	const struct activity *activity = &snapshot->activity;

	say_holder(family, HOLDER_PREEMPTED, finding);
	if (cpus_allowed(snapshot) > 0)
		prose_add(&finding->evidence, "On average %.1f backends wanted one of %g CPUs.",
			  backends_in(snapshot, (double)(activity->cpu_ns + activity->runqueue_ns)),
			  cpus_allowed(snapshot));
	cpu_advise(snapshot, &finding->next_step);
	suggest_pg_oncpu(snapshot, family, finding);
	return true;
}

void holders_describe(const struct snapshot *snapshot, const struct family *family,
		      struct finding *finding)
{
	const char *about = holders_are_estimated(family) ? "about " : "";
	const double *holder_ns = family->holder_ns;

	if (holder_ns[HOLDER_PREEMPTED] >= MOST * family->ns)
		prose_add(&finding->evidence, "For %s%.0f%% of the time the holder lacked a CPU.",
			  about, percent(holder_ns[HOLDER_PREEMPTED], family->ns));
	else if (holder_ns[HOLDER_SLEEPING] >= MOST * family->ns)
		prose_add(&finding->evidence,
			  "For %s%.0f%% of the time the holder was itself waiting.", about,
			  percent(holder_ns[HOLDER_SLEEPING], family->ns));
	suggest_pg_oncpu(snapshot, family, finding);
}

static double still_waiting(const struct snapshot *snapshot, const struct wait *wait)
{
	(void)snapshot;
	return wait_is_stuck(wait) ? wait->ns : 0;
}

static bool describe_stuck(const struct snapshot *snapshot, const struct family *family,
			   struct finding *finding)
{
	/* Open waits are ranked with the longest first. */
	const struct open_wait *longest = family->members[0].wait->unfinished;

	(void)snapshot;
	finding_retitle(finding, "Backends are stuck behind %.48s", family->name.wait->name.text);
	prose_add(&finding->evidence,
		  "%zu %s been waiting for over a second; pid %d for %s%.1f s, for %s.",
		  family->count, family->count > 1 ? "backends have" : "backend has", longest->pid,
		  longest->lower_bound ? "more than " : "", (double)longest->wait_ns / NS_PER_S,
		  longest->key.name);
	return true;
}

static double held_for_long(const struct snapshot *snapshot, const struct wait *wait)
{
	(void)snapshot;
	return wait->row ? wait_longer_than(wait, STUCK_NS) - wait->holder_ns[HOLDER_PREEMPTED] : 0;
}

static bool describe_hold(const struct snapshot *snapshot, const struct family *family,
			  struct finding *finding)
{
	finding_retitle(finding, "Backends stalled behind %.48s", family->name.wait->name.text);
	prose_add(&finding->evidence, "Waits of over a second took %s, the longest %s.",
		  format_ns(family->ns).text, format_ns(family->max_ns).text);
	holders_describe(snapshot, family, finding);
	if (family_is_concentrated(family) && family->object.wait->key->page.relfilenode)
		finding->page = &family->object.wait->key->page;
	return true;
}

const struct rule absent_holder_rules[] = {
	{
		.id = "stopped_holders",
		.title = "A holder was stopped with the lock held",
		.portion = with_stopped_holder,
		.confirm = describe_stop,
		.next_step = "Look for a debugger, strace or SIGSTOP.",
		.explains_stalls = true,
		.has_own_evidence = true,
	},
	{
		.id = "throttled_holders",
		.title = "A CPU quota stops holders with the lock held",
		.portion = with_throttled_holder,
		.confirm = describe_quota,
		.next_step =
			"Raise or remove the CPU limit of the server's cgroup or container, or "
			"give it whole CPUs with a cpuset.",
		.explains_stalls = true,
		.has_own_evidence = true,
	},
	{
		.id = "faulting_holders",
		.title = "Holders take page faults with the lock held",
		.portion = with_faulting_holder,
		.confirm = describe_memory,
		.next_step =
			"Check for swapping and for a tight memory limit, and keep connections "
			"open: each new backend faults shared memory in again.",
		.explains_stalls = true,
		.has_own_evidence = true,
	},
	{ 0 },
};

const struct rule long_wait_rules[] = {
	{
		.id = "stuck_waits",
		.title = "",
		.portion = still_waiting,
		.confirm = describe_stuck,
		.next_step = "Run pgstall blockers, which names the holder at the root.",
		.explains_stalls = true,
		.has_own_evidence = true,
	},
	{
		.id = "long_hold",
		.title = "",
		.portion = held_for_long,
		.confirm = describe_hold,
		.next_step = "Cause unknown. Next time run pgstall blockers, which shows what the "
			     "holder is doing.",
		.explains_stalls = true,
		.has_own_evidence = true,
	},
	{ 0 },
};

const struct rule preemption_rules[] = {
	{
		.id = "preempted_holders",
		.title = "Holders lose their CPU with the lock held",
		.portion = with_preempted_holder,
		.confirm = describe_load,
		.explains_stalls = true,
		.has_own_evidence = true,
	},
	{ 0 },
};
