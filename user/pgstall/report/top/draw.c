// SPDX-License-Identifier: MIT
/* Lays out the screen: a status line, a summary, the table or a page, and the keys. */
#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/report/overhead.h"
#include "pgstall/report/top/pages.h"
#include "pgstall/report/top/terminal.h"
#include "pgstall/report/top/top.h"

#define SUMMARY_LINES 3
#define WARNING_LINES 3

/* On a screen with fewer lines, the summary is left out to make room for the table. */
#define LEAST_LINES_FOR_SUMMARY 12

/*
 * How long a warning is shown. The tracer repeats one that still holds a little sooner than this.
 */
#define WARNING_NS (12 * NS_PER_S)

/* Text is written to `out`, and then read as lines. */
struct sheet {
	FILE *out;
	char *text;
	size_t size;
	char **lines;
	int count;
};

static FILE *sheet_open(struct sheet *sheet)
{
	*sheet = (struct sheet){ 0 };
	sheet->out = open_memstream(&sheet->text, &sheet->size);
	if (!sheet->out)
		out_of_memory();
	return sheet->out;
}

static void sheet_split(struct sheet *sheet)
{
	char *rest;

	if (fclose(sheet->out))
		out_of_memory();
	rest = sheet->text + strspn(sheet->text, "\n");
	while (rest && *rest)
		*ARRAY_APPEND(sheet->lines, sheet->count) = strsep(&rest, "\n");
}

static void sheet_free(struct sheet *sheet)
{
	free(sheet->lines);
	free(sheet->text);
}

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

static int warning_lines(const struct top *top)
{
	if (!top->warning[0] || clock_ns(CLOCK_MONOTONIC) - top->warning_ns > WARNING_NS)
		return 0;
	return terminal_lines() < LEAST_LINES_FOR_SUMMARY ? 1 : WARNING_LINES;
}

static int summary_lines(const struct top *top)
{
	return top->page == PAGE_TABLE && terminal_lines() >= LEAST_LINES_FOR_SUMMARY
		       ? SUMMARY_LINES
		       : 0;
}

/* Where the rows of the table, or the lines of a page, begin. */
static int body_start(const struct top *top)
{
	return 1 + warning_lines(top) + summary_lines(top) + (top->page == PAGE_TABLE);
}

int top_body_lines(const struct top *top)
{
	return MAX(terminal_lines() - body_start(top) - 1, 1);
}

static void draw_status(const struct top *top)
{
	const struct snapshot *snapshot = &top->whole;
	time_t end = (time_t)((snapshot->start_ns + snapshot->length_ns) / NS_PER_S);
	struct sheet sheet;
	FILE *out = sheet_open(&sheet);
	uint64_t lost = 0;
	struct tm parts;
	char clock[16];

	for (int i = 0; i < LOST_COUNT; i++)
		lost += snapshot->lost[i];
	strftime(clock, sizeof(clock), "%T", localtime_r(&end, &parts));
	if (top->paused)
		fputs("PAUSED  ", out);
	else if (top->is_old && top->page == PAGE_DETAIL)
		fputs("NO WAITS SINCE  ", out);
	if (top->has_snapshot)
		fprintf(out, "%s  %s of PostgreSQL %s, pid %s", clock,
			format_ns((double)snapshot->length_ns).text, snapshot->conditions.version,
			format_pid(snapshot->conditions.pid, snapshot->conditions.inner_pid).text);
	else
		fputs("Gathering the first interval...", out);
	if (lost)
		fprintf(out, "  %s events lost (v)", format_count((double)lost).text);
	if (top->has_snapshot)
		fprintf(out, "  cost ~%s%s",
			format_overhead(overhead_share(&snapshot->overhead)).text,
			snapshot->overhead.detail_off_ns ? ", no holders" : "");
	sheet_put(&sheet, 0, 1, STYLE_BOLD);
}

static void draw_table(struct top *top)
{
	int start = body_start(top), width = terminal_columns();
	const struct table *table = &top->table;
	size_t height = top_body_lines(top);
	struct sheet sheet;

	page_summary(sheet_open(&sheet), &top->whole);
	sheet_put(&sheet, 1 + warning_lines(top), summary_lines(top), STYLE_PLAIN);
	table_write_heading(sheet_open(&sheet), table, &top->order, width);
	sheet_put(&sheet, start - 1, 1, STYLE_BOLD);
	if (!table->count)
		terminal_put(start, STYLE_PLAIN, "No backend waited for a lock in this interval.");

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

/* Returns whether more follows. */
static bool draw_page(struct top *top)
{
	int height = top_body_lines(top), widest = 0;
	struct sheet sheet;
	FILE *out = sheet_open(&sheet);

	if (top->page == PAGE_HELP)
		page_help(out);
	else if (top->page == PAGE_DETAIL)
		page_detail(out, &top->whole, &top->grouped, &top->topic, terminal_columns());
	else if (top->has_snapshot)
		page_verdict(out, &top->whole);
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
	write_wrapped(sheet_open(&sheet), 0, "WARNING: %s", top->warning);
	sheet_put(&sheet, 1, warning_lines(top), STYLE_BAR);
	if (top->page != PAGE_TABLE)
		keys = draw_page(top) ? "q quit  ? help  Esc back  p pause  Down: more below"
				      : "q quit  ? help  Esc back  p pause";
	else if (top->has_snapshot)
		draw_table(top);
	if (terminal_lines() > body_start(top) + 1)
		terminal_put(terminal_lines() - 1, STYLE_BAR, keys);
	terminal_show();
}
