// SPDX-License-Identifier: MIT
/* Ranks identities over all locks, so that one that is kept has its share in every lock's rows. */
#include "pgstall/model/who_bounds.h"

#include "base/alloc.h"
#include "base/util.h"

#define SHORT_IDENTITIES 32
#define SHORT_OWNERS 32
#define SHORT_HOLDERS 4

struct identity_sum {
	struct who who;
	double ns;
	bool kept;
	UT_hash_handle hh;
};

struct folding {
	struct identity_sum *sums;
	bool wholly;
};

/* A stack is no part of an identity here, because a flame graph needs all of them. */
static struct identity_sum *sum_find(struct identity_sum *sums, struct who who)
{
	struct identity_sum *sum;

	who.stack = 0;
	HASH_FIND(hh, sums, &who, sizeof(who), sum);
	return sum;
}

static void sum_add(struct identity_sum **sums, const struct who *who, double ns)
{
	struct identity_sum *sum = sum_find(*sums, *who);

	if (!sum) {
		sum = xcalloc(1, sizeof(*sum));
		sum->who = *who;
		sum->who.stack = 0;
		HASH_ADD(hh, *sums, who, sizeof(*who), sum);
	}
	sum->ns += ns;
}

static int sum_rank(const struct identity_sum *a, const struct identity_sum *b)
{
	return DESCENDING(a->ns, b->ns) ?: memcmp(&a->who, &b->who, sizeof(a->who));
}

/* Marks the greatest `room` of those that are `others` already, or of those that are not. */
static bool sums_choose(struct folding *folding, const struct snapshot *snapshot, size_t room)
{
	const struct lock_row *row;
	struct identity_sum *sum;
	bool too_many = false;

	for_each_row(row, snapshot->locks) {
		sum_add(&folding->sums, &row->key.waiter,
			(double)(row->waits.wait_ns + row->waits.open_ns) + lock_held_ns(row));
		for (size_t i = 0; i < row->holder_count; i++)
			sum_add(&folding->sums, &row->holders[i].who,
				(double)row->holders[i].wait_ns);
	}
	HASH_SORT(folding->sums, sum_rank);
	for_each_row(sum, folding->sums) {
		bool competes =
			!who_is_anonymous(&sum->who) && !!sum->who.others == folding->wholly;

		sum->kept = !competes || room;
		room -= competes && room;
		too_many |= !sum->kept;
	}
	return too_many;
}

static void who_fold(struct who *who, void *context)
{
	const struct folding *folding = context;
	const struct identity_sum *sum = sum_find(folding->sums, *who);

	if (!sum || sum->kept)
		return;
	if (folding->wholly)
		*who = (struct who){ .stack = who->stack };
	who->query_id = 0;
	who->others = true;
}

static bool identities_fold(struct snapshot *snapshot, size_t room, bool wholly)
{
	static const struct row_table *const tables[] = { &lock_rows, &open_wait_rows,
							  &section_fault_rows };
	struct folding folding = { .wholly = wholly };
	const struct row_transfer transfer = { .who_rewrite = who_fold, .context = &folding };
	bool too_many = sums_choose(&folding, snapshot, room);

	for (size_t i = 0; too_many && i < ARRAY_SIZE(tables); i++) {
		struct snapshot old = *snapshot;

		table_forget(tables[i], snapshot);
		table_merge(tables[i], snapshot, &old, &transfer);
		table_clear(tables[i], &old);
	}
	rows_free(folding.sums, free);
	return too_many;
}

bool snapshot_keep_identities(struct snapshot *snapshot, size_t room)
{
	if (!identities_fold(snapshot, room, false))
		return false;
	identities_fold(snapshot, room, true);
	return true;
}

/* The lesser holders lose their pids and their queries, but not their applications and the like. */
static void holders_shorten(struct lock_row *row, size_t room)
{
	lock_parts_rank(row);
	for (size_t i = room; i < row->holder_count; i++) {
		struct holder *holder = &row->holders[i];

		holder->pid = holder->inner_pid = 0;
		holder->who.others |= holder->who.query_id != 0;
		holder->who.query_id = 0;
	}
	lock_keep_holders(row, row->holder_count); /* which sums those that are now alike */
}

void snapshot_shorten(struct snapshot *snapshot)
{
	struct lock_row *row;

	/* Every row could otherwise have a holder for each pid, query and state. */
	if (snapshot_keep_identities(snapshot, SHORT_IDENTITIES))
		for_each_row(row, snapshot->locks)
			holders_shorten(row,
					row->key.waiter.others ? SHORT_IDENTITIES : SHORT_HOLDERS);
	active_keep(&session_rows, snapshot, SHORT_OWNERS);
	active_keep(&statement_rows, snapshot, SHORT_OWNERS);
	snapshot_rank(snapshot);
}
