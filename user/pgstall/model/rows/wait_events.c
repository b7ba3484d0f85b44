// SPDX-License-Identifier: MIT
/* The table of the time that processes slept, by wait event. */
#include "pgstall/model/rows/wait_events.h"

#include <stdio.h>

#include "pgstall/model/field_list.h"
#include "pgstall/model/snapshot.h"

#define OWNER struct wait_event_key
static const struct field key_fields[] = {
	FIELD(FIELD_TEXT, "type", type),
	FIELD(FIELD_TEXT, "name", name),
	{ 0 },
};
#undef OWNER

#define OWNER struct wait_event_row
static const struct field fields[] = {
	COUNT(ns),
	COUNT(runqueue_ns),
	COUNT(background_ns),
	COUNT(waits),
	FIELD(FIELD_PEAK, "max_ns", max_ns),
	COUNT(open),
	FIELD(FIELD_HISTOGRAM, "histogram", buckets),
	{ 0 },
};
#undef OWNER

static int rank(const void *first, const void *second)
{
	const struct wait_event_row *a = first, *b = second;
	int order = DESCENDING(a->ns, b->ns);

	return order ? order : memcmp(&a->key, &b->key, sizeof(a->key));
}

static void key_fold(void *key)
{
	*(struct wait_event_key *)key = (struct wait_event_key){ .type = OTHERS, .name = OTHERS };
}

static void expire(struct snapshot *snapshot)
{
	struct wait_event_row *row;

	for_each_row(row, snapshot->wait_events)
		row->open = 0;
}

const struct row_table wait_event_rows = {
	.name = "wait_events",
	.rows_offset = offsetof(struct snapshot, wait_events),
	.measured_offset = offsetof(struct snapshot, conditions.has_wait_events),
	.row_size = sizeof(struct wait_event_row),
	.key_offset = offsetof(struct wait_event_row, key),
	.key_size = sizeof(struct wait_event_key),
	.key_fields = key_fields,
	.fields = fields,
	.rank = rank,
	.room = SNAPSHOT_NAMED_ROWS,
	.key_fold = key_fold,
	.expire = expire,
};

static struct wait_event_key key_make(const char *type, const char *name)
{
	struct wait_event_key key = { 0 };

	snprintf(key.type, sizeof(key.type), "%s", type);
	snprintf(key.name, sizeof(key.name), "%s", name);
	return key;
}

struct wait_event_row *snapshot_wait_event(struct snapshot *snapshot, const char *type,
					   const char *name)
{
	struct wait_event_key key = key_make(type, name);

	return row_get(&wait_event_rows, snapshot, &key);
}

const struct wait_event_row *wait_event_find(const struct snapshot *snapshot, const char *type,
					     const char *name)
{
	struct wait_event_key key = key_make(type, name);
	struct wait_event_row *row;

	HASH_FIND(hh, snapshot->wait_events, &key, sizeof(key), row);
	return row;
}

bool wait_event_is_idle(const struct wait_event_key *key)
{
	return !strcmp(key->type, "Activity") || !strcmp(key->name, "ClientRead") ||
	       !strcmp(key->name, "WalSenderWaitForWAL") ||
	       !strcmp(key->name, "WalSenderWaitForWal");
}
