// SPDX-License-Identifier: MIT
/* Builds, sorts and lays out the tables of `pgstall top`. */
#include "pgstall/report/top/table.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/model/figures.h"
#include "pgstall/model/groups.h"
#include "pgstall/report/overhead.h"

#define CELL_COLUMNS 8
#define LEAST_LABEL_COLUMNS 22
#define LEAST_WHOLE_LABEL_COLUMNS 24 /* of a table without notes */
#define MOST_LABEL_COLUMNS 40
#define LEAST_NOTE_COLUMNS 16

static const char *const lock_headings[] = { "TOTAL", "WAITS",	"TIME%", "OPEN", "P99", "MAX",
					     "P50",   "SLEEPS", "SPINS", "ACQS", NULL };
static const char *const group_headings[] = { "CAUSED", "SHARE", "WAITED", "WAITS", NULL };

bool topic_equals(const struct topic *a, const struct topic *b)
{
	return !memcmp(&a->key, &b->key, sizeof(a->key)) && !strcmp(a->label.text, b->label.text);
}

void table_init(struct table *table, const char *title, const char *const *headings,
		const char *note_heading)
{
	*table = (struct table){ .headings = headings, .note_heading = note_heading };
	for (size_t i = 0; title[i]; i++)
		table->title[i] = (char)toupper(title[i]);
	while (headings[table->column_count])
		table->column_count++;
}

void fill(struct filler *filler, const char *mark, struct cell (*format)(double), double value)
{
	filler->entry->cells[filler->column] = format_marked(mark, format(value));
	filler->entry->values[filler->column++] = isnan(value) ? -1 : value;
}

static void fill_wait(struct filler *filler, const struct snapshot *snapshot, const char *bound,
		      double ns)
{
	double floor_ns = (double)snapshot->conditions.floor_ns;

	fill(filler, ns <= floor_ns ? "<" : bound, format_ns, ns <= floor_ns ? floor_ns : ns);
}

static struct label lock_note(const struct snapshot *snapshot, const struct lock_key *key)
{
	struct label note = { "" };

	if (key->page.relfilenode)
		return page_label(snapshot, &key->page);
	memcpy(note.text, key->function, sizeof(key->function));
	return note;
}

static void add_lock(struct table *table, const struct snapshot *snapshot,
		     const struct lock_row *row)
{
	struct entry *entry = ARRAY_APPEND(table->entries, table->count);
	const struct waits *waits = &row->waits;
	const char *bound = waits->lower_bound ? ">" : "";
	struct filler filler = { entry, 0 };
	struct lock_figures figures;

	lock_figures(snapshot, row, &figures);
	entry->topic = (struct topic){ row->key, lock_label(&row->key) };
	entry->note = lock_note(snapshot, &row->key);
	fill(&filler, bound, format_ns, (double)waits->wait_ns);
	/* Sort by open waits too: in a hang no wait ends, and the stuck lock must come first. */
	entry->values[0] += (double)waits->open_ns;
	fill(&filler, waits->hot_overlap ? "*" : "", format_count, (double)waits->count);
	fill(&filler, "", format_share, figures.backend_share);
	fill(&filler, "", format_count, (double)waits->open);
	fill_wait(&filler, snapshot, bound, figures.p99_ns);
	fill_wait(&filler, snapshot, bound, figures.max_ns);
	fill_wait(&filler, snapshot, bound, figures.p50_ns);
	fill(&filler, "", format_count, figures.sleeps);
	fill(&filler, bound, format_count, figures.spins);
	fill(&filler, row->acquires_partial ? "~" : calls_mark(snapshot), format_count,
	     figures.acquires.count);
}

static struct entry *add_group(struct table *table, const struct snapshot *snapshot,
			       const struct group *group, double all_ns)
{
	struct filler filler = { ARRAY_APPEND(table->entries, table->count), 0 };
	double caused_ns = group_caused_ns(snapshot, group);
	const char *mark = detail_mark(snapshot);

	fill(&filler, mark, format_ns, caused_ns);
	fill(&filler, *mark ? "~" : "", format_share, all_ns > 0 ? caused_ns / all_ns : NAN);
	fill(&filler, "", format_ns, (double)group->wait_ns);
	fill(&filler, "", format_count, (double)group->waits);
	return filler.entry;
}

static void add_groups(struct table *table, const struct snapshot *snapshot)
{
	double all_ns = snapshot_examined_ns(snapshot);
	size_t count;
	struct group *groups = snapshot_groups(snapshot, &count);

	for (const struct group *group = groups; group < groups + count; group++) {
		const struct lock_row *row =
			group->held_ns > group->wait_ns ? group->most_held : group->most_waited;
		struct entry *entry;

		if (!row)
			continue;
		entry = add_group(table, snapshot, group, all_ns);
		entry->topic.label = who_label(snapshot, &group->who, snapshot->conditions.by);
		entry->note = lock_label(&row->key);
	}
	free(groups);
}

void table_build(struct table *table, const struct snapshot *snapshot)
{
	enum grouping by = snapshot->conditions.by;
	const struct lock_row *row;

	if (!is_by_lock(by)) {
		table_init(table, grouping_names[by], group_headings, "MAINLY ON");
		add_groups(table, snapshot);
		return;
	}
	table_init(table, grouping_names[by], lock_headings, "WHERE");
	for_each_row(row, snapshot->locks)
		if (lock_was_waited_for(row))
			add_lock(table, snapshot, row);
}

static bool is_of_group(const struct snapshot *snapshot, const struct who *who,
			const struct topic *group)
{
	return !strcmp(who_label(snapshot, who, snapshot->conditions.by).text, group->label.text);
}

/* A lock's row with only the waits that the group suffered, and the holds that it made. */
static void sum_for_group(struct snapshot *sums, const struct snapshot *snapshot,
			  const struct lock_row *row, const struct topic *group)
{
	struct lock_key key = row->key;

	key.waiter = (struct who){ 0 };
	if (row->waits.count && is_of_group(snapshot, &row->key.waiter, group))
		lock_add_waits(snapshot_lock(sums, &key), &row->waits, row->buckets);
	for (const struct holder *holder = row->holders; holder != row->holders + row->holder_count;
	     holder++)
		if ((holder->pid || !who_is_nobody(&holder->who)) &&
		    is_of_group(snapshot, &holder->who, group))
			lock_add_holder(snapshot_lock(sums, &key), 0, HOLDER_UNKNOWN,
					holder->wait_ns);
}

void table_build_for_group(struct table *table, const struct snapshot *snapshot,
			   const struct topic *group)
{
	double all_ns = snapshot_examined_ns(snapshot);
	struct snapshot sums = { 0 };
	const struct lock_row *row;

	table_init(table, grouping_names[BY_LOCK], group_headings, "WHERE");
	for_each_row(row, snapshot->locks)
		sum_for_group(&sums, snapshot, row, group);
	snapshot_rank(&sums);
	for_each_row(row, sums.locks) {
		struct group figures = { .waits = row->waits.count,
					 .wait_ns = row->waits.wait_ns,
					 .held_ns = row->holder_count ? row->holders->wait_ns : 0 };
		struct entry *entry = add_group(table, snapshot, &figures, all_ns);

		entry->topic.label = lock_label(&row->key);
		entry->note = lock_note(snapshot, &row->key);
	}
	snapshot_clear(&sums);
}

static int entry_compare(const void *first, const void *second, void *context)
{
	const struct entry *a = first, *b = second;
	const struct order *order = context;
	int column = order->sort - 1;
	int result = order->sort ? DESCENDING(a->values[column], b->values[column])
				 : strverscmp(a->topic.label.text, b->topic.label.text);

	if (!result)
		result = DESCENDING(b->rank, a->rank);
	return order->reversed ? -result : result;
}

void table_sort(struct table *table, struct order order)
{
	for (size_t i = 0; i < table->count; i++)
		table->entries[i].rank = i;
	if (table->count)
		qsort_r(table->entries, table->count, sizeof(*table->entries), entry_compare,
			&order);
}

struct widths {
	int label, figures, note;
};

/*
 * The note on what a lock protects says more than the last figures, so it gets room before they do.
 */
static struct widths widths_for(const struct table *table, int width)
{
	int least = MIN(table->column_count, 4), spare;
	struct widths widths = { .figures = (width - LEAST_LABEL_COLUMNS - LEAST_NOTE_COLUMNS) /
					    CELL_COLUMNS };

	if (!table->note_heading) {
		widths.figures = MAX(MIN((width - LEAST_WHOLE_LABEL_COLUMNS) / CELL_COLUMNS,
					 table->column_count),
				     1);
		widths.label =
			MIN(MAX(width - widths.figures * CELL_COLUMNS, 4), MOST_LABEL_COLUMNS);
		return widths;
	}
	if (widths.figures < least) {
		widths.figures = MAX(MIN((width - LEAST_LABEL_COLUMNS) / CELL_COLUMNS, least), 1);
		widths.label = MAX(width - widths.figures * CELL_COLUMNS, 4);
		return widths;
	}
	/* Of the width beyond 80 columns, half goes to figures and half to the label and note. */
	if (width > 80)
		widths.figures = MIN(widths.figures, 5 + (width - 80) / (2 * CELL_COLUMNS));
	widths.figures = MIN(widths.figures, table->column_count);
	spare = width - widths.figures * CELL_COLUMNS - LEAST_LABEL_COLUMNS - LEAST_NOTE_COLUMNS;
	widths.label = MIN(LEAST_LABEL_COLUMNS + spare / 2, MOST_LABEL_COLUMNS);
	widths.note = width - widths.figures * CELL_COLUMNS - widths.label - 1;
	return widths;
}

int table_columns_shown(const struct table *table, int width)
{
	return widths_for(table, width).figures;
}

static void write_line(FILE *out, const char *label, const struct cell *cells, const char *note,
		       struct widths widths)
{
	write_fitted(out, label, widths.label);
	for (int i = 0; i < widths.figures; i++)
		fprintf(out, " %*s", CELL_COLUMNS - 1, cells[i].text);
	if (widths.note) {
		fputc(' ', out);
		write_fitted(out, note, widths.note);
	}
	fputc('\n', out);
}

void table_write_heading(FILE *out, const struct table *table, const struct order *order, int width)
{
	struct cell cells[1 + MOST_COLUMNS] = { 0 };

	for (int i = 0; i <= table->column_count; i++) {
		const char *mark = !order || order->sort != i ? "" : order->reversed ? "^" : "v";

		snprintf(cells[i].text, sizeof(cells[i].text), "%s%s", mark,
			 i ? table->headings[i - 1] : table->title);
	}
	write_line(out, cells[0].text, cells + 1, table->note_heading, widths_for(table, width));
}

void table_write_entry(FILE *out, const struct table *table, const struct entry *entry, int width)
{
	write_line(out, entry->topic.label.text, entry->cells, entry->note.text,
		   widths_for(table, width));
}
