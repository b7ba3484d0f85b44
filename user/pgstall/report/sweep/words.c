// SPDX-License-Identifier: MIT
/* Puts a sweep into words. Every cause comes from a verdict; nothing is diagnosed here. */
#include "pgstall/report/sweep/words.h"

#include <math.h>

#include "base/util.h"

#define NOTABLE_PGBENCH_CPUS 0.25
#define NOTABLE_FALL 0.8

const char *const part_words[PART_COUNT] = {
	[PART_CPU] = "On CPU",
	[PART_RUNQUEUE] = "Run queue",
	[PART_LOCKS] = "Light locks",
	[PART_HEAVYWEIGHT] = "Heavy locks",
	[PART_IO] = "I/O",
	[PART_CLIENT] = "Client",
	[PART_OTHER] = "Other",
};

/* For a verdict in which no one finding is the limit. */
static const char *const bottleneck_words[BOTTLENECK_COUNT] = {
	[BOTTLENECK_UNKNOWN] = "Cause unknown",
	[BOTTLENECK_NONE] = "The server keeps up",
	[BOTTLENECK_LOCKS] = "Backends wait for light locks",
	[BOTTLENECK_CPU] = "Backends mostly run queries",
	[BOTTLENECK_HEAVYWEIGHT] = "Backends wait for heavyweight locks",
	[BOTTLENECK_IO] = "Backends wait for I/O",
	[BOTTLENECK_CLIENT] = "Backends wait for their clients",
	[BOTTLENECK_OTHER] = "Backends wait for other processes and timers",
};

struct cell part_share(const struct curve_point *point, enum time_part part)
{
	return format_marked(point->is_estimate[part] ? "~" : "",
			     format_share(point->shares[part]));
}

const char *point_reason(const struct curve_point *point)
{
	if (!point->summary[0])
		return "n/a";
	return point->title[0] ? point->title : bottleneck_words[point->bottleneck];
}

bool stretch_next(const struct curve *curve, struct stretch *stretch)
{
	const struct curve_point *first = stretch->last ? stretch->last + 1 : curve->points;
	const struct curve_point *end = curve->points + curve->point_count, *last = first;

	if (first == end || !first->summary[0])
		return false;
	while (last + 1 < end && !strcmp(point_reason(last + 1), point_reason(first)))
		last++;
	snprintf(stretch->clients.text, sizeof(stretch->clients.text),
		 last == first ? "%d" : "%d-%d", first->clients, last->clients);
	stretch->last = last;
	return true;
}

static const struct curve_point *curve_last(const struct curve *curve)
{
	const struct curve_point *last = curve->points;

	for_each_point(point, curve)
		if (point->run_count)
			last = point;
	return last;
}

/* Just past the knee the queue may still be too short for a finding. */
static const struct curve_point *curve_telling_point(const struct curve *curve)
{
	for_each_point(point, curve)
		if (curve->knee && point > curve->knee && point->title[0])
			return point;
	return curve_last(curve);
}

bool point_is_quoted(const struct curve *curve, const struct curve_point *point)
{
	const struct curve_point *telling = curve_telling_point(curve);

	return point->summary[0] &&
	       (point == telling || (point == curve_last(curve) && point->id[0] &&
				     strcmp(point->id, telling->id) != 0));
}

struct prose point_quote(const struct curve_point *point)
{
	struct prose quote = { "" };

	prose_add(&quote, "With %d client%s: %s", point->clients, plural(point->clients),
		  point->summary);
	return quote;
}

struct prose point_advice(const struct curve_point *point)
{
	struct prose advice = { "" };

	if (point->next_step[0])
		prose_add(&advice, "%s", point->next_step);
	if (point->pgbench_cpus >= NOTABLE_PGBENCH_CPUS &&
	    (point->bottleneck == BOTTLENECK_CPU || point->bottleneck == BOTTLENECK_CLIENT))
		prose_add(&advice, "pgbench itself used %.1f CPUs of this host.",
			  point->pgbench_cpus);
	return advice;
}

struct prose curve_setting(const struct curve *curve)
{
	struct prose setting = { "" };

	if (curve->cpus > 0)
		prose_add(&setting, "PostgreSQL %s on %g CPU%s%s", curve->version, curve->cpus,
			  plural(curve->cpus), curve->workload[0] ? ":" : "");
	else
		prose_add(&setting, "PostgreSQL %s%s", curve->version,
			  curve->workload[0] ? ":" : "");
	if (curve->workload[0])
		prose_add(&setting, "%s", curve->workload);
	return setting;
}

struct prose curve_scaling(const struct curve *curve)
{
	const struct curve_point *knee = curve->knee, *last = curve_last(curve);
	struct prose prose = { "" };

	if (!curve->has_verdicts) {
		prose_add(&prose, "This sweep was saved without verdicts; run it again for them.");
		return prose;
	}
	if (knee)
		prose_add(&prose, "Scaling stops %s %d client%s, with %s tps.",
			  knee == curve->points && knee->clients > 1 ? "by" : "at", knee->clients,
			  plural(knee->clients), format_count(knee->tps).text);
	else if (last > curve->points)
		prose_add(&prose, "Throughput still grows at %d clients, with %s tps.",
			  last->clients, format_count(last->tps).text);
	if (knee && last->tps < NOTABLE_FALL * knee->tps)
		prose_add(&prose, "It falls to %s at %d.", format_count(last->tps).text,
			  last->clients);
	return prose;
}

struct prose curve_conclusion(const struct curve *curve)
{
	struct prose prose = curve_scaling(curve);

	for_each_point(point, curve)
		if (point_is_quoted(curve, point))
			prose_add(&prose, "%s", point_quote(point).text);
	return prose;
}

struct prose run_collapse(const struct curve_point *point, const struct curve_run *run)
{
	struct prose prose = { "" };

	prose_add(&prose, "Run %d with %d client%s collapsed: %s tps, against %s",
		  (int)(run - point->runs) + 1, point->clients, plural(point->clients),
		  format_count(run->tps).text, format_count(run->expected_tps).text);
	if (run->reference_clients == point->clients)
		prose_add(&prose, "in the others.");
	else
		prose_add(&prose, "with %.0f client%s.", run->reference_clients,
			  plural(run->reference_clients));
	if (run->lock_name[0])
		prose_add(&prose, "%s (%s) differed: %s of waiting a transaction, against %s.",
			  run->lock_name, run->lock_kind, format_ns(run->wait_ns).text,
			  format_ns(run->usual_wait_ns).text);
	else if (run->summary[0])
		prose_add(&prose, "%s", run->summary);
	return prose;
}

struct prose overlay_title(const struct overlay *overlay)
{
	const struct curve *curve = overlay_latest(overlay);
	struct prose title = { "" };

	prose_add(&title, "Throughput as clients grow%s", curve->label[0] ? ":" : "");
	if (curve->label[0])
		prose_add(&title, "%s", curve->label);
	if (overlay->curve_count > 1)
		prose_add(&title, "against %s", overlay->curves[0]->label);
	return title;
}

struct cell change_percent(const struct change *change)
{
	struct cell cell;

	snprintf(cell.text, sizeof(cell.text), "%+.0f%%", round(100 * (change->ratio - 1)) + 0.0);
	return cell;
}

const char *change_certainty(const struct change *change)
{
	if (!change->has_spread)
		return "too few runs to judge";
	if (change->runs_overlap)
		return "the runs overlap";
	return change->ratio > 1 ? "every run is faster" : "every run is slower";
}

struct prose overlay_conclusion(const struct overlay *overlay)
{
	const struct curve *before = overlay->curves[0], *after = overlay_latest(overlay);
	struct change change, largest = { .ratio = 1 };
	struct prose prose = { "" };

	if (before == after)
		return prose;
	for (size_t i = 0; i < overlay->column_count; i++)
		if (overlay_change(overlay, overlay->clients[i], &change) &&
		    fabs(log(change.ratio)) >= fabs(log(largest.ratio)))
			largest = change;
	if (largest.after)
		prose_add(&prose, "From %s to %s, the largest change is %s, with %d client%s: %s.",
			  before->label, after->label, change_percent(&largest).text,
			  largest.after->clients, plural(largest.after->clients),
			  change_certainty(&largest));
	else
		prose_add(&prose, "The sweeps have no client count in common.");
	if (before->workload[0] && after->workload[0] &&
	    strcmp(before->workload, after->workload) != 0)
		prose_add(&prose, "Their pgbench commands differ.");
	if (fabs(before->cpus - after->cpus) > 0)
		prose_add(&prose, "Their servers had %g and %g CPUs.", before->cpus, after->cpus);
	return prose;
}
