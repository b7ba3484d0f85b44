// SPDX-License-Identifier: MIT
/* Merges snapshots, each of which numbers its texts in its own way. */
#include "pgstall/model/merge.h"

#include "base/alloc.h"
#include "pgstall/model/labels.h"

/* New texts between two sweeps for those that folded rows have left behind. */
#define LABEL_BYTES (8 << 20)
#define LABEL_OVERHEAD 128

/* Each type of lock tag may have a sum of its own, and a file can claim any number of types. */
#define MOST_TAGS (2 * ROW_TAGS)

struct merge {
	struct snapshot *to;
	const struct snapshot *from;
	size_t label_bytes;
};

static uint32_t text_move(struct merge *merge, uint32_t id)
{
	const char *text = snapshot_text(merge->from, id);
	size_t known = merge->to->labels.text_count;

	id = snapshot_intern(merge->to, text);
	if (id > known)
		merge->label_bytes += LABEL_OVERHEAD + strlen(text);
	return id;
}

static void who_move(struct merge *merge, struct who *who)
{
	who->backend_type = text_move(merge, who->backend_type);
	who->stack = text_move(merge, who->stack);
}

static void name_move(const struct name_key *key, void *context)
{
	struct merge *merge = context;
	const char *name = snapshot_name(merge->from, *key), *old;

	if (!name)
		return;
	old = snapshot_name(merge->to, *key);
	if (old && !strcmp(old, name))
		return;
	snapshot_set_name(merge->to, key, name);
	merge->label_bytes += LABEL_OVERHEAD + strlen(name);
}

static void lock_move(struct merge *merge, const struct lock_row *row)
{
	struct lock_row bare = *row, *sum;

	who_move(merge, &bare.key.waiter);
	sum = snapshot_lock(merge->to, &bare.key);
	bare.holder_count = bare.tag_count = 0;
	lock_add_row(sum, &bare);
	for (size_t i = 0; i < row->holder_count; i++) {
		struct holder holder = row->holders[i];

		who_move(merge, &holder.who);
		lock_add_holding(sum, holder);
	}
	for (size_t i = 0; i < row->tag_count; i++) {
		struct tag_count tag = row->tags[i];

		if (sum->tag_count >= MOST_TAGS)
			tag.tag = (struct lock_tag){ .type = "unknown" };
		lock_add_tag(sum, tag);
	}
}

static void rows_move(struct merge *merge)
{
	const struct snapshot *from = merge->from;
	const struct section_fault_row *fault;
	struct snapshot *to = merge->to;
	const struct table_row *table;
	const struct lock_row *lock;

	for_each_row(lock, from->locks)
		lock_move(merge, lock);
	for_each_row(table, from->tables)
		calls_add(&snapshot_table(to, table->key.name, table->key.shared)->lookups,
			  &table->lookups, 1);
	for_each_row(fault, from->faults) {
		struct lock_key key = fault->key;
		struct section_fault_row *sum;

		who_move(merge, &key.waiter);
		sum = snapshot_fault(to, &key);
		sum->faults += fault->faults;
		sum->time_ns += fault->time_ns;
	}
	for (size_t i = 0; i < from->open_wait_count; i++) {
		struct open_wait *wait = ARRAY_APPEND(to->open_waits, to->open_wait_count);

		*wait = from->open_waits[i];
		who_move(merge, &wait->key.waiter);
	}
	snapshot_each_name_key(from, name_move, merge);
}

static void open_waits_drop(struct snapshot *snapshot)
{
	struct lock_row *row, *next;

	free(snapshot->open_waits);
	snapshot->open_waits = NULL;
	snapshot->open_wait_count = 0;
	HASH_ITER(hh, snapshot->locks, row, next) {
		row->waits.open = row->waits.open_ns = 0;
		if (!row->waits.count && row->acquires.count <= 0) {
			HASH_DEL(snapshot->locks, row);
			lock_free(row);
		}
	}
}

static void totals_add(struct snapshot *to, const struct snapshot *from)
{
	/* One that no sampling window fell into says that calls are unavailable; the sum has them.
	 */
	if (from->hot_windows || !to->hot_windows)
		to->conditions = from->conditions;
	if (!to->length_ns)
		to->start_ns = from->start_ns;
	to->length_ns += from->length_ns;
	to->backend_ns += from->backend_ns;
	to->hot_windows += from->hot_windows;
	to->server_exited = from->server_exited;
	to->crash_restarts += from->crash_restarts;
	for (int i = 0; i < LOST_COUNT; i++)
		to->lost[i] += from->lost[i];
	overhead_add(&to->overhead, &from->overhead);
	activity_add(&to->activity, &from->activity);
}

static void labels_sweep(struct snapshot *snapshot)
{
	struct snapshot fresh = { 0 };

	totals_add(&fresh, snapshot);
	rows_move(&(struct merge){ .to = &fresh, .from = snapshot });
	snapshot_clear(snapshot);
	*snapshot = fresh;
}

void snapshot_merge(struct snapshot *to, size_t *label_bytes, const struct snapshot *from)
{
	struct merge merge = { .to = to, .from = from, .label_bytes = *label_bytes };

	open_waits_drop(to);
	totals_add(to, from);
	rows_move(&merge);
	snapshot_trim(to);
	*label_bytes = merge.label_bytes;
	if (*label_bytes > LABEL_BYTES) {
		labels_sweep(to);
		*label_bytes = 0;
	}
}
