// SPDX-License-Identifier: MIT
/* Tries each rule on a snapshot, and keeps the findings that explain the most time. */
#include "pgstall/report/verdict/verdict.h"

#include <math.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/report/verdict/prose.h"
#include "pgstall/report/verdict/rules.h"
#include "pgstall/report/verdict/time.h"

/* docs/verdict.md gives the reason for each. */
#define FINDING_SHARE 0.05
#define FINDING_BACKENDS 0.25
#define FINDING_WAITS 20
#define STUCK_NS NS_PER_S

struct inquiry {
	const struct snapshot *snapshot;
	struct verdict *verdict;
	const struct rule *rule; /* the one being tried */
	bool *confirmed;	 /* for each rule */
};

static bool row_is_unclaimed(const struct lock_row *row, const void *context)
{
	const struct inquiry *inquiry = context;

	for (size_t i = 0; i < verdict_rule_count; i++)
		if (inquiry->confirmed[i] && lock_is_named(row, verdict_rules[i].locks))
			return false;
	return true;
}

static bool row_is_of_rule(const struct lock_row *row, const void *context)
{
	const struct inquiry *inquiry = context;

	return lock_is_named(row, inquiry->rule->locks) && row_is_unclaimed(row, context);
}

static bool row_has_holder(const struct lock_row *row, const void *context)
{
	const enum holder_state *state = context;
	uint64_t ns = 0;

	for (size_t i = 0; i < row->holder_count; i++)
		if (row->holders[i].state == *state)
			ns += row->holders[i].wait_ns;
	return ns;
}

static bool row_shares_name(const struct lock_row *row, const void *context)
{
	const struct lock_key *key = context;
	int length = lock_stem_length(key);

	return lock_stem_length(&row->key) == length && !memcmp(row->key.name, key->name, length);
}

/*
 * Any lock seems busy while its holder is stopped, throttled or paging, so that time is not held
 * against the lock. Time with a preempted holder is, because preemption strikes a lock in
 * proportion to how much that lock is held.
 */
static void weigh_locks(const struct family *family, struct finding *finding)
{
	if (family->waits < FINDING_WAITS || !family->name.key)
		return;
	finding->wait_ns = family->ns - family->holder_ns[HOLDER_STOPPED] -
			   family->holder_ns[HOLDER_THROTTLED] - family->holder_ns[HOLDER_FAULTING];
	prose_add(&finding->evidence, "%.0f waits%s for %.*s took %.2f s.", family->waits,
		  family->name.waits < family->waits ? ", mainly" : "",
		  lock_stem_length(family->name.key), family->name.key->name,
		  family->ns / NS_PER_S);
}

static void weigh_holder(const struct inquiry *inquiry, struct family *family,
			 struct finding *finding)
{
	enum holder_state state = inquiry->rule->holder;

	family_sum(inquiry->snapshot, row_has_holder, &state, family);
	finding->wait_ns = family->holder_ns[state];
	prose_add(&finding->evidence, "Backends waited %s%.2f s for locks whose holder was %s.",
		  family->holders_estimated ? "an estimated " : "", finding->wait_ns / NS_PER_S,
		  holder_state_names[state]);
}

static void weigh_open_waits(const struct snapshot *snapshot, struct finding *finding)
{
	const struct open_wait *waits = snapshot->open_waits;
	size_t count = 0;

	/* Open waits are ranked with the longest first. */
	for (; count < snapshot->open_wait_count && waits[count].wait_ns >= STUCK_NS; count++)
		finding->wait_ns += (double)MIN(waits[count].wait_ns, snapshot->length_ns);
	if (count)
		prose_add(&finding->evidence,
			  "%zu %s been waiting for over a second; pid %d for %s%.1f s, for %s.",
			  count, count > 1 ? "backends have" : "backend has", waits->pid,
			  waits->lower_bound ? "more than " : "", (double)waits->wait_ns / NS_PER_S,
			  waits->key.name);
}

static void weigh(const struct inquiry *inquiry, struct family *family, struct finding *finding)
{
	const struct snapshot *snapshot = inquiry->snapshot;

	switch (inquiry->rule->basis) {
	case BASIS_LOCKS:
		family_sum(snapshot, row_is_of_rule, inquiry, family);
		weigh_locks(family, finding);
		break;
	case BASIS_HOLDER:
		weigh_holder(inquiry, family, finding);
		break;
	case BASIS_OPEN:
		weigh_open_waits(snapshot, finding);
		break;
	case BASIS_UNCLAIMED:
		family_sum(snapshot, row_is_unclaimed, inquiry, family);
		if (family->name.key)
			family_sum(snapshot, row_shares_name, family->name.key, family);
		weigh_locks(family, finding);
		break;
	}
}

static void keep_if_large(struct verdict *verdict, const struct finding *finding)
{
	size_t place = verdict->finding_count;

	for (; place && verdict->findings[place - 1].wait_ns < finding->wait_ns; place--)
		if (place < MAX_FINDINGS)
			verdict->findings[place] = verdict->findings[place - 1];
	if (place < MAX_FINDINGS)
		verdict->findings[place] = *finding;
	verdict->finding_count = MIN(verdict->finding_count + 1, MAX_FINDINGS);
}

static bool try_rule(const struct inquiry *inquiry)
{
	const struct rule *rule = inquiry->rule;
	struct finding finding = { .id = rule->id, .title = rule->title };
	struct verdict *verdict = inquiry->verdict;
	struct family family = { 0 };

	weigh(inquiry, &family, &finding);
	/* Rows also have the waits of the checkpointer and its like, which are not backends. */
	finding.wait_ns = fmin(finding.wait_ns, verdict->part_ns[PART_LOCKS]);
	finding.share = ratio(finding.wait_ns, verdict->working_ns);
	if (finding.share < FINDING_SHARE ||
	    backends_in(inquiry->snapshot, finding.wait_ns) < FINDING_BACKENDS)
		return false;
	prose_add(&finding.next_step, "%s", rule->next_step);
	if (rule->confirm && !rule->confirm(inquiry->snapshot, &family, &finding))
		return false;
	keep_if_large(verdict, &finding);
	return true;
}

void verdict_reach(const struct snapshot *snapshot, struct verdict *verdict)
{
	struct inquiry inquiry = { snapshot, verdict, NULL,
				   xcalloc(verdict_rule_count, sizeof(bool)) };

	*verdict = (struct verdict){ 0 };
	verdict_split_time(snapshot, verdict);
	for (size_t i = 0; i < verdict_rule_count; i++) {
		inquiry.rule = &verdict_rules[i];
		inquiry.confirmed[i] = try_rule(&inquiry);
	}
	if (verdict->bottleneck == BOTTLENECK_LOCKS && !verdict->finding_count)
		prose_add(
			&verdict->next_step,
			"No one cause stands out. Trace for longer, or run pgstall blockers in a hang.");
	if (verdict->finding_count && !verdict->next_step.text[0])
		verdict->next_step = verdict->findings[0].next_step;
	free(inquiry.confirmed);
}
