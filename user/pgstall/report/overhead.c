// SPDX-License-Identifier: MIT
/* Words for the tracer's cost. They come from the sums, so they hold for merged snapshots too. */
#include "pgstall/report/overhead.h"

#include <math.h>

struct cell format_overhead(double share)
{
	struct cell cell = format_share(share);

	if (share < 0.1)
		snprintf(cell.text, sizeof(cell.text), "%g%%", round(share * 1e5) / 1e3);
	if (share >= 0.001 && share < 0.1)
		snprintf(cell.text, sizeof(cell.text), "%.2g%%", 100 * share);
	return cell;
}

static void note_drop(const struct snapshot *snapshot, struct conditions *conditions,
		      const char *what, uint64_t off_ns, const char *effect)
{
	bool throughout = off_ns >= snapshot->length_ns;
	char reason[sizeof(conditions->unavailable->reason)];

	if (!off_ns)
		return;
	snprintf(
		reason, sizeof(reason),
		"the overhead guard dropped them for %s of the time%s%s; a larger --max-overhead, or off, keeps them",
		throughout ? "all"
			   : format_share((double)off_ns / (double)snapshot->length_ns).text,
		throughout ? "" : ", so ", throughout ? "" : effect);
	conditions_lack(conditions, what, reason);
}

void conditions_with_drops(const struct snapshot *snapshot, struct conditions *conditions)
{
	*conditions = snapshot->conditions;
	/* That tracer has nothing for the guard to drop, and says itself what it lacks. */
	if (conditions->basic_tracer)
		return;
	note_drop(snapshot, conditions, "LWLock acquisitions and hash lookups",
		  snapshot->overhead.hot_off_ns,
		  conditions->hot == HOT_EXACT ? "their counts are lower bounds"
					       : "any estimate is stretched from the rest");
	note_drop(snapshot, conditions, "page faults with a spinlock held",
		  snapshot->overhead.faults_off_ns, "they are known only for the rest");
	note_drop(snapshot, conditions, "holders, and page faults with a spinlock held",
		  snapshot->overhead.detail_off_ns, "they are known only for the rest");
}

const char *calls_mark(const struct snapshot *snapshot)
{
	if (snapshot->conditions.hot == HOT_SAMPLED)
		return "~";
	return calls_have_gaps(snapshot) ? ">" : "";
}

const char *detail_mark(const struct snapshot *snapshot)
{
	return snapshot->overhead.detail_off_ns ? ">" : "";
}

void write_overhead(FILE *out, const struct snapshot *snapshot)
{
	const struct overhead *overhead = &snapshot->overhead;
	double budget = snapshot->conditions.max_overhead;

	if (!overhead->base_ns)
		return;
	write_wrapped(
		out, 0,
		"Tracing cost ~%s of %s (%s%s): %s in pgstall, ~%s in wait probes, ~%s in scheduler and fault hooks, ~%s in hot probes%s.",
		format_overhead(overhead_share(overhead)).text,
		overhead->base_ns > snapshot->length_ns ? "the server's CPU time" : "one CPU",
		budget > 0 ? "budget " : "no budget",
		budget > 0 ? format_overhead(budget).text : "",
		format_ns((double)overhead->costs[COST_TRACER]).text,
		format_ns((double)overhead->costs[COST_WAIT_PROBES]).text,
		format_ns((double)overhead->costs[COST_HOOKS]).text,
		format_ns(
			(double)(overhead->costs[COST_HOT_PROBES] + overhead->costs[COST_SAMPLES]))
			.text,
		snapshot->conditions.has_profile ? " and samples" : "");
}
