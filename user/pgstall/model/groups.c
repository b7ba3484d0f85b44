// SPDX-License-Identifier: MIT
/* Regroups rows, and sums them for each waiter and holder. */
#include "pgstall/model/groups.h"

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/model/labels.h"

const struct who_text who_texts[WHO_TEXT_COUNT] = {
	{ "backend_type", offsetof(struct who, backend_type) },
	{ "stack", offsetof(struct who, stack) },
	{ "application", offsetof(struct who, application) },
	{ "client", offsetof(struct who, client) },
};

struct who who_by(const struct who *who, enum grouping by)
{
	struct who part = { .query_id = by == BY_QUERY ? who->query_id : 0,
			    .database = by == BY_DATABASE ? who->database : 0,
			    .user = by == BY_USER ? who->user : 0,
			    .backend_type = by == BY_BACKEND ? who->backend_type : 0,
			    .stack = by == BY_CALLER ? who->stack : 0,
			    .application = by == BY_APPLICATION ? who->application : 0,
			    .client = by == BY_CLIENT ? who->client : 0 };

	/* A folded identity that still has the member in question belongs with it. */
	part.others = by > BY_CLASS && by != BY_CALLER && who->others && who_is_nobody(&part);
	return part;
}

static struct lock_key key_by(const struct lock_key *key, enum grouping by)
{
	struct lock_key grouped = *key;

	if (by == BY_CLASS) {
		lock_key_fold(&grouped, key);
		memset(grouped.function, 0, sizeof(grouped.function));
		memset(grouped.file, 0, sizeof(grouped.file));
		grouped.line = 0;
	}
	grouped.waiter = who_by(&key->waiter, by);
	return grouped;
}

static void who_regroup(struct who *who, void *by)
{
	*who = who_by(who, *(enum grouping *)by);
}

/* Unlike the other tables, this one can also be grouped by the class of lock. */
static void locks_regroup(struct snapshot *to, const struct snapshot *from,
			  const struct row_transfer *transfer)
{
	const struct lock_row *row;

	for_each_row(row, from->locks) {
		struct lock_key key = key_by(&row->key, to->conditions.by);
		struct lock_row *sum = snapshot_lock(to, &key);

		row_add(&lock_rows, sum, row, transfer);
		sum->acquires_partial |= row->acquires_partial && !key.folded;
	}
}

void snapshot_regroup(const struct snapshot *from, enum grouping by, struct snapshot *to)
{
	const struct row_transfer transfer = { .who_rewrite = who_regroup, .context = &by };

	*to = *from;
	to->conditions.by = by;
	to->labels = (struct labels){ 0 };
	labels_copy(to, from);
	for_each_table(table) {
		table_forget(table, to);
		if (table == &lock_rows)
			locks_regroup(to, from, &transfer);
		else if (table == &session_rows || table == &statement_rows)
			table_merge(table, to, from, NULL); /* active_sums() groups these */
		else
			table_merge(table, to, from, &transfer);
	}
	snapshot_rank(to);
}

struct group_sum {
	struct group group;
	uint64_t most_held_ns;
	UT_hash_handle hh;
};

static struct group_sum *sum_for(struct group_sum **sums, const struct who *who)
{
	struct group_sum *sum;

	HASH_FIND(hh, *sums, who, sizeof(*who), sum);
	if (!sum) {
		sum = xcalloc(1, sizeof(*sum));
		sum->group.who = *who;
		HASH_ADD(hh, *sums, group.who, sizeof(*who), sum);
	}
	return sum;
}

static void sums_add_row(struct group_sum **sums, const struct lock_row *row)
{
	struct group *waiter = &sum_for(sums, &row->key.waiter)->group;

	waiter->waits += row->waits.count;
	waiter->wait_ns += row->waits.wait_ns;
	waiter->acquires += row->acquires.count;
	/* Rows come largest first. */
	if (!waiter->most_waited && row->waits.count)
		waiter->most_waited = row;
	for (size_t i = 0; i < row->holder_count; i++) {
		const struct holder *holder = &row->holders[i];
		struct group_sum *sum;

		if (!holder->pid && who_is_nobody(&holder->who))
			continue;
		sum = sum_for(sums, &holder->who);
		sum->group.held_ns += holder->wait_ns;
		if (holder->wait_ns > sum->most_held_ns) {
			sum->most_held_ns = holder->wait_ns;
			sum->group.most_held = row;
		}
	}
}

static void sums_add_active_time(struct group_sum **sums, const struct snapshot *snapshot)
{
	enum grouping by = snapshot->conditions.by;
	size_t count;
	struct active_sum *active =
		active_sums(by == BY_QUERY ? &statement_rows : &session_rows, snapshot, by, &count);

	for (size_t i = 0; i < count; i++) {
		struct group *group = &sum_for(sums, &active[i].owner.who)->group;

		group->active_ns = active[i].active_ns;
		group->main_wait = active[i].waits[0];
	}
	free(active);
}

static int group_rank(const struct group_sum *a, const struct group_sum *b)
{
	int order = DESCENDING(a->group.held_ns, b->group.held_ns);

	if (!order)
		order = DESCENDING(MAX(a->group.wait_ns, a->group.active_ns),
				   MAX(b->group.wait_ns, b->group.active_ns));
	return order ? order : DESCENDING(a->group.acquires, b->group.acquires);
}

struct group *snapshot_groups(const struct snapshot *snapshot, size_t *count)
{
	struct group_sum *sums = NULL, *sum;
	const struct lock_row *row;
	struct group *groups;

	for_each_row(row, snapshot->locks)
		sums_add_row(&sums, row);
	if (groups_have_active_time(snapshot))
		sums_add_active_time(&sums, snapshot);
	HASH_SORT(sums, group_rank);
	groups = xcalloc(HASH_COUNT(sums), sizeof(*groups));
	*count = 0;
	for_each_row(sum, sums)
		groups[(*count)++] = sum->group;
	rows_free(sums, free);
	return groups;
}
