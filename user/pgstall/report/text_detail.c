// SPDX-License-Identifier: MIT
/* One lock in full: who held it, what waiting cost, and a drawn histogram. */
#include "pgstall/report/text_detail.h"

#include <inttypes.h>

#include "base/units.h"
#include "base/util.h"
#include "pgstall/model/figures.h"

#define BAR_COLUMNS 50
#define BESIDE_BAR_COLUMNS 36
#define HISTOGRAM_LINES 16
#define PIDS_NAMED 3
#define TAGS_NAMED 5
#define SHARE_WORTH_SAYING 0.01

static const char *const state_words[HOLDER_STATE_COUNT] = {
	[HOLDER_PREEMPTED] = "was preempted",
	[HOLDER_THROTTLED] = "was throttled by its cgroup",
	[HOLDER_FAULTING] = "was in a page fault",
	[HOLDER_SLEEPING] = "was sleeping",
	[HOLDER_STOPPED] = "was stopped",
	[HOLDER_RUNNING] = "was running",
	[HOLDER_UNKNOWN] = "is unknown, or the lock was free",
};

static double share_of_wait(const struct lock_row *row, uint64_t ns)
{
	return row->waits.wait_ns ? (double)ns / (double)row->waits.wait_ns : NAN;
}

static void write_holder_state(FILE *out, const struct lock_row *row, enum holder_state state,
			       uint64_t ns)
{
	double examined = lock_examined_share(row);
	size_t length = 0, named = 0;
	char pids[256] = "";

	for (size_t i = 0; i < row->holder_count && named <= PIDS_NAMED; i++) {
		const struct holder *holder = &row->holders[i];

		if (holder->state != state || !holder->pid)
			continue;
		if (named++ == PIDS_NAMED)
			snprintf(pids + length, sizeof(pids) - length, ", ...");
		else
			length += snprintf(
				pids + length, sizeof(pids) - length, "%s %s (%s)",
				length ? "," : ": pid",
				format_pid(holder->pid, holder->inner_pid).text,
				format_share(share_of_wait(row, holder->wait_ns) / examined).text);
	}
	write_wrapped(out, 2, "%s of %s, the holder %s%s",
		      format_share(share_of_wait(row, ns) / examined).text,
		      examined < 1 ? "that part" : "this wait", state_words[state],
		      state == HOLDER_RUNNING && !named ? " (inferred)" : pids);
}

static void write_holders(FILE *out, const struct lock_row *row, struct lock_figures figures)
{
	double examined = lock_examined_share(row);

	if (examined <= 0)
		write_wrapped(out, 2, "holders: n/a, as the overhead guard had dropped them");
	else if (examined < 1)
		write_wrapped(out, 2,
			      "the overhead guard let holders be sought for %s of this wait",
			      format_share(examined).text);
	figures.holder_ns[HOLDER_UNKNOWN] -=
		MIN(row->waits.unexamined_ns, figures.holder_ns[HOLDER_UNKNOWN]);
	while (examined > 0) {
		enum holder_state most = 0;

		for (int state = 1; state < HOLDER_STATE_COUNT; state++)
			if (figures.holder_ns[state] > figures.holder_ns[most])
				most = state;
		if (!(share_of_wait(row, figures.holder_ns[most]) >=
		      SHARE_WORTH_SAYING * examined) ||
		    !figures.holder_ns[most])
			break;
		write_holder_state(out, row, most, figures.holder_ns[most]);
		figures.holder_ns[most] = 0;
	}
	if (share_of_wait(row, row->waits.runqueue_ns) >= SHARE_WORTH_SAYING)
		write_wrapped(out, 2, "%s of this wait, the waiter had been woken and lacked a CPU",
			      format_share(share_of_wait(row, row->waits.runqueue_ns)).text);
}

static void write_modes(FILE *out, const struct waits *waits)
{
	const char *separator = "  modes:";

	for (int mode = 0; mode < MODE_COUNT; mode++) {
		if (!waits->modes[mode])
			continue;
		fprintf(out, "%s %s %s", separator, format_count((double)waits->modes[mode]).text,
			wait_mode_names[mode]);
		separator = ",";
	}
	fputc('\n', out);
}

static void write_costs(FILE *out, const struct snapshot *snapshot, const struct lock_row *row,
			const struct cost_figures *cost)
{
	const char *event = snapshot->conditions.counters[COUNTER_EVENT].name;
	const struct waits *waits = &row->waits;
	struct cell counts[COUNTER_COUNT];

	for (int i = 0; i < COUNTER_COUNT; i++)
		counts[i] = format_marked(counter_was_multiplexed(snapshot, i) ? "~" : "",
					  format_count(cost->counters[i]));
	if (!isnan(cost->ns))
		write_wrapped(
			out, 2,
			"waiters spent %s off a CPU and %s on one: %s cycles, stalled %s%s%s%s%s",
			format_ns((double)(waits->wait_ns - waits->cpu_ns)).text,
			format_ns(cost->ns).text, counts[COUNTER_CYCLES].text,
			counts[COUNTER_STALLED].text, *event ? ", " : "", event, *event ? " " : "",
			*event ? counts[COUNTER_EVENT].text : "");
	if (waits->hot_overlap)
		write_wrapped(out, 2, "* %s waits overlapped a hot-function window",
			      format_count((double)waits->hot_overlap).text);
	if (waits->under_floor)
		write_wrapped(out, 2, "< %s waits were under the probes' floor",
			      format_count((double)waits->under_floor).text);
}

struct bar {
	uint64_t count;
	double ns;
	unsigned int first, last; /* buckets */
};

/* Merges buckets, by a power of two, until the range in use fits. Returns how many bars. */
static unsigned int bars_build(const struct lock_row *row, struct bar bars[HISTOGRAM_LINES])
{
	unsigned int first = 0, last = HISTOGRAM_BUCKETS - 1, step = 1, count;

	while (first < last && !row->buckets[first])
		first++;
	while (last > first && !row->buckets[last])
		last--;
	/* Bar n ends with bucket n * step, so that its edge is a round number. */
	while (howmany(last, step) - howmany(first, step) >= HISTOGRAM_LINES)
		step *= 2;
	count = howmany(last, step) - howmany(first, step) + 1;
	for (unsigned int i = 0; i < count; i++) {
		unsigned int end = (howmany(first, step) + i) * step;

		bars[i] = (struct bar){ .first = end < step ? 0 : end - step + 1,
					.last = MIN(end, HISTOGRAM_BUCKETS - 1) };
		for (unsigned int bucket = bars[i].first; bucket <= bars[i].last; bucket++) {
			bars[i].count += row->buckets[bucket];
			bars[i].ns += lock_bucket_ns(row, bucket);
		}
	}
	return count;
}

static void write_histogram(FILE *out, const struct lock_row *row, uint64_t floor_ns)
{
	struct bar bars[HISTOGRAM_LINES];
	unsigned int count = bars_build(row, bars);
	int width = MAX(MIN(BAR_COLUMNS, text_columns() - BESIDE_BAR_COLUMNS), 1);
	uint64_t tallest = 1;
	double all_ns = 0;

	for (unsigned int i = 0; i < count; i++) {
		tallest = MAX(tallest, bars[i].count);
		all_ns += bars[i].ns;
	}
	fprintf(out, "  %17s %7s  %*s  %s\n", "WAIT", "WAITS", width, "", "~TIME");
	for (unsigned int i = 0; i < count; i++) {
		uint64_t low = bars[i].first ? histogram_edge(bars[i].first - 1) : 0;
		uint64_t high = histogram_edge(bars[i].last);
		char bar[BAR_COLUMNS + 1] = "";

		memset(bar, '#', howmany(bars[i].count * width, tallest));
		fprintf(out, "  %c %6s - %6s %7s |%-*s| %5s\n", high <= floor_ns ? '<' : ' ',
			format_ns((double)low).text, format_ns((double)high).text,
			format_count((double)bars[i].count).text, width, bar,
			format_share(all_ns > 0 ? bars[i].ns / all_ns : NAN).text);
	}
}

static void write_tags(FILE *out, const struct snapshot *snapshot, const struct lock_row *row)
{
	for (size_t i = 0; i < MIN(row->tag_count, TAGS_NAMED); i++) {
		const struct tag_count *entry = &row->tags[i];
		struct label object = tag_object(snapshot, &entry->tag);

		write_wrapped(out, 2, "~%s waits were for %s %s",
			      format_count((double)entry->waits).text, entry->tag.type,
			      object.text[0] ? object.text : "(others)");
	}
}

void write_lock_detail(FILE *out, const struct snapshot *snapshot, const struct lock_row *row)
{
	struct lock_figures figures;

	lock_figures(snapshot, row, &figures);
	write_wrapped(out, 0, "%s: %s", lock_label(&row->key).text, lock_place(&row->key).text);
	if (row->key.page.relfilenode)
		write_wrapped(out, 2, "%s", page_label(snapshot, &row->key.page).text);
	write_tags(out, snapshot, row);
	write_holders(out, row, figures);
	if (lock_kinds[row->key.kind].has_modes)
		write_modes(out, &row->waits);
	write_costs(out, snapshot, row, &figures.cost);
	if (row->buckets)
		write_histogram(out, row, snapshot->conditions.floor_ns);
}
