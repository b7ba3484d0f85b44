// SPDX-License-Identifier: MIT
/* The default text report, whose tables share what the verdict leaves of one screen. */
#include "base/util.h"
#include "pgstall/model/figures.h"
#include "pgstall/report/output.h"
#include "pgstall/report/sheet.h"
#include "pgstall/report/text_detail.h"
#include "pgstall/report/text_groups.h"
#include "pgstall/report/text_hint.h"
#include "pgstall/report/text_notes.h"
#include "pgstall/report/text_time.h"
#include "pgstall/report/write_verdict.h"

#define BRIEF_LINES 40
#define VERDICT_LINES 14

/* The verdict gives way so that the first table that matters has at least this much room. */
#define LEAST_TABLE_LINES 8

#define LOCK_COLUMNS 30
#define LOCK_FORMAT " %6s %7s %7s  "
#define HOLDERS_COLUMNS 45

/* After its first rows, the table ends at a lock with under this share of the first one's time. */
#define LEAST_LOCKS 3
#define LEAST_LOCK_SHARE 0.01

struct brief {
	const struct snapshot *snapshot;
	const struct snapshot *locks; /* the same, with one row for each lock */
	bool cut;		      /* the user has not chosen the number of rows */
};

static double lock_time_ns(const struct lock_row *row)
{
	return (double)row->waits.wait_ns + (double)row->waits.open_ns;
}

static void write_lock(FILE *out, const struct snapshot *snapshot, const struct lock_row *row)
{
	const char *bound = row->waits.lower_bound ? ">" : "";
	struct label about = lock_about(snapshot, row);

	write_fitted(out, lock_label(&row->key).text, LOCK_COLUMNS);
	fprintf(out, LOCK_FORMAT "%s\n", format_count((double)row->waits.count).text,
		format_marked(bound, format_ns(lock_time_ns(row))).text,
		format_wait(snapshot, row, lock_quantile(row, 0.99)).text,
		holders_label(snapshot, row, HOLDERS_COLUMNS).text);
	write_wrapped(out, 2, "%s", about.text);
}

static void add_locks(FILE *out, const struct brief *brief, size_t rows)
{
	const struct lock_row *row, *first = NULL;
	size_t count = 0;

	for_each_row(row, brief->locks->locks) {
		if (!lock_was_waited_for(row))
			continue;
		if (count++ == rows || (first && brief->cut && count > LEAST_LOCKS &&
					lock_time_ns(row) < LEAST_LOCK_SHARE * lock_time_ns(first)))
			break;
		if (!first)
			fprintf(out, "\n%-*s" LOCK_FORMAT "HOLDER\n", LOCK_COLUMNS, "LOCK", "WAITS",
				"TOTAL", "P99");
		first = first ?: row;
		write_lock(out, brief->locks, row);
	}
}

static void add_groups(FILE *out, const struct brief *brief, size_t rows)
{
	if (brief->snapshot->conditions.by > BY_CLASS)
		write_groups(out, brief->snapshot, rows);
}

static void add_sessions(FILE *out, const struct brief *brief, size_t rows)
{
	if (brief->snapshot->conditions.by == BY_BACKEND)
		write_sessions(out, brief->snapshot, rows, brief->cut);
}

static void add_statements(FILE *out, const struct brief *brief, size_t rows)
{
	const struct snapshot *snapshot = brief->snapshot;

	/* The table of --by query has the same rows, unless the server computes no query ids. */
	if (snapshot->conditions.by != BY_QUERY || !snapshot->statements ||
	    !snapshot->statements->key.owner.who.query_id)
		write_statements(out, snapshot, rows, brief->cut);
}

static void add_wait_events(FILE *out, const struct brief *brief, size_t rows)
{
	write_wait_events(out, brief->snapshot, rows, brief->cut);
}

static void add_lock_roots(FILE *out, const struct brief *brief, size_t rows)
{
	write_lock_roots(out, brief->snapshot, rows);
}

static void add_hint_spins(FILE *out, const struct brief *brief, size_t rows)
{
	write_hint_spins(out, brief->snapshot, rows);
}

/* In the order in which they are shown. */
enum section {
	WAIT_EVENTS,
	LOCK_ROOTS,
	LOCKS,
	HINT_SPINS,
	GROUPS,
	SESSIONS,
	STATEMENTS,
	SECTION_COUNT,
};

/* Each writes an empty line and a table of at most that many rows, or nothing. */
static void (*const section_writers[SECTION_COUNT])(FILE *, const struct brief *, size_t) = {
	[WAIT_EVENTS] = add_wait_events,
	[LOCK_ROOTS] = add_lock_roots,
	[LOCKS] = add_locks,
	[GROUPS] = add_groups,
	[SESSIONS] = add_sessions,
	[STATEMENTS] = add_statements,
	[HINT_SPINS] = add_hint_spins,
};

/* The order in which tables get room: each step lets one grow to that many rows, if they fit. */
static const struct step {
	enum section section;
	size_t rows;
} steps[] = {
	{ GROUPS, 2 },	   { SESSIONS, 2 },   { WAIT_EVENTS, 2 }, { LOCK_ROOTS, 1 },
	{ LOCKS, 2 },	   { GROUPS, 5 },     { SESSIONS, 5 },	  { WAIT_EVENTS, 3 },
	{ LOCKS, 3 },	   { STATEMENTS, 2 }, { LOCK_ROOTS, 2 },  { WAIT_EVENTS, 5 },
	{ GROUPS, 10 },	   { SESSIONS, 10 },  { LOCKS, 5 },	  { STATEMENTS, 3 },
	{ LOCK_ROOTS, 3 }, { HINT_SPINS, 3 },
};

/* Frees the sheet, and returns its lines with the empty one that goes before them. */
static int lines_taken(struct sheet *sheet)
{
	int lines;

	sheet_split(sheet);
	lines = sheet->count ? sheet->count + 1 : 0;
	sheet_free(sheet);
	return lines;
}

static void rows_allot(const struct brief *brief, int room, size_t rows[SECTION_COUNT])
{
	int lines[SECTION_COUNT] = { 0 };

	for (const struct step *step = steps; step < steps + ARRAY_SIZE(steps); step++) {
		enum section section = step->section;

		/* More rows can take no more lines, where the last replaces "and 1 more". */
		for (size_t tried = step->rows; tried > rows[section]; tried--) {
			struct sheet sheet;
			int added;

			section_writers[section](sheet_open(&sheet), brief, tried);
			added = lines_taken(&sheet) - lines[section];
			if (added > room)
				continue;
			rows[section] = tried;
			lines[section] += added;
			room -= added;
		}
	}
}

static void write_overview(FILE *out, const struct snapshot *snapshot, const struct vitals *vitals)
{
	fputc('\n', out);
	write_heading(out, snapshot, vitals);
	write_time_parts(out, snapshot);
}

void output_text_brief(FILE *out, const struct snapshot *snapshot, const struct snapshot *locks,
		       const struct output_options *options)
{
	const struct brief brief = { snapshot, locks, !options->top };
	size_t rows[SECTION_COUNT] = { 0 };
	int room = BRIEF_LINES;
	struct sheet sheet;

	write_overview(sheet_open(&sheet), snapshot, options->vitals);
	room -= lines_taken(&sheet);
	write_notes_brief(sheet_open(&sheet), locks);
	room -= lines_taken(&sheet);
	room -= write_verdict_brief(out, snapshot,
				    MAX(MIN(VERDICT_LINES, room - LEAST_TABLE_LINES), 1));
	write_overview(out, snapshot, options->vitals);
	if (brief.cut)
		rows_allot(&brief, room, rows);
	for (int section = 0; section < SECTION_COUNT; section++)
		if (options->top || rows[section])
			section_writers[section](out, &brief,
						 (size_t)options->top ?: rows[section]);
	fputc('\n', out);
	write_notes_brief(out, locks);
}
