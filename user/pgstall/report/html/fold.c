// SPDX-License-Identifier: MIT
/* Folds an interval's lesser locks, holders, sessions, statements and functions into sums. */
#include "pgstall/report/html/fold.h"

#include "pgstall/model/groups.h"
#include "pgstall/model/recording/minor_holders.h"
#include "pgstall/model/who_bounds.h"

#define LOCKS 20
#define ROWS_WITH_WAITERS 8
#define HOLDERS_OF_A_ROW 4
#define HOLDER_PIDS 24
#define TAGS_OF_A_ROW 4
#define FUNCTIONS_OF_A_ROW 2
#define IDENTITIES 8
#define OWNERS 16
#define FUNCTIONS 24

static void stack_forget(struct who *who, void *context __attribute__((unused)))
{
	who->stack = 0;
}

static void stacks_forget(struct snapshot *snapshot)
{
	struct snapshot old = *snapshot;

	table_forget(&lock_rows, snapshot);
	table_merge(&lock_rows, snapshot, &old,
		    &(struct row_transfer){ .who_rewrite = stack_forget });
	table_clear(&lock_rows, &old);
}

/* Whether a row's lock is among the first `count` of `locks`, whose rows have no waiters. */
static bool is_among(const struct lock_row *row, const struct lock_row *locks, size_t count)
{
	struct lock_key key = row->key;

	key.waiter = (struct who){ 0 };
	for (; locks && count; locks = locks->hh.next, count--)
		if (!memcmp(&locks->key, &key, sizeof(key)))
			return true;
	return false;
}

static void tags_keep(struct lock_row *row, size_t room)
{
	struct tag_count *tags = row->tags;
	size_t count = row->tag_count;

	row->tags = NULL;
	row->tag_count = 0;
	for (size_t i = 0; i < count; i++) {
		if (i >= room)
			memset(tags[i].tag.fields, 0, sizeof(tags[i].tag.fields));
		lock_add_tag(row, tags[i]);
	}
	free(tags);
}

static void locks_fold(struct snapshot *snapshot, size_t room)
{
	struct snapshot old = *snapshot, by_lock;
	size_t with_waiters = room * ROWS_WITH_WAITERS;
	struct lock_row *row;

	snapshot_regroup(snapshot, BY_LOCK, &by_lock);
	table_forget(&lock_rows, snapshot);
	for_each_row(row, old.locks) {
		bool is_kept = is_among(row, by_lock.locks, room * LOCKS);
		struct lock_key key = row->key;

		if (!is_kept)
			lock_key_fold(&key, &row->key);
		if (is_kept && with_waiters)
			with_waiters--;
		else
			key.waiter = (struct who){ .others = !who_is_nobody(&key.waiter) };
		lock_add_row(snapshot_lock(snapshot, &key), row);
	}
	table_clear(&lock_rows, &old);
	snapshot_clear(&by_lock);
	table_rank(&lock_rows, snapshot);
	snapshot_keep_holder_pids(snapshot, room * HOLDER_PIDS);
	for_each_row(row, snapshot->locks) {
		lock_keep_holders(row, room * HOLDERS_OF_A_ROW);
		lock_keep_functions(row, room * FUNCTIONS_OF_A_ROW);
		tags_keep(row, room * TAGS_OF_A_ROW);
	}
}

static void functions_fold(struct snapshot *snapshot, size_t room)
{
	struct snapshot old = *snapshot;
	struct profile_row *row;

	table_forget(&profile_rows, snapshot);
	for_each_row(row, old.profile) {
		if (room)
			room--;
		else
			profile_rows.key_fold(&row->key);
		row_merge(&profile_rows, snapshot, row, NULL);
	}
	table_clear(&profile_rows, &old);
}

void interval_fold(struct interval *interval, enum grouping by, size_t room)
{
	struct snapshot *snapshot = &interval->snapshot;

	table_clear(&cpu_stack_rows, snapshot);
	if (by != BY_CALLER)
		stacks_forget(snapshot);
	snapshot_keep_identities(snapshot, room * IDENTITIES);
	snapshot_rank(snapshot);
	locks_fold(snapshot, room);
	active_keep(&session_rows, snapshot, room * OWNERS);
	active_keep(&statement_rows, snapshot, room * OWNERS);
	functions_fold(snapshot, room * FUNCTIONS);
	snapshot_rank(snapshot);
}
