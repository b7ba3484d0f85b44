// SPDX-License-Identifier: MIT
/* Merges snapshots, each of which numbers its texts in its own way. */
#include "pgstall/model/merge.h"

#include "pgstall/model/labels.h"

/* Folding a row leaves its texts behind. They are swept out after this many bytes of new ones. */
#define LABEL_BYTES (8 << 20)
#define LABEL_OVERHEAD 128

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

static void who_move(struct who *who, void *merge)
{
	for (size_t i = 0; i < WHO_TEXT_COUNT; i++)
		*who_text(who, i) = text_move(merge, *who_text(who, i));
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

static void rows_move(struct merge *merge)
{
	const struct row_transfer transfer = { .who_rewrite = who_move,
					       .context = merge,
					       .bound_tags = true };

	for_each_table(table)
		table_merge(table, merge->to, merge->from, &transfer);
	snapshot_each_name_key(merge->from, name_move, merge);
}

static void totals_add(struct snapshot *to, const struct snapshot *from)
{
	/*
	 * A snapshot without a sampling window lists calls as unavailable. Its conditions must not
	 * replace those of a sum that has calls.
	 */
	if (from->hot_windows || !to->hot_windows)
		to->conditions = from->conditions;
	/* The server is that of the latest snapshot in any case. */
	to->conditions.pid = from->conditions.pid;
	to->conditions.inner_pid = from->conditions.inner_pid;
	memcpy(to->conditions.version, from->conditions.version, sizeof(to->conditions.version));
	if (!to->length_ns)
		to->start_ns = from->start_ns;
	to->length_ns += from->length_ns;
	to->backend_ns += from->backend_ns;
	to->hot_windows += from->hot_windows;
	to->server_exited = from->server_exited;
	to->crash_restarts += from->crash_restarts;
	gaps_add(&to->gaps, &from->gaps);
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

	for_each_table(table)
		if (table->expire)
			table->expire(to);
	totals_add(to, from);
	rows_move(&merge);
	snapshot_trim(to);
	*label_bytes = merge.label_bytes;
	if (*label_bytes > LABEL_BYTES) {
		labels_sweep(to);
		*label_bytes = 0;
	}
}
