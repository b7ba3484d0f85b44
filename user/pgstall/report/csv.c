// SPDX-License-Identifier: MIT
/* A report as RFC 4180 CSV. It is the JSON report flattened, so the two cannot disagree. */
#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/model/json_build.h"
#include "pgstall/report/json.h"
#include "pgstall/report/json_activity.h"
#include "pgstall/report/output.h"

/*
 * A column is a field of the JSON row, or "heading=object.field" if the row has that object.
 * New ones go at the end.
 */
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
	"held_ns", "held_off_cpu_ns", "type", "ns", "background_ns", "open", "idle", "pid=root.pid",
	"application=root.application", "client", "fingerprint", "others", "cpu_ns", "workers_ns",
	"spent_on", "cause", "object", "session_state=root.session_state", "transaction_ns=root.transaction_ns",
	"most_blocked", "blocked_now",
};
/* clang-format on */

/* Of an element of a list, the fields that a cell shows. */
static const char *const element_fields[] = { "le_ns", "count",	 "pid",	  "state", "wait_ns",
					      "type",  "object", "waits", "name",  "ns" };

/*
 * These tables count the same time over again, each in its own way. So theirs goes in `ns`, and the
 * sum of the column `wait_ns` stays that of the locks.
 */
static const struct overlap {
	const struct row_table *table;
	const char *kind, *time;
} overlaps[] = {
	{ &wait_event_rows, "wait_event", "ns" },      { &lock_root_rows, "lock_root", "wait_ns" },
	{ &statement_rows, "statement", "active_ns" }, { &session_rows, "session", "active_ns" },
	{ &profile_rows, "function", "cpu_ns" },
};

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
	const char *path = strchr(column, '='), *dot = strchr(column, '.');
	const json_t *inner = path ? json_object_getn(object, path + 1, dot - path - 1) : NULL;

	return inner ? json_object_get(inner, dot + 1)
		     : json_object_getn(object, column, strcspn(column, "="));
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

struct table_writer {
	FILE *out;
	const json_t *header;
	const char *kind, *time; /* either may be NULL */
};

static void write_table_row(json_t *row, void *context)
{
	const struct table_writer *writer = context;

	if (writer->kind)
		object_set(row, "kind", json_string(writer->kind));
	if (writer->time) {
		object_set(row, "ns", json_incref(json_object_get(row, writer->time)));
		json_object_del(row, "wait_ns");
	}
	write_row(writer->out, writer->header, row);
}

void output_csv(FILE *out, const struct snapshot *snapshot)
{
	json_t *header = json_of_header(snapshot);

	/* A row inherits what it lacks, and this column is a count, not the way of counting. */
	json_object_del(header, "waits");
	for_each_table(table)
		if (table->in_csv)
			json_each_row(snapshot, table, write_table_row,
				      &(struct table_writer){ out, header, table->csv_kind, NULL });
	for (const struct overlap *each = overlaps; each < overlaps + ARRAY_SIZE(overlaps); each++)
		json_each_row(snapshot, each->table, write_table_row,
			      &(struct table_writer){ out, header, each->kind, each->time });
	for (int i = 0; i < LOST_COUNT; i++)
		if (snapshot->lost[i])
			write_row(out, header,
				  json_pack("{ss ss sI}", "kind", "lost", "name", loss_names[i],
					    "waits", (json_int_t)snapshot->lost[i]));
	json_decref(header);
}
