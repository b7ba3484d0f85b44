// SPDX-License-Identifier: MIT
/* Tries each rule on a snapshot's waits, and ranks the findings by the time that they explain. */
#include "pgstall/report/verdict/verdict.h"

#include <stdio.h>

#include "pgstall/report/verdict/cpu.h"
#include "pgstall/report/verdict/culprit.h"
#include "pgstall/report/verdict/headline.h"
#include "pgstall/report/verdict/rules.h"
#include "pgstall/report/verdict/time.h"

/* docs/verdict.md gives the reason for each. */
#define FINDING_WAITS 20
#define LISTED_SHARE 0.01
#define LISTED_BACKENDS 0.05

struct inquiry {
	const struct snapshot *snapshot;
	struct verdict *verdict;
	struct wait_list list;
};

/* However long the queue for the CPUs grows, it must not hide what fills them. */
static bool is_large(const struct inquiry *inquiry, double ns, bool burns_cpu)
{
	return backends_in(inquiry->snapshot, ns) >= FINDING_BACKENDS &&
	       (ns >= FINDING_SHARE * inquiry->verdict->working_ns ||
		(burns_cpu && explains_busy_cpus(inquiry->verdict, ns)));
}

static void keep_finding(struct verdict *verdict, struct finding *finding)
{
	size_t place = verdict->finding_count;

	finding->share = fmin(ratio(finding->wait_ns, verdict->working_ns), 1);
	for (; place && verdict->findings[place - 1].wait_ns < finding->wait_ns; place--)
		if (place < MAX_FINDINGS)
			verdict->findings[place] = verdict->findings[place - 1];
	if (place < MAX_FINDINGS)
		verdict->findings[place] = *finding;
	verdict->finding_count = MIN(verdict->finding_count + 1, MAX_FINDINGS);
}

static void say_waits(const struct family *family, struct finding *finding)
{
	const char *name = family->name.wait->name.text;
	const char *mainly = family->name.ns < 0.99 * family->ns ? ", mainly" : "";
	double waits = family->ended + family->open;

	/* A signal ends a sleep and begins another, so a hang can have a few waits that ended. */
	if (family->ended < 1 || family->ended < family->open / 2)
		prose_add(&finding->evidence, "%.0f %s%s for %s, the longest for %s so far.",
			  family->open,
			  family->open > 1 ? "processes still wait" : "process still waits", mainly,
			  name, format_ns(family->max_ns).text);
	else
		prose_add(&finding->evidence, "%.0f wait%s%s for %s%s took %s, the longest %s.",
			  waits, plural(waits), mainly, name, mainly[0] ? "," : "",
			  format_ns(family->ns).text, format_ns(family->max_ns).text);
}

/* Makes a finding of a family that is large enough. Returns whether the rule held. */
static bool confirm(const struct inquiry *inquiry, const struct rule *rule,
		    const struct family *family)
{
	const struct snapshot *snapshot = inquiry->snapshot;
	struct finding finding = { .id = rule->id,
				   .wait_ns = family->ns,
				   .part = PART_LOCKS,
				   .burns_cpu = rule->burns_cpu };

	for (enum time_part part = PART_LOCKS; part < PART_COUNT; part++)
		if (family->part_ns[part] > family->part_ns[finding.part])
			finding.part = part;
	if (finding.part == PART_LOCKS && family->ended < FINDING_WAITS && !rule->explains_stalls)
		return false;
	finding.share = ratio(family->ns, inquiry->verdict->working_ns);
	finding_retitle(&finding, "%s", rule->title);
	if (!rule->has_own_evidence && family->ended + family->open > 0)
		say_waits(family, &finding);
	if (rule->next_step)
		prose_add(&finding.next_step, "%s", rule->next_step);
	if (rule->confirm && !rule->confirm(snapshot, family, &finding))
		return false;
	if (finding.part == PART_LOCKS && !rule->explains_stalls)
		holders_describe(snapshot, family, &finding);
	if (!finding.who.text[0] && !blame_holder(snapshot, family, &finding) && rule->waits)
		say_sessions(snapshot, rule->waits, &finding.who);
	keep_finding(inquiry->verdict, &finding);
	return true;
}

static void try_rule(const struct inquiry *inquiry, const struct rule *rule)
{
	struct family family = { 0 };

	for_each_wait(wait, &inquiry->list) {
		double ns = wait->ns;

		if (ns <= 0 || (rule->waits && !wait_is_among(wait, rule->waits)) ||
		    (wait_is_stuck(wait) && !rule->explains_stalls))
			continue;
		if (rule->portion)
			ns = fmin(ns, rule->portion(inquiry->snapshot, wait));
		if (ns > 0)
			family_add(&family, wait, ns);
	}
	if (is_large(inquiry, family.ns, rule->burns_cpu)) {
		family_finish(&family);
		if (confirm(inquiry, rule, &family))
			family_claim(&family);
	} else if (rule->waits) {
		for (size_t i = 0; i < family.count; i++)
			if (family.members[i].ns >= family.members[i].wait->ns)
				family.members[i].wait->has_meaning = true;
	}
	family_free(&family);
}

static int by_name(const void *first, const void *second)
{
	return strcmp(((const struct wait *)first)->name.text,
		      ((const struct wait *)second)->name.text);
}

static int by_time(const void *first, const void *second)
{
	const struct unexplained *a = first, *b = second;
	int order = DESCENDING(a->wait_ns, b->wait_ns);

	return order ? order : strcmp(a->name, b->name);
}

/* Takes the waits of one name. Each that is large becomes a finding, though of no known cause. */
static void leave_unexplained(const struct inquiry *inquiry, struct family *family)
{
	struct verdict *verdict = inquiry->verdict;
	struct unexplained *entry = &verdict->unexplained[verdict->unexplained_count];

	if (family->ns <= 0 || family->ns < LISTED_SHARE * verdict->working_ns ||
	    backends_in(inquiry->snapshot, family->ns) < LISTED_BACKENDS ||
	    verdict->unexplained_count == MAX_UNEXPLAINED)
		return;
	family_finish(family);
	memcpy(entry->name, family->name.wait->name.text, sizeof(entry->name));
	entry->wait_ns = family->ns;
	entry->share = fmin(ratio(family->ns, verdict->working_ns), 1);
	entry->is_finding = is_large(inquiry, family->ns, false) &&
			    confirm(inquiry, unknown_rule(family->name.wait), family);
	verdict->unexplained_count++;
}

static void list_unexplained(const struct inquiry *inquiry)
{
	const struct wait_list *list = &inquiry->list;
	struct verdict *verdict = inquiry->verdict;

	if (list->count)
		qsort(list->waits, list->count, sizeof(*list->waits), by_name);
	for (size_t first = 0, next = 0; first < list->count; first = next) {
		struct family family = { 0 };

		for (; next < list->count && !by_name(&list->waits[first], &list->waits[next]);
		     next++)
			if (!list->waits[next].has_meaning && list->waits[next].ns > 0)
				family_add(&family, &list->waits[next], list->waits[next].ns);
		leave_unexplained(inquiry, &family);
		family_free(&family);
	}
	qsort(verdict->unexplained, verdict->unexplained_count, sizeof(*verdict->unexplained),
	      by_time);
}

void verdict_reach(const struct snapshot *snapshot, struct verdict *verdict)
{
	struct inquiry inquiry = { .snapshot = snapshot, .verdict = verdict };
	struct finding cpu = { 0 };

	*verdict = (struct verdict){ 0 };
	verdict_split_time(snapshot, verdict);
	inquiry.list = waits_list(snapshot, verdict);
	for (const struct rule *const *group = rule_groups; *group; group++)
		for (const struct rule *rule = *group; rule->id; rule++)
			try_rule(&inquiry, rule);
	list_unexplained(&inquiry);
	if (cpu_diagnose(snapshot, verdict, &cpu) && is_large(&inquiry, cpu.wait_ns, false))
		keep_finding(verdict, &cpu);
	verdict_headline(snapshot, verdict);
	free(inquiry.list.waits);
}
