// SPDX-License-Identifier: MIT
/* The table of locks, whose least important rows are folded together to bound its memory. */
#include "pgstall/model/field_list.h"
#include "pgstall/model/snapshot.h"
#include "pgstall/model/who_bounds.h"

/* With more holders than this in all, each row but the first few keeps only its greatest ones. */
#define SNAPSHOT_HOLDERS 65536
#define ROWS_WITH_ALL_HOLDERS 32
#define FEW_HOLDERS 4

/* Without exact counts, nearly all rows that have no waits are pages that one sample saw. */
#define SAMPLED_UNWAITED_ROWS 2048

/* Rare queries fold before locks do, so that no lock is split between its row and its name's. */
#define TRIMMED_IDENTITIES 128
#define FINISHED_IDENTITIES 256

#define OWNER struct lock_row
#define WAITS(member) FIELD(FIELD_COUNT, #member, waits.member)
static const struct field fields[] = {
	FIELD(FIELD_COUNT, "waits", waits.count),
	WAITS(wait_ns),
	FIELD(FIELD_PEAK, "max_ns", waits.max_ns),
	WAITS(runqueue_ns),
	WAITS(unexamined_ns),
	WAITS(backoff_ns),
	WAITS(cpu_ns),
	WAITS(spins),
	WAITS(sleeps),
	WAITS(impossible),
	ARRAY("modes", waits.modes, number_element, wait_mode_names),
	WAITS(lower_bound),
	WAITS(under_floor),
	WAITS(hot_overlap),
	ARRAY("counters", waits.counters, count_element, counter_names),
	WAITS(open),
	WAITS(open_ns),
	CHOICE("page_kind", page_kind, page_kind_names),
	STRUCT("acquires", acquires, calls_fields),
	STRUCT("held_on_cpu", held_on_cpu, sampled_fields),
	COUNT(held_off_cpu_ns),
	{ 0 },
};
#undef OWNER

/* A row is kept while there is room in its class. Otherwise it is folded into a later class. */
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
		return who_is_anonymous(&row->key.waiter) ? ROW_OF_NAME : ROW_OF_WAITER;
	return lock_was_waited_for(row) ? ROW_WAITED : ROW_UNWAITED;
}

static int lock_rank(const void *first, const void *second)
{
	const struct lock_row *a = first, *b = second;
	int order = DESCENDING(a->waits.wait_ns + a->waits.open_ns,
			       b->waits.wait_ns + b->waits.open_ns);

	if (!order)
		order = DESCENDING(a->waits.count, b->waits.count);
	if (!order)
		order = DESCENDING(lock_held_ns(a) + calls_weight(&a->acquires),
				   lock_held_ns(b) + calls_weight(&b->acquires));
	if (!order)
		order = DESCENDING(a->acquires.count, b->acquires.count);
	return order ? order : memcmp(&a->key, &b->key, sizeof(a->key));
}

/* Adds a row to the one that stands for it in a later class, and frees it. */
static void lock_fold(struct snapshot *snapshot, struct lock_row *row)
{
	enum row_class which = row_class(row);
	struct lock_row *sum;
	struct lock_key key;

	lock_key_fold(&key, &row->key);
	if (which == ROW_OF_WAITER)
		key.waiter = (struct who){ .others = true };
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

static void locks_trim(struct snapshot *snapshot)
{
	size_t holders = 0, rank = 0, waited = 0;
	struct lock_row *row;

	for_each_row(row, snapshot->locks)
		waited += lock_was_waited_for(row);
	if (waited > SNAPSHOT_WAITED_ROWS)
		snapshot_keep_identities(snapshot, TRIMMED_IDENTITIES);
	for (enum row_class which = 0; which < ROW_CLASS_COUNT; which++) {
		size_t count = 0, room = class_room[which];

		if (which == ROW_UNWAITED && snapshot->conditions.hot != HOT_EXACT)
			room = SAMPLED_UNWAITED_ROWS;
		for_each_row(row, snapshot->locks)
			count += row_class(row) == which;
		/* Halving leaves room for newcomers to grow before they are judged. */
		if (count > room)
			class_keep(snapshot, which, room / 2);
	}
	for_each_row(row, snapshot->locks)
		holders += row->holder_count;
	if (holders <= SNAPSHOT_HOLDERS)
		return;
	HASH_SORT(snapshot->locks, lock_rank);
	for_each_row(row, snapshot->locks)
		if (rank++ >= ROWS_WITH_ALL_HOLDERS)
			lock_keep_holders(row, FEW_HOLDERS);
}

static bool has_folded_calls(const struct snapshot *snapshot, const struct lock_key *key)
{
	struct lock_row *sum;

	HASH_FIND(hh, snapshot->locks, key, sizeof(*key), sum);
	return sum && sum->acquires.count > 0;
}

/* A hold has no site, so a spinlock's holds join the site at which it was waited for most. */
static void holds_join_sites(struct snapshot *snapshot)
{
	struct lock_row *row, *holds;

	HASH_SORT(snapshot->locks, lock_rank);
	for_each_row(row, snapshot->locks) {
		struct lock_key key = row->key;

		if (!lock_kinds[key.kind].has_site || !key.address || !lock_was_waited_for(row))
			continue;
		memset(key.function, 0, sizeof(key.function));
		memset(key.file, 0, sizeof(key.file));
		key.line = 0;
		HASH_FIND(hh, snapshot->locks, &key, sizeof(key), holds);
		if (!holds || lock_was_waited_for(holds))
			continue;
		lock_add_row(row, holds);
		HASH_DEL(snapshot->locks, holds);
		lock_free(holds);
	}
}

/* Gives the wait time that no holder accounts for to `unknown`. */
static void locks_finish(struct snapshot *snapshot)
{
	struct lock_row *row;
	struct lock_key key;

	snapshot_keep_identities(snapshot, FINISHED_IDENTITIES);
	holds_join_sites(snapshot);
	/* A lock that was folded and then came back has some of its calls in the folded row. */
	for_each_row(row, snapshot->locks) {
		lock_key_fold(&key, &row->key);
		row->acquires_partial = !row->key.folded && has_folded_calls(snapshot, &key);
		key.waiter = (struct who){ .others = true };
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
		lock_keep_functions(row, ROW_FUNCTIONS_SHOWN);
	}
}

/* A lock that had nothing but open waits loses its row. */
static void locks_expire(struct snapshot *snapshot)
{
	struct lock_row *row, *next;

	HASH_ITER(hh, snapshot->locks, row, next) {
		row->waits.open = row->waits.open_ns = 0;
		if (lock_is_empty(row)) {
			HASH_DEL(snapshot->locks, row);
			lock_free(row);
		}
	}
}

const struct row_table lock_rows = {
	.name = "locks",
	.rows_offset = offsetof(struct snapshot, locks),
	.row_size = sizeof(struct lock_row),
	.key_offset = offsetof(struct lock_row, key),
	.key_size = sizeof(struct lock_key),
	.waiter_offset = offsetof(struct lock_row, key.waiter),
	.key_fields = lock_key_fields,
	.fields = fields,
	.rank = lock_rank,
	.in_csv = true,
	.parts_add = lock_parts_add,
	.parts_free = lock_parts_free,
	.parts_rank = lock_parts_rank,
	.trim = locks_trim,
	.finish = locks_finish,
	.expire = locks_expire,
};

struct lock_row *snapshot_lock(struct snapshot *snapshot, const struct lock_key *key)
{
	return row_get(&lock_rows, snapshot, key);
}
