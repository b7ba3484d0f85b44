// SPDX-License-Identifier: MIT
/* Lays out the screen: a status line, the verdict and a view or else a page, and the keys. */
#include "base/util.h"
#include "pgstall/report/overhead.h"
#include "pgstall/report/sheet.h"
#include "pgstall/report/top/pages.h"
#include "pgstall/report/top/terminal.h"
#include "pgstall/report/top/time_tables.h"
#include "pgstall/report/top/top.h"
#include "pgstall/report/write_verdict.h"

#define MOST_VERDICT_LINES 12
#define TIME_LINES 2
#define TAB_LINES 1
#define WARNING_LINES 3

/* On a screen with fewer lines, the summary is left out to make room for the table. */
#define LEAST_LINES_FOR_SUMMARY 12

/*
 * How long a warning is shown. The tracer repeats one that still holds a little sooner than this.
 */
#define WARNING_NS (12 * NS_PER_S)

/* Puts the first lines of a sheet on the screen, and frees it. */
static void sheet_put(struct sheet *sheet, int line, int most, enum style style)
{
	sheet_split(sheet);
	/* Join the last line shown to the next, so that the reader sees text being cut off. */
	if (most && sheet->count > most)
		sheet->lines[most][-1] = ' ';
	for (int i = 0; i < MIN(sheet->count, most); i++)
		terminal_put(line + i, style, sheet->lines[i]);
	sheet_free(sheet);
}

static void warning_write(struct sheet *sheet, const struct top *top)
{
	write_wrapped(sheet_open(sheet), 0, "WARNING: %s", top->warning);
}

static int warning_lines(const struct top *top)
{
	struct sheet sheet;
	int lines;

	if (!top->warning[0] || clock_ns(CLOCK_MONOTONIC) - top->warning_ns > WARNING_NS)
		return 0;
	warning_write(&sheet, top);
	sheet_split(&sheet);
	lines = MIN(sheet.count, terminal_lines() < LEAST_LINES_FOR_SUMMARY ? 1 : WARNING_LINES);
	sheet_free(&sheet);
	return lines;
}

/* The verdict keeps its lines even if it needs fewer, so that the table does not jump. */
static int verdict_lines(void)
{
	return MIN(1 + (terminal_lines() - LEAST_LINES_FOR_SUMMARY) * 2 / 3, MOST_VERDICT_LINES);
}

static int summary_lines(const struct top *top)
{
	return top->page == PAGE_TABLE && terminal_lines() >= LEAST_LINES_FOR_SUMMARY
		       ? verdict_lines() + TIME_LINES + TAB_LINES
		       : 0;
}

/* Where the rows of the table, or the lines of a page, begin. */
static int body_start(const struct top *top)
{
	return 1 + warning_lines(top) + summary_lines(top) +
	       (top->page == PAGE_TABLE && top->table.column_count);
}

int top_body_lines(const struct top *top)
{
	return MAX(terminal_lines() - body_start(top) - 1, 1);
}

static void draw_status(const struct top *top)
{
	const struct snapshot *snapshot = &top->whole;
	struct sheet sheet;
	FILE *out = sheet_open(&sheet);
	uint64_t lost = 0;

	for (int i = 0; i < LOST_COUNT; i++)
		lost += snapshot->lost[i];
	if (top->paused)
		fputs("PAUSED  ", out);
	else if (top->is_old && top->page == PAGE_DETAIL)
		fputs("NO WAITS SINCE  ", out);
	if (top->has_snapshot)
		fprintf(out, "%s  %s of PostgreSQL %s, pid %s",
			format_clock(snapshot->start_ns + snapshot->length_ns).text,
			format_ns((double)snapshot->length_ns).text, snapshot->conditions.version,
			format_pid(snapshot->conditions.pid, snapshot->conditions.inner_pid).text);
	else
		fputs("Gathering the first interval...", out);
	if (lost)
		fprintf(out, "  %s events lost (v)", format_count((double)lost).text);
	if (top->has_snapshot)
		fprintf(out, "  cost ~%s",
			format_overhead(overhead_share(&snapshot->overhead)).text);
	sheet_put(&sheet, 0, 1, STYLE_BOLD);
}

static void draw_summary(const struct top *top)
{
	static const char *const tabs[VIEW_COUNT] = { "locks",	    "waits",	"blockers",
						      "statements", "sessions", "active" };
	int line = 1 + warning_lines(top);
	struct sheet sheet;

	write_verdict_brief(sheet_open(&sheet), &top->whole, verdict_lines());
	sheet_put(&sheet, line, verdict_lines(), STYLE_PLAIN);
	line += verdict_lines();
	page_time(sheet_open(&sheet), &top->whole);
	sheet_put(&sheet, line, TIME_LINES, STYLE_PLAIN);
	sheet_open(&sheet);
	for (enum view view = 0; view < VIEW_COUNT; view++)
		fprintf(sheet.out, view == top->view ? "[%c %s]" : " %c %s ", VIEW_KEYS[view],
			tabs[view]);
	sheet_put(&sheet, line + TIME_LINES, TAB_LINES, STYLE_BAR);
}

static void draw_table(struct top *top)
{
	int start = body_start(top), width = terminal_columns();
	const struct table *table = &top->table;
	size_t height = top_body_lines(top);
	struct sheet sheet;

	table_write_heading(sheet_open(&sheet), table, &top->order, width);
	sheet_put(&sheet, start - 1, 1, STYLE_BOLD);
	if (!table->count) {
		page_empty(sheet_open(&sheet), &top->whole, top->view, (int)height);
		sheet_put(&sheet, start, (int)height, STYLE_PLAIN);
	}

	top->first_row = MIN(top->first_row, MAX(table->count, height) - height);
	top->first_row = MIN(top->first_row, top->cursor);
	top->first_row = MAX(top->first_row + height, top->cursor + 1) - height;
	for (size_t row = top->first_row; row < MIN(table->count, top->first_row + height); row++) {
		table_write_entry(sheet_open(&sheet), table, &table->entries[row], width);
		sheet_put(&sheet, start++, 1, row == top->cursor ? STYLE_BAR : STYLE_PLAIN);
	}
}

static const char *skip_characters(const char *text, int count)
{
	for (; *text && (count || (*text & 0xc0) == 0x80); text++)
		count -= (*text & 0xc0) != 0x80;
	return text;
}

static void write_page(FILE *out, const struct top *top, int height)
{
	if (top->page == PAGE_HELP)
		page_help(out);
	else if (!top->has_snapshot)
		return;
	else if (top->page == PAGE_VERDICT)
		page_verdict(out, &top->whole);
	else if (top->view == VIEW_BLOCKERS)
		page_blockers(out, &top->whole);
	else if (top->view == VIEW_HISTORY)
		history_write(out, &top->history, terminal_columns(), height);
	else if (top->view == VIEW_LOCKS)
		page_detail(out, &top->whole, &top->grouped, &top->topic, terminal_columns());
	else if (top->view == VIEW_WAIT_EVENTS)
		page_wait_event(out, &top->whole, &top->topic);
	else
		page_entry(out, &top->table, &top->topic);
}

/* Returns whether more follows. */
static bool draw_page(struct top *top)
{
	int height = top_body_lines(top), widest = 0;
	struct sheet sheet;
	FILE *out = sheet_open(&sheet);

	write_page(out, top, height);
	sheet_split(&sheet);
	for (int i = 0; i < sheet.count; i++)
		widest = MAX(widest, (int)strlen(sheet.lines[i]));
	top->first_column = MIN(top->first_column, MAX(widest - terminal_columns(), 0));
	top->first_line = MIN(top->first_line, MAX(sheet.count - height, 0));
	for (int i = 0; i < height && top->first_line + i < sheet.count; i++)
		terminal_put(body_start(top) + i, STYLE_PLAIN,
			     skip_characters(sheet.lines[top->first_line + i], top->first_column));
	sheet_free(&sheet);
	return top->first_line + height < sheet.count;
}

void top_draw(struct top *top)
{
	const char *keys =
		"q quit  ? help  Enter detail  < > sort  r reverse  g group  v verdict  p pause";
	struct sheet sheet;

	text_set_columns(terminal_columns());
	terminal_erase();
	draw_status(top);
	warning_write(&sheet, top);
	sheet_put(&sheet, 1, warning_lines(top), STYLE_BAR);
	if (top->has_snapshot && summary_lines(top))
		draw_summary(top);
	if (top->page != PAGE_TABLE)
		keys = draw_page(top) ? "q quit  ? help  Esc back  p pause  Down: more below"
				      : "q quit  ? help  Esc back  p pause";
	else if (!top->table.column_count)
		keys = draw_page(top) ? "q quit  ? help  v verdict  p pause  Down: more below"
				      : "q quit  ? help  v verdict  p pause";
	else if (top->has_snapshot)
		draw_table(top);
	if (terminal_lines() > body_start(top) + 1)
		terminal_put(terminal_lines() - 1, STYLE_BAR, keys);
	terminal_show();
}
