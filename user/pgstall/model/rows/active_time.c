// SPDX-License-Identifier: MIT
/* Sums, ranks and folds the rows of the tables of sessions and of statements. */
#include "pgstall/model/rows/active_time.h"

#include <stdio.h>

#include "base/alloc.h"
#include "pgstall/model/field_list.h"
#include "pgstall/model/groups.h"
#include "pgstall/model/rows/sessions.h"

/* With more rows than this, a table keeps only so many owners. */
#define TRIMMED_ROWS 4096
#define TRIMMED_OWNERS 256

#define OWNER struct active_row
const struct field active_row_fields[] = { COUNT(active_ns), COUNT(workers_ns), { 0 } };
#undef OWNER

struct hashed_sum {
	struct active_sum sum;
	bool kept;
	UT_hash_handle hh;
};

int active_row_rank(const void *first, const void *second)
{
	const struct active_row *a = first, *b = second;
	int order = DESCENDING(a->active_ns, b->active_ns);

	return order ? order : memcmp(&a->key, &b->key, sizeof(a->key));
}

void active_key_fold(void *key)
{
	*(struct active_key *)key =
		(struct active_key){ .owner.who.others = true, .wait = { OTHERS, OTHERS } };
}

struct wait_label wait_label(const struct wait_event_name *wait)
{
	struct wait_label label;

	if (!strcmp(wait->type, wait->name))
		snprintf(label.text, sizeof(label.text), "%s", wait->name);
	else
		snprintf(label.text, sizeof(label.text), "%s:%s", wait->type, wait->name);
	return label;
}

static int wait_rank(const void *first, const void *second)
{
	const struct active_wait *a = first, *b = second;
	int order = DESCENDING(a->ns, b->ns);

	return order ? order : memcmp(&a->wait, &b->wait, sizeof(a->wait));
}

/* Copies a table's rows into a snapshot of their own, with each owner as `by` sees it. */
static void rows_regroup(const struct row_table *table, const struct snapshot *from,
			 enum grouping by, struct snapshot *to)
{
	for_each_row_of(each, table, from) {
		struct active_row row = *(struct active_row *)each;

		if (by > BY_CLASS)
			row.key.owner =
				(struct active_owner){ .who = who_by(&row.key.owner.who, by) };
		row_merge(table, to, &row, NULL);
	}
}

static void sum_add(struct active_sum *sum, const struct active_row *row)
{
	struct active_wait wait = { row->key.wait, row->active_ns };
	struct active_wait *least = &sum->waits[ACTIVE_SUM_WAITS - 1];

	sum->active_ns += row->active_ns;
	sum->workers_ns += row->workers_ns;
	if (!strcmp(row->key.wait.type, WAIT_CPU))
		sum->cpu_ns += row->active_ns;
	if (wait_rank(&wait, least) < 0) {
		*least = wait;
		qsort(sum->waits, ACTIVE_SUM_WAITS, sizeof(wait), wait_rank);
	}
}

static int sum_rank(const struct hashed_sum *first, const struct hashed_sum *second)
{
	const struct active_sum *a = &first->sum, *b = &second->sum;
	int order = DESCENDING(b->owner.who.others, a->owner.who.others);

	if (!order)
		order = DESCENDING(a->active_ns, b->active_ns);
	return order ? order : memcmp(&a->owner, &b->owner, sizeof(a->owner));
}

static struct hashed_sum *sums_make(const struct row_table *table, const struct snapshot *snapshot)
{
	struct hashed_sum *sums = NULL, *sum;

	for_each_row_of(each, table, snapshot) {
		const struct active_row *row = each;

		HASH_FIND(hh, sums, &row->key.owner, sizeof(row->key.owner), sum);
		if (!sum) {
			sum = xcalloc(1, sizeof(*sum));
			sum->sum.owner = row->key.owner;
			HASH_ADD(hh, sums, sum.owner, sizeof(sum->sum.owner), sum);
		}
		sum_add(&sum->sum, row);
	}
	HASH_SORT(sums, sum_rank);
	return sums;
}

struct active_sum *active_sums(const struct row_table *table, const struct snapshot *snapshot,
			       enum grouping by, size_t *count)
{
	struct snapshot grouped = { 0 };
	struct hashed_sum *sums, *sum;
	struct active_sum *array;

	rows_regroup(table, snapshot, by, &grouped);
	sums = sums_make(table, &grouped);
	array = xcalloc(HASH_COUNT(sums) + 1, sizeof(*array));
	*count = 0;
	for_each_row(sum, sums)
		array[(*count)++] = sum->sum;
	rows_free(sums, free);
	table_clear(table, &grouped);
	return array;
}

struct active_wait *active_waits(const struct snapshot *snapshot, size_t *count)
{
	struct snapshot summed = { 0 };
	struct active_wait *waits = NULL;

	for_each_row_of(each, &session_rows, snapshot) {
		struct active_row row = *(struct active_row *)each;

		row.key.owner = (struct active_owner){ 0 };
		row_merge(&session_rows, &summed, &row, NULL);
	}
	table_rank(&session_rows, &summed);
	*count = 0;
	for_each_row_of(each, &session_rows, &summed) {
		const struct active_row *row = each;

		*ARRAY_APPEND(waits, *count) =
			(struct active_wait){ row->key.wait, row->active_ns };
	}
	table_clear(&session_rows, &summed);
	return waits;
}

/* Folded sessions keep all but their pids if `keep_who`, so that groupings stay whole. */
static void owners_fold(const struct row_table *table, struct snapshot *snapshot, size_t room,
			bool keep_who)
{
	struct hashed_sum *sums = sums_make(table, snapshot), *sum;
	struct snapshot old = *snapshot;
	size_t rooms[2] = { room, room };

	for_each_row(sum, sums) {
		size_t *left = &rooms[!!sum->sum.owner.who.others];

		sum->kept = *left;
		*left -= sum->kept;
	}
	table_forget(table, snapshot);
	for_each_row_of(each, table, &old) {
		struct active_row row = *(struct active_row *)each;
		struct active_owner *owner = &row.key.owner;

		HASH_FIND(hh, sums, owner, sizeof(*owner), sum);
		if (!sum || !sum->kept) {
			*owner = (struct active_owner){ .who = keep_who ? owner->who
									: (struct who){ 0 } };
			owner->who.others = true;
		}
		row_merge(table, snapshot, &row, NULL);
	}
	table_clear(table, &old);
	rows_free(sums, free);
}

void active_keep(const struct row_table *table, struct snapshot *snapshot, size_t room)
{
	if (table == &session_rows)
		owners_fold(table, snapshot, room, true);
	owners_fold(table, snapshot, room, false);
}

void active_trim(const struct row_table *table, struct snapshot *snapshot)
{
	const struct active_row *rows = row_next(table, snapshot, NULL);

	if (HASH_COUNT(rows) > TRIMMED_ROWS)
		active_keep(table, snapshot, TRIMMED_OWNERS);
}
