// SPDX-License-Identifier: MIT
/* A report as RFC 4180 CSV. It is the JSON report flattened, so the two cannot disagree. */
#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/model/json_build.h"
#include "pgstall/report/json.h"
#include "pgstall/report/json_rows.h"
#include "pgstall/report/output.h"

/* A column is a field of the JSON row, or "heading=object.field". New ones go at the end. */
/* clang-format off */
static const char *const columns[] = {
	"start", "seconds", "kind", "name", "address", "partition", "folded",
	"function=site.function", "file=site.file", "line=site.line", "waits", "spins", "sleeps",
	"mode_exclusive=modes.exclusive", "mode_shared=modes.shared",
	"mode_until_free=modes.until_free", "mode_unknown=modes.unknown",
	"wait_ns", "sleep_ns", "runqueue_ns", "p50_ns", "p99_ns", "max_ns", "backend_share",
	"tail_share", "lower_bound", "lower_bound_waits", "under_floor_waits", "hot_overlap_waits",
	"open_waits", "open_ns", "cycles", "stalled_cycles", "event_count", "hot", "acquires",
	"acquires_blocked", "acquires_partial", "acquire_ns", "acquire_cycles",
	"acquire_stalled_cycles", "acquire_event_count", "shared", "lookups", "time_ns",
	"histogram", "holders", "page_database=page.database", "relfilenode=page.relfilenode",
	"relation=page.relation", "fork=page.fork", "block=page.block", "lock_tags",
	"query_id", "query", "database", "user", "backend_type", "stack",
	"unexamined_ns", "overhead=overhead.share",
};
/* clang-format on */

/* Of an element of a list, the fields that a cell shows. */
static const char *const element_fields[] = { "le_ns",	 "count", "pid",    "state",
					      "wait_ns", "type",  "object", "waits" };

/* The columns above, then those that row tables add, then NULL. */
static const char *column_at(size_t index)
{
	if (index < ARRAY_SIZE(columns))
		return columns[index];
	index -= ARRAY_SIZE(columns);
	for_each_table(table)
		for (const char *const *column = table->csv_columns; column && *column; column++)
			if (!index--)
				return *column;
	return NULL;
}

void output_csv_header(FILE *out)
{
	for (size_t i = 0; column_at(i); i++)
		fprintf(out, "%s%.*s", i ? "," : "", (int)strcspn(column_at(i), "="), column_at(i));
	fputc('\n', out);
}

static json_t *field_get(const json_t *object, const char *column)
{
	const char *dot = strchr(column, '.');

	if (!dot)
		return json_object_get(object, column);
	column = strchr(column, '=') + 1;
	return json_object_get(json_object_getn(object, column, dot - column), dot + 1);
}

static void write_text(FILE *out, const char *text)
{
	bool formula = text[strspn(text, " ")] && strchr("=+-@", text[strspn(text, " ")]);
	bool quoted = strpbrk(text, ",;\"");

	fprintf(out, "%s%s", quoted ? "\"" : "", formula ? "'" : "");
	for (; *text; text++) {
		if (*text == '"')
			fputc('"', out);
		fputc(*text, out);
	}
	fputs(quoted ? "\"" : "", out);
}

static void write_scalar(FILE *out, const json_t *value)
{
	if (json_is_string(value))
		write_text(out, json_string_value(value));
	else if (value && !json_is_null(value))
		json_dumpf(value, out, JSON_STYLE);
}

static void write_plain(FILE *out, const json_t *value)
{
	if (json_is_string(value))
		fputs(json_string_value(value), out);
	else
		write_scalar(out, value);
}

/* Writes a list as one cell, with spaces between its elements and colons between their fields. */
static void write_list(FILE *out, const json_t *array)
{
	char *text = NULL;
	size_t i, size;
	FILE *cell = open_memstream(&text, &size);
	json_t *element;

	if (!cell)
		out_of_memory();
	json_array_foreach(array, i, element) {
		const char *separator = "";

		fputs(i ? " " : "", cell);
		if (json_is_string(element))
			write_plain(cell, element);
		for (size_t field = 0; field < ARRAY_SIZE(element_fields); field++) {
			const json_t *value = json_object_get(element, element_fields[field]);

			if (!value)
				continue;
			fputs(separator, cell);
			write_plain(cell, value);
			separator = ":";
		}
	}
	if (fclose(cell))
		out_of_memory();
	write_text(out, text);
	free(text);
}

/* Takes the reference to `row`. */
static void write_row(FILE *out, const json_t *header, json_t *row)
{
	for (size_t i = 0; column_at(i); i++) {
		const json_t *value = field_get(row, column_at(i));

		if (i)
			fputc(',', out);
		if (json_is_array(value))
			write_list(out, value);
		else
			write_scalar(out, value ? value : field_get(header, column_at(i)));
	}
	fputc('\n', out);
	json_decref(row);
}

static void write_table(FILE *out, const json_t *header, const struct snapshot *snapshot,
			const struct row_table *table)
{
	for_each_row_of(row, table, snapshot) {
		json_t *object = json_of_row(snapshot, table, row);

		if (table->csv_kind)
			object_set(object, "kind", json_string(table->csv_kind));
		write_row(out, header, object);
	}
}

void output_csv(FILE *out, const struct snapshot *snapshot)
{
	json_t *header = json_of_header(snapshot);

	/* A row inherits what it lacks, and this column is a count, not the way of counting. */
	json_object_del(header, "waits");
	for_each_table(table)
		if (table->in_csv)
			write_table(out, header, snapshot, table);
	for (int i = 0; i < LOST_COUNT; i++)
		if (snapshot->lost[i])
			write_row(out, header,
				  json_pack("{ss ss sI}", "kind", "lost", "name", loss_names[i],
					    "waits", (json_int_t)snapshot->lost[i]));
	json_decref(header);
}
