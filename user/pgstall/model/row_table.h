/* SPDX-License-Identifier: MIT */
/* Describes each of a snapshot's tables of rows, so that one piece of code serves them all. */
#ifndef MODEL_ROW_TABLE_H
#define MODEL_ROW_TABLE_H

#include <stddef.h>
#include <uthash.h>

#include "pgstall/model/lock_key.h"

struct snapshot;

/* What changes in a row on its way into another snapshot. */
struct row_transfer {
	/* Applied to each waiter and holder. */
	void (*who_rewrite)(struct who *who, void *context);
	void *context;
	bool bound_tags; /* the rows come from a file, which can claim any number of types of tag */
};

/*
 * Merging, regrouping, trimming, ranking, clearing, recording, JSON and CSV all work from this.
 * To add a table, declare and describe its row in files under rows/, put its member in
 * snapshot.h, and add it to the list in snapshot.c. Its source fills the rows that row_get() gives
 * it, and report/text.c shows them.
 *
 * Most tables are hash tables, whose rows are summed if their keys are equal as bytes. Such a row
 * is a struct that begins with `UT_hash_handle hh`. A table that has a `count_offset` is an array
 * instead, whose rows are never summed.
 */
struct row_table {
	const char *name; /* of the list of its rows, in recordings and in JSON */

	/* In struct snapshot: the pointer to the first row, and an array's size_t count of rows. */
	size_t rows_offset, count_offset;
	size_t measured_offset; /* of a bool there that says whether rows were sought; or 0 */

	size_t row_size, key_offset, key_size;
	size_t waiter_offset; /* of a struct who within the row's key, from the row's start; or 0 */
	const struct field *key_fields; /* of the key's own struct, such as lock_key_fields */
	const struct field *fields;	/* of the row's struct, apart from the key */

	/* Compares two rows as qsort() wants, the more important first. */
	int (*rank)(const void *first, const void *second);

	/*
	 * Once the table has `room` rows, a key that it lacks goes through `key_fold`, which must
	 * turn it into one of a few keys that stand for all the rest. A table without `room` has to
	 * bound itself with `trim` or `expire`.
	 */
	size_t room;
	void (*key_fold)(void *key);

	/* CSV has the rows only if `in_csv`. Their `kind` column is `csv_kind`, if that is set. */
	bool in_csv;
	const char *csv_kind;
	const char *const *csv_columns; /* fields that report/csv.c has no column for, then NULL */

	/* The rest may be NULL. The first three are for the members that `fields` cannot describe.
	 */
	void (*parts_add)(void *to, const void *from, const struct row_transfer *transfer);
	void (*parts_free)(void *row);
	void (*parts_rank)(void *row);
	void (*trim)(struct snapshot *snapshot);   /* folds rows together, to bound memory */
	void (*finish)(struct snapshot *snapshot); /* runs once no more rows will be added */
	void (*expire)(struct snapshot *snapshot); /* runs before a later snapshot is merged in */
};

/* If this is false, a lack of rows says nothing about the server. */
static inline bool table_was_measured(const struct row_table *table,
				      const struct snapshot *snapshot)
{
	return !table->measured_offset || *((const bool *)snapshot + table->measured_offset);
}

/* Finds the row that has a key, or makes it. In an array it always appends a row. */
void *row_get(const struct row_table *table, struct snapshot *snapshot, const void *key);

/* The row after `row`, or the first if `row` is NULL. Returns NULL after the last. */
void *row_next(const struct row_table *table, const struct snapshot *snapshot, const void *row);

static inline void *row_key(const struct row_table *table, const void *row)
{
	return (char *)row + table->key_offset;
}

/* NULL if the table's keys are not those of locks. */
static inline struct lock_key *row_lock_key(const struct row_table *table, const void *row)
{
	return table->key_fields == lock_key_fields ? row_key(table, row) : NULL;
}

/* NULL if the table's keys have no waiter. */
static inline struct who *row_waiter(const struct row_table *table, const void *row)
{
	return table->waiter_offset ? (struct who *)((char *)row + table->waiter_offset) : NULL;
}

/* Adds all of a row but its key to another. `transfer` may be NULL. */
void row_add(const struct row_table *table, void *to, const void *from,
	     const struct row_transfer *transfer);

/* Adds a row to the one with its key in a snapshot, and returns that. `transfer` may be NULL. */
void *row_merge(const struct row_table *table, struct snapshot *to, const void *row,
		const struct row_transfer *transfer);

void table_merge(const struct row_table *table, struct snapshot *to, const struct snapshot *from,
		 const struct row_transfer *transfer);
void table_rank(const struct row_table *table, struct snapshot *snapshot);
void table_clear(const struct row_table *table, struct snapshot *snapshot);

/* Empties the table in a shallow copy of a snapshot, whose rows belong to the original. */
void table_forget(const struct row_table *table, struct snapshot *snapshot);

/* NOLINTBEGIN(bugprone-macro-parentheses): `row` is a name being declared. */
#define for_each_row_of(row, table, snapshot)                                                      \
	for (void *row = row_next(table, snapshot, NULL); (row);                                   \
	     (row) = row_next(table, snapshot, row))
/* NOLINTEND(bugprone-macro-parentheses) */

/* These two are for a hash table of any struct that has a member `hh`. */
#define for_each_row(row, rows) for ((row) = (rows); (row); (row) = (row)->hh.next)

#define rows_free(rows, free_row)                                                                  \
	do {                                                                                       \
		typeof(rows) row = (rows), next;                                                   \
                                                                                                   \
		HASH_CLEAR(hh, rows);                                                              \
		for (; row; row = next) {                                                          \
			next = row->hh.next;                                                       \
			free_row(row);                                                             \
		}                                                                                  \
	} while (0)

#define DESCENDING(a, b) (((a) < (b)) - ((a) > (b)))

#endif
