// SPDX-License-Identifier: MIT
/* Ranks a snapshot's rows, and folds the least of them to keep its memory bounded. */
#include "pgstall/model/snapshot.h"

/* Over all rows. Past it, each row but the first few keeps only its largest. */
#define SNAPSHOT_HOLDERS 65536
#define ROWS_WITH_ALL_HOLDERS 32
#define FEW_HOLDERS 4

/* A row is kept while there is room in its class. */
enum row_class {
	ROW_WAITED,
	ROW_UNWAITED,
	ROW_OF_WAITER, /* folded over locks, but for one query, user or the like */
	ROW_OF_NAME,
	ROW_CLASS_COUNT,
};

static const size_t class_room[ROW_CLASS_COUNT] = {
	[ROW_WAITED] = SNAPSHOT_WAITED_ROWS,
	[ROW_UNWAITED] = SNAPSHOT_UNWAITED_ROWS,
	[ROW_OF_WAITER] = SNAPSHOT_WAITED_ROWS,
	[ROW_OF_NAME] = SNAPSHOT_NAMED_ROWS, /* the server chooses names, so they too can be many */
};

static enum row_class row_class(const struct lock_row *row)
{
	if (row->key.folded)
		return who_is_nobody(&row->key.waiter) ? ROW_OF_NAME : ROW_OF_WAITER;
	return lock_was_waited_for(row) ? ROW_WAITED : ROW_UNWAITED;
}

static int lock_rank(const struct lock_row *a, const struct lock_row *b)
{
	int order = DESCENDING(a->waits.wait_ns + a->waits.open_ns,
			       b->waits.wait_ns + b->waits.open_ns);

	if (!order)
		order = DESCENDING(a->waits.count, b->waits.count);
	if (!order)
		order = DESCENDING(a->acquires.usage.ns, b->acquires.usage.ns);
	return order ? order : memcmp(&a->key, &b->key, sizeof(a->key));
}

static int table_rank(const struct table_row *a, const struct table_row *b)
{
	int order = DESCENDING(a->lookups.usage.ns, b->lookups.usage.ns);

	return order ? order : memcmp(&a->key, &b->key, sizeof(a->key));
}

static int fault_rank(const struct section_fault_row *a, const struct section_fault_row *b)
{
	return DESCENDING(a->time_ns, b->time_ns);
}

static int holder_rank(const void *first, const void *second)
{
	const struct holder *a = first, *b = second;

	return DESCENDING(a->wait_ns, b->wait_ns);
}

static int tag_rank(const void *first, const void *second)
{
	const struct tag_count *a = first, *b = second;

	return DESCENDING(a->waits, b->waits);
}

static int open_wait_rank(const void *first, const void *second)
{
	const struct open_wait *a = first, *b = second;

	return DESCENDING(a->wait_ns, b->wait_ns);
}

#define array_rank(array, count, rank)                                                             \
	((count) ? qsort(array, count, sizeof(*(array)), rank) : (void)0)

void lock_key_fold(struct lock_key *folded, const struct lock_key *key)
{
	char *offset;

	*folded = *key;
	folded->address = 0;
	folded->partition = -1;
	folded->page = (struct page){ 0 };
	folded->folded = true;
	offset = strrchr(folded->name, '+');
	if (offset && lock_kinds[key->kind].has_offset)
		memset(offset, 0, strlen(offset));
}

/* Into a row of a later class. */
static void lock_fold(struct snapshot *snapshot, struct lock_row *row)
{
	enum row_class which = row_class(row);
	struct lock_row *sum;
	struct lock_key key;

	lock_key_fold(&key, &row->key);
	if (which == ROW_OF_WAITER)
		key.waiter = (struct who){ 0 };
	if (which == ROW_OF_NAME)
		lock_key_init_others(&key, row->key.kind);
	sum = snapshot_lock(snapshot, &key);
	if (sum == row)
		return;
	lock_add_row(sum, row);
	HASH_DEL(snapshot->locks, row);
	lock_free(row);
}

static void class_keep(struct snapshot *snapshot, enum row_class which, size_t room)
{
	struct lock_row *row, *next;

	HASH_SORT(snapshot->locks, lock_rank);
	HASH_ITER(hh, snapshot->locks, row, next) {
		if (row_class(row) != which)
			continue;
		if (room)
			room--;
		else
			lock_fold(snapshot, row);
	}
}

static void holders_keep(struct lock_row *row, size_t room)
{
	struct holder *holders = row->holders;
	size_t count = row->holder_count;

	array_rank(holders, count, holder_rank);
	row->holders = NULL;
	row->holder_count = 0;
	for (size_t i = 0; i < count; i++)
		if (i < room)
			lock_add_holding(row, holders[i]);
		else
			lock_add_holder(row, 0, holders[i].state, holders[i].wait_ns);
	free(holders);
}

void snapshot_trim(struct snapshot *snapshot)
{
	size_t holders = 0, rank = 0;
	struct lock_row *row;

	for (enum row_class which = 0; which < ROW_CLASS_COUNT; which++) {
		size_t count = 0;

		for_each_row(row, snapshot->locks)
			count += row_class(row) == which;
		/* Halving leaves room for newcomers to grow before they are judged. */
		if (count > class_room[which])
			class_keep(snapshot, which, class_room[which] / 2);
	}
	for_each_row(row, snapshot->locks)
		holders += row->holder_count;
	if (holders <= SNAPSHOT_HOLDERS)
		return;
	HASH_SORT(snapshot->locks, lock_rank);
	for_each_row(row, snapshot->locks)
		if (rank++ >= ROWS_WITH_ALL_HOLDERS)
			holders_keep(row, FEW_HOLDERS);
}

void snapshot_rank(struct snapshot *snapshot)
{
	struct lock_row *row;

	for_each_row(row, snapshot->locks) {
		array_rank(row->holders, row->holder_count, holder_rank);
		array_rank(row->tags, row->tag_count, tag_rank);
	}
	HASH_SORT(snapshot->locks, lock_rank);
	HASH_SORT(snapshot->tables, table_rank);
	HASH_SORT(snapshot->faults, fault_rank);
	array_rank(snapshot->open_waits, snapshot->open_wait_count, open_wait_rank);
}

static bool has_folded_calls(const struct snapshot *snapshot, const struct lock_key *key)
{
	struct lock_row *sum;

	HASH_FIND(hh, snapshot->locks, key, sizeof(*key), sum);
	return sum && sum->acquires.count > 0;
}

void snapshot_finish(struct snapshot *snapshot)
{
	struct lock_row *row;
	struct lock_key key;

	/* What has been folded so far may include calls of locks that also have a row. */
	for_each_row(row, snapshot->locks) {
		lock_key_fold(&key, &row->key);
		row->acquires_partial = !row->key.folded && has_folded_calls(snapshot, &key);
		key.waiter = (struct who){ 0 };
		row->acquires_partial |=
			row_class(row) != ROW_OF_NAME && has_folded_calls(snapshot, &key);
	}
	class_keep(snapshot, ROW_UNWAITED, SNAPSHOT_UNWAITED_ROWS_SHOWN);
	for_each_row(row, snapshot->locks) {
		uint64_t known = row->waits.runqueue_ns;

		for (size_t i = 0; i < row->holder_count; i++)
			known += row->holders[i].wait_ns;
		if (known < row->waits.wait_ns)
			lock_add_holder(row, 0, HOLDER_UNKNOWN, row->waits.wait_ns - known);
	}
	snapshot_rank(snapshot);
}
