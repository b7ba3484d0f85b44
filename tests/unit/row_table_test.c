// SPDX-License-Identifier: MIT
/* What must hold for every row table and every lock kind, including those yet to be added. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/model/groups.h"
#include "pgstall/model/labels.h"
#include "pgstall/model/merge.h"
#include "pgstall/model/recording/codec.h"
#include "pgstall/report/output.h"
#include "tests/unit/property.h"

#define FEW_ROWS 20
#define MOST_NUMBERS 256

/* Every number that `fields` describes, summed over a table's rows without fields_add(). */
struct sums {
	double numbers[MOST_NUMBERS];
	size_t count;
};

/* `sums` has the numbers in the order in which this meets them. */
static void value_sum(const struct field *field, const char *member, struct sums *sums)
{
	double *number = &sums->numbers[sums->count];

	assert_true(sums->count < MOST_NUMBERS);
	if (field->type == FIELD_STRUCT) {
		for (const struct field *part = field->fields; part->name; part++)
			value_sum(part, member + part->offset, sums);
	} else if (field->type == FIELD_ARRAY) {
		for (size_t i = 0; i < field->name_count; i++)
			value_sum(field->fields, member + i * field->fields->size, sums);
	} else if (field->type == FIELD_PEAK) {
		*number = MAX(*number, (double)field_whole(field, member));
		sums->count++;
	} else if (field->type == FIELD_COUNT || field->type == FIELD_REAL) {
		*number += field->type == FIELD_REAL ? field_real(member)
						     : (double)field_whole(field, member);
		sums->count++;
	}
}

static void table_sum(const struct row_table *table, const struct snapshot *snapshot,
		      struct sums *sums)
{
	for_each_row_of(row, table, snapshot) {
		sums->count = 0;
		value_sum(&(struct field){ .type = FIELD_STRUCT, .fields = table->fields }, row,
			  sums);
	}
}

static void assert_sums(const struct row_table *table, const struct snapshot *snapshot,
			const struct sums *expected)
{
	struct sums sums = { 0 };

	table_sum(table, snapshot, &sums);
	assert_true(sums.count > 0);
	for (size_t i = 0; i < MOST_NUMBERS; i++)
		if (sums.numbers[i] != expected->numbers[i])
			fail_msg("%s: number %zu is %f, not %f", table->name, i, sums.numbers[i],
				 expected->numbers[i]);
}

/* Whole numbers, so that the order in which they are added cannot matter. */
static void value_fill(const struct field *field, char *member, uint64_t seed)
{
	uint64_t choice = field->type == FIELD_CHOICE ? seed % field->name_count : 0;
	double real = (double)seed;

	if (field->type == FIELD_STRUCT)
		for (const struct field *part = field->fields; part->name; part++)
			value_fill(part, member + part->offset, seed++);
	else if (field->type == FIELD_ARRAY)
		for (size_t i = 0; i < field->name_count; i++)
			value_fill(field->fields, member + i * field->fields->size, seed++);
	else if (field->type == FIELD_TEXT)
		snprintf(member, field->size, "text %d", (int)seed);
	else if (field->type == FIELD_REAL)
		memcpy(member, &real, sizeof(real));
	else if (field->type == FIELD_CHOICE || field->type == FIELD_FLAG)
		memcpy(member, &choice, field->size);
	else
		memcpy(member, &seed, field->size);
}

static void struct_fill(const struct field *fields, void *base, uint64_t seed)
{
	value_fill(&(struct field){ .type = FIELD_STRUCT, .fields = fields }, base, seed);
}

/* Adds a row for each key from `first` on, and adds their numbers to `sums`. */
static void rows_draw(const struct row_table *table, struct snapshot *snapshot, size_t first,
		      size_t count, struct sums *sums)
{
	for (size_t key = first; key < first + count; key++) {
		void *row = xcalloc(1, table->row_size);
		uint64_t buckets[HISTOGRAM_BUCKETS] = { 1 };
		/* In the other tables the waiter is most or all of the key. */
		bool is_of_locks = row_lock_key(table, row);

		struct_fill(table->key_fields, row_key(table, row), key);
		struct_fill(table->fields, row, 1 + random_below(1000));
		if (table->waiter_offset)
			*row_waiter(table, row) =
				(struct who){ .query_id = 1 + (is_of_locks ? key % 3 : key),
					      .backend_type =
						      snapshot_intern(snapshot, "walwriter") };
		/* A recording refuses waits without a histogram. */
		if (table == &lock_rows)
			((struct lock_row *)row)->buckets = buckets;
		sums->count = 0;
		value_sum(&(struct field){ .type = FIELD_STRUCT, .fields = table->fields }, row,
			  sums);
		row_merge(table, snapshot, row, NULL);
		free(row);
	}
}

static size_t row_count(const struct row_table *table, const struct snapshot *snapshot)
{
	size_t count = 0;

	for_each_row_of(row, table, snapshot)
		count++;
	return count;
}

/* The caller frees it. */
static char *report_of(const struct snapshot *snapshot, enum format format)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	output_report(out, snapshot, &(struct output_options){ .format = format }, true);
	assert_int_equal(fclose(out), 0);
	return text;
}

static void descriptors_are_whole(void **state)
{
	(void)state;
	for_each_table(table) {
		assert_true(table->name && table->key_fields && table->fields && table->rank);
		assert_true(table->key_size &&
			    table->key_offset + table->key_size <= table->row_size);
		assert_true(table->count_offset || table->key_offset >= sizeof(UT_hash_handle));
		assert_true(table->room ? table->key_fold != NULL : table->trim || table->expire);
	}
	for (int kind = 0; kind < LOCK_KIND_COUNT; kind++) {
		assert_true(lock_kinds[kind].name && lock_kinds[kind].words);
		for (int other = 0; other < kind; other++)
			assert_string_not_equal(lock_kind_names[kind], lock_kind_names[other]);
	}
}

static void merging_keeps_the_sums(void **state)
{
	(void)state;
	for_each_table(table) {
		struct snapshot sum = { 0 }, later = { 0 };
		struct sums earlier = { 0 }, sums = { 0 };
		size_t label_bytes = 0;

		/* The two snapshots then have different numbers for the waiters' text. */
		snapshot_intern(&later, "checkpointer");
		rows_draw(table, &sum, 0, FEW_ROWS, &earlier);
		if (table->expire)
			table->expire(&sum);
		table_sum(table, &sum, &sums);
		rows_draw(table, &later, FEW_ROWS / 2, FEW_ROWS, &sums);
		snapshot_merge(&sum, &label_bytes, &later);
		assert_sums(table, &sum, &sums);
		assert_int_equal(row_count(table, &sum),
				 table->count_offset ? FEW_ROWS : FEW_ROWS * 3 / 2);
		snapshot_clear(&sum);
		snapshot_clear(&later);
	}
}

static void folding_and_regrouping_keep_the_sums(void **state)
{
	(void)state;
	for_each_table(table) {
		size_t count = 3 * (table->room ?: SNAPSHOT_WAITED_ROWS);
		struct snapshot snapshot = { 0 }, grouped;
		struct sums sums = { 0 };
		const void *before = NULL;

		rows_draw(table, &snapshot, 0, count, &sums);
		snapshot_trim(&snapshot);
		snapshot_finish(&snapshot);
		assert_sums(table, &snapshot, &sums);
		if (table->room || table->trim)
			assert_true(row_count(table, &snapshot) < count);
		for_each_row_of(row, table, &snapshot) {
			assert_true(!before || table->rank(before, row) <= 0);
			before = row;
		}
		snapshot_regroup(&snapshot, BY_CLASS, &grouped);
		assert_sums(table, &grouped, &sums);
		snapshot_clear(&grouped);
		snapshot_clear(&snapshot);
	}
}

static void a_recording_keeps_the_rows(void **state)
{
	(void)state;
	for_each_table(table) {
		struct interval written = { .span = 1 }, read;
		struct sums sums = { 0 };
		void *twin = NULL;
		json_t *line;

		rows_draw(table, &written.snapshot, 0, FEW_ROWS, &sums);
		line = interval_encode(&written, 0);
		assert_null(interval_decode(line, &read));
		assert_sums(table, &read.snapshot, &sums);
		for_each_row_of(row, table, &written.snapshot) {
			twin = row_next(table, &read.snapshot, twin);
			assert_non_null(twin);
			assert_memory_equal(row_key(table, twin), row_key(table, row),
					    table->key_size);
		}
		json_decref(line);
		interval_clear(&written);
		interval_clear(&read);
	}
}

/* Tables whose times overlap those of the locks have rows there too, with a column of their own. */
static bool is_in_csv(const struct row_table *table)
{
	return table->in_csv || table == &wait_event_rows || table == &lock_root_rows ||
	       table == &statement_rows || table == &session_rows || table == &profile_rows;
}

static void json_and_csv_have_the_rows(void **state)
{
	(void)state;
	for_each_table(table) {
		struct snapshot snapshot = { 0 };
		struct sums sums = { 0 };
		size_t lines = 0;
		char *json, *csv;
		json_t *report;

		rows_draw(table, &snapshot, 0, FEW_ROWS, &sums);
		if (table->measured_offset)
			*((bool *)&snapshot + table->measured_offset) = true;
		snapshot_finish(&snapshot);
		json = report_of(&snapshot, FORMAT_JSON);
		csv = report_of(&snapshot, FORMAT_CSV);
		report = json_loads(json, JSON_REJECT_DUPLICATES, NULL);
		assert_int_equal(json_array_size(json_object_get(report, table->name)), FEW_ROWS);
		for (const char *at = csv; *at; at++)
			lines += *at == '\n';
		assert_int_equal(lines, 1 + (is_in_csv(table) ? FEW_ROWS : 0));
		json_decref(report);
		free(json);
		free(csv);
		snapshot_clear(&snapshot);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(descriptors_are_whole),
		cmocka_unit_test_setup(merging_keeps_the_sums, seeded),
		cmocka_unit_test_setup(folding_and_regrouping_keep_the_sums, seeded),
		cmocka_unit_test_setup(a_recording_keeps_the_rows, seeded),
		cmocka_unit_test_setup(json_and_csv_have_the_rows, seeded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
