// SPDX-License-Identifier: MIT
/* One lock: who held it, what waiting cost, and a drawn histogram. */
#include "pgstall/report/text_detail.h"

#include <inttypes.h>

#include "base/units.h"
#include "base/util.h"
#include "pgstall/model/figures.h"
#include "pgstall/report/text_histogram.h"

#define PIDS_NAMED 3
#define TAGS_NAMED 5
#define SHARE_WORTH_SAYING 0.01
#define PART_WORTH_SAYING 10 /* a brief report names a tag, or open waits, from a tenth up */

static const char *const state_words[HOLDER_STATE_COUNT] = {
	[HOLDER_PREEMPTED] = "was preempted",
	[HOLDER_THROTTLED] = "was throttled by its cgroup",
	[HOLDER_FAULTING] = "was in a page fault",
	[HOLDER_SLEEPING] = "was sleeping",
	[HOLDER_STOPPED] = "was stopped",
	[HOLDER_RUNNING] = "was running",
	[HOLDER_UNKNOWN] = "is unknown, or the lock was free",
};

struct cell format_wait(const struct snapshot *snapshot, const struct lock_row *row, double ns)
{
	if (ns <= (double)snapshot->conditions.floor_ns)
		return format_marked("<", format_ns((double)snapshot->conditions.floor_ns));
	return format_marked(row->waits.lower_bound ? ">" : "", format_ns(ns));
}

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

/* Leaves in `holder_ns` only the time for which a holder was sought, if that is enough to judge. */
static void holders_examined(const struct lock_row *row, uint64_t holder_ns[HOLDER_STATE_COUNT])
{
	memset(holder_ns, 0, HOLDER_STATE_COUNT * sizeof(*holder_ns));
	for (size_t i = 0; lock_holders_known(row) && i < row->holder_count; i++)
		holder_ns[row->holders[i].state] += row->holders[i].wait_ns;
	holder_ns[HOLDER_UNKNOWN] -= MIN(row->waits.unexamined_ns, holder_ns[HOLDER_UNKNOWN]);
}

/* The state with the most time, or -1 if none has enough to be worth saying. */
static int state_next(const struct lock_row *row, const uint64_t holder_ns[HOLDER_STATE_COUNT])
{
	int most = 0;

	for (int state = 1; state < HOLDER_STATE_COUNT; state++)
		if (holder_ns[state] > holder_ns[most])
			most = state;
	return holder_ns[most] && share_of_wait(row, holder_ns[most]) >= SHARE_WORTH_SAYING ? most
											    : -1;
}

/*
 * " (pid 812)" if one process has most of that state's time, and otherwise how many share it:
 * " (9+ pids)" if some of the time has no pid, as after a recording has left out the lesser ones.
 */
static struct label pids_label(const struct lock_row *row, enum holder_state state, uint64_t ns)
{
	const struct holder *first = NULL;
	bool has_unnamed = false;
	size_t count = 0;

	for (const struct holder *holder = row->holders; holder < row->holders + row->holder_count;
	     holder++) {
		has_unnamed |= holder->state == state && !holder->pid;
		if (holder->state != state || !holder->pid)
			continue;
		first = first ?: holder;
		count++;
	}
	if (first && first->wait_ns >= ns / 2)
		return label_of(" (pid %s)", format_pid(first->pid, first->inner_pid).text);
	return count > 1 ? label_of(" (%zu%s pids)", count, has_unnamed ? "+" : "")
			 : (struct label){ "" };
}

struct label holders_label(const struct snapshot *snapshot, const struct lock_row *row, int columns)
{
	uint64_t holder_ns[HOLDER_STATE_COUNT], woken_ns = row->waits.runqueue_ns;
	struct label label = { "" };

	if (snapshot->conditions.basic_tracer)
		return (struct label){ "n/a on this kernel" };
	if (!lock_holders_known(row))
		return (struct label){ "n/a: the overhead guard dropped holders" };
	holders_examined(row, holder_ns);
	/* Each share is of the whole wait, so that none is stretched over unexamined time. */
	for (bool fits = true; fits;) {
		int state = state_next(row, holder_ns);
		const char *mark = row->waits.unexamined_ns ? ">" : "";
		struct label part;

		if (share_of_wait(row, woken_ns) >= SHARE_WORTH_SAYING &&
		    (state < 0 || woken_ns > holder_ns[state])) {
			part = label_of("waiter lacked CPU %s",
					format_share(share_of_wait(row, woken_ns)).text);
			woken_ns = 0;
		} else if (state >= 0) {
			part = label_of("%s %s%s%s", holder_state_names[state], mark,
					format_share(share_of_wait(row, holder_ns[state])).text,
					strchr(label.text, '(')
						? ""
						: pids_label(row, state, holder_ns[state]).text);
			holder_ns[state] = 0;
		} else {
			break;
		}
		fits = label_extend(&label, part.text, columns);
	}
	return label.text[0] ? label : (struct label){ "n/a" };
}

struct label lock_about(const struct snapshot *snapshot, const struct lock_row *row)
{
	struct label about = { "" };

	if (row->key.page.relfilenode)
		about = page_label(snapshot, &row->key.page);
	else if (!lock_kinds[row->key.kind].is_implied)
		about = lock_place(&row->key);
	else if (row->tag_count && !tag_is_sum(&row->tags->tag) &&
		 row->tags->waits > 1 + row->waits.count / PART_WORTH_SAYING)
		about = label_of("~%s waits were for %s %s",
				 format_count((double)row->tags->waits).text, row->tags->tag.type,
				 tag_object(snapshot, &row->tags->tag).text);
	/* A few waits are open at the end of any busy trace. They matter if they are a hang. */
	if (row->waits.open && row->waits.open_ns >= row->waits.wait_ns / PART_WORTH_SAYING)
		about = label_of("%s%s%" PRIu64 " still waiting, for %s in all so far", about.text,
				 about.text[0] ? "; " : "", row->waits.open,
				 format_ns((double)row->waits.open_ns).text);
	return about;
}

static void write_holders(FILE *out, const struct lock_row *row)
{
	double examined = lock_examined_share(row);
	uint64_t holder_ns[HOLDER_STATE_COUNT];

	if (examined <= 0)
		write_wrapped(out, 2, "holders: n/a, as the overhead guard had dropped them");
	else if (examined < 1)
		write_wrapped(out, 2,
			      "%sthe overhead guard let holders be sought for %s of this wait",
			      lock_holders_known(row) ? "" : "holders: n/a, as ",
			      format_share(examined).text);
	holders_examined(row, holder_ns);
	for (int state; (state = state_next(row, holder_ns)) >= 0; holder_ns[state] = 0)
		write_holder_state(out, row, state, holder_ns[state]);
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
	if (!snapshot->conditions.basic_tracer)
		write_holders(out, row);
	if (lock_kinds[row->key.kind].has_modes)
		write_modes(out, &row->waits);
	write_costs(out, snapshot, row, &figures.cost);
	if (row->buckets)
		write_histogram(out, row->buckets, row->waits.max_ns,
				snapshot->conditions.floor_ns);
}
