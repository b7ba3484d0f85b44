// SPDX-License-Identifier: MIT
/* Finds, merges, ranks and frees the rows of any table, as its descriptor says. */
#include "pgstall/model/row_table.h"

#include "base/alloc.h"

/* How every row of a hash table begins. */
struct __attribute__((may_alias)) hashed_row {
	UT_hash_handle hh;
};

/* The snapshot's member is a pointer to the table's own struct, so it is copied as bytes. */
static void *rows_get(const struct row_table *table, const struct snapshot *snapshot)
{
	void *rows;

	memcpy(&rows, (const char *)snapshot + table->rows_offset, sizeof(rows));
	return rows;
}

static void rows_set(const struct row_table *table, struct snapshot *snapshot, void *rows)
{
	memcpy((char *)snapshot + table->rows_offset, &rows, sizeof(rows));
}

static size_t *array_count(const struct row_table *table, const struct snapshot *snapshot)
{
	return (size_t *)((char *)snapshot + table->count_offset);
}

static void *array_row_append(const struct row_table *table, struct snapshot *snapshot,
			      const void *key)
{
	size_t *count = array_count(table, snapshot);
	char *rows = array_grow(rows_get(table, snapshot), *count, table->row_size);
	char *row = rows + (*count)++ * table->row_size;

	rows_set(table, snapshot, rows);
	memcpy(row_key(table, row), key, table->key_size);
	return row;
}

void *row_get(const struct row_table *table, struct snapshot *snapshot, const void *key)
{
	struct hashed_row *rows = rows_get(table, snapshot), *row, *added;

	if (table->count_offset)
		return array_row_append(table, snapshot, key);
	HASH_FIND(hh, rows, key, table->key_size, row);
	if (row)
		return row;
	added = xcalloc(1, table->row_size);
	memcpy(row_key(table, added), key, table->key_size);
	if (table->room && HASH_COUNT(rows) >= table->room) {
		table->key_fold(row_key(table, added));
		HASH_FIND(hh, rows, row_key(table, added), table->key_size, row);
	}
	if (row) {
		free(added);
		return row;
	}
	HASH_ADD_KEYPTR(hh, rows, row_key(table, added), table->key_size, added);
	rows_set(table, snapshot, rows);
	return added;
}

void *row_next(const struct row_table *table, const struct snapshot *snapshot, const void *row)
{
	char *rows = rows_get(table, snapshot), *next;

	if (!table->count_offset)
		return row ? ((const struct hashed_row *)row)->hh.next : rows;
	if (!rows)
		return NULL;
	next = row ? (char *)row + table->row_size : rows;
	return next < rows + *array_count(table, snapshot) * table->row_size ? next : NULL;
}

void row_add(const struct row_table *table, void *to, const void *from,
	     const struct row_transfer *transfer)
{
	fields_add(table->fields, to, from);
	if (table->parts_add)
		table->parts_add(to, from, transfer);
}

void *row_merge(const struct row_table *table, struct snapshot *to, const void *row,
		const struct row_transfer *transfer)
{
	void *copy = memcpy(xcalloc(1, table->row_size), row, table->row_size), *sum;

	if (transfer && table->waiter_offset)
		transfer->who_rewrite(row_waiter(table, copy), transfer->context);
	sum = row_get(table, to, row_key(table, copy));
	if (table->count_offset)
		memcpy(sum, copy, table->row_size);
	else
		row_add(table, sum, copy, transfer);
	free(copy);
	return sum;
}

void table_merge(const struct row_table *table, struct snapshot *to, const struct snapshot *from,
		 const struct row_transfer *transfer)
{
	for_each_row_of(row, table, from)
		row_merge(table, to, row, transfer);
}

void table_rank(const struct row_table *table, struct snapshot *snapshot)
{
	struct hashed_row *rows = rows_get(table, snapshot);

	if (!rows)
		return;
	if (table->parts_rank)
		for_each_row_of(row, table, snapshot)
			table->parts_rank(row);
	if (table->count_offset)
		qsort(rows, *array_count(table, snapshot), table->row_size, table->rank);
	else
		HASH_SORT(rows, table->rank);
	rows_set(table, snapshot, rows);
}

void table_forget(const struct row_table *table, struct snapshot *snapshot)
{
	rows_set(table, snapshot, NULL);
	if (table->count_offset)
		*array_count(table, snapshot) = 0;
}

void table_clear(const struct row_table *table, struct snapshot *snapshot)
{
	struct hashed_row *rows = rows_get(table, snapshot);

	if (table->parts_free)
		for_each_row_of(row, table, snapshot)
			table->parts_free(row);
	if (table->count_offset)
		free(rows);
	else
		rows_free(rows, free);
	table_forget(table, snapshot);
}
