// SPDX-License-Identifier: MIT
/* Writes an interval's raw sums as JSON. */
#include "base/alloc.h"
#include "pgstall/model/recording/codec.h"
#include "pgstall/model/json_build.h"
#include "pgstall/model/labels.h"

/* Thousands of rows and holders share a few identities, so a line lists each of them once. */
struct identity {
	struct who who;
	size_t number; /* from 1 */
	UT_hash_handle hh;
};

struct seen_name {
	struct name_key key;
	UT_hash_handle hh;
};

struct encoder {
	const struct snapshot *snapshot;
	json_t *line;
	struct identity *identities;
	struct seen_name *names;
};

/* A list that would be empty is left out. */
static void list_put(json_t *object, const char *key, json_t *value)
{
	if (!json_object_get(object, key))
		object_put(object, key, json_array());
	array_put(json_object_get(object, key), value);
}

static json_int_t identity_number(struct encoder *encoder, const struct who *who)
{
	struct identity *identity;
	json_t *object;

	if (who_is_nobody(who))
		return 0;
	HASH_FIND(hh, encoder->identities, who, sizeof(*who), identity);
	if (identity)
		return (json_int_t)identity->number;
	identity = xcalloc(1, sizeof(*identity));
	identity->who = *who;
	HASH_ADD(hh, encoder->identities, who, sizeof(*who), identity);
	identity->number = HASH_COUNT(encoder->identities);
	object = fields_store(json_object(), who_fields, who);
	object_put(object, "backend_type",
		   json_string(snapshot_text(encoder->snapshot, who->backend_type)));
	object_put(object, "stack", json_string(snapshot_text(encoder->snapshot, who->stack)));
	list_put(encoder->line, "actors", object);
	return (json_int_t)identity->number;
}

static json_t *key_encode(struct encoder *encoder, const struct lock_key *key)
{
	json_t *object = fields_store(json_object(), lock_key_fields, key);

	if (key->partition >= 0)
		object_put(object, "partition", json_integer(key->partition));
	if (!who_is_nobody(&key->waiter))
		object_put(object, "waiter", json_integer(identity_number(encoder, &key->waiter)));
	return object;
}

static json_t *lock_encode(struct encoder *encoder, const struct lock_row *row)
{
	json_t *object = fields_store(key_encode(encoder, &row->key), lock_row_fields, row);

	for (unsigned int i = 0; row->buckets && i < HISTOGRAM_BUCKETS; i++) {
		if (!row->buckets[i])
			continue;
		list_put(object, "histogram", json_integer((json_int_t)histogram_edge(i)));
		list_put(object, "histogram", json_integer((json_int_t)row->buckets[i]));
	}
	for (size_t i = 0; i < row->holder_count; i++) {
		const struct holder *holder = &row->holders[i];
		json_t *entry = json_pack("[isII]", holder->pid, holder_state_names[holder->state],
					  (json_int_t)holder->wait_ns,
					  identity_number(encoder, &holder->who));

		if (holder->inner_pid)
			array_put(entry, json_integer(holder->inner_pid));
		list_put(object, "holders", entry);
	}
	for (size_t i = 0; i < row->tag_count; i++)
		list_put(object, "tags",
			 fields_store(json_object(), tag_count_fields, &row->tags[i]));
	return object;
}

static void name_encode(const struct name_key *key, void *context)
{
	struct encoder *encoder = context;
	const char *name = snapshot_name(encoder->snapshot, *key);
	struct seen_name *seen;
	json_t *object;

	HASH_FIND(hh, encoder->names, key, sizeof(*key), seen);
	if (seen || !name)
		return;
	seen = xcalloc(1, sizeof(*seen));
	seen->key = *key;
	HASH_ADD(hh, encoder->names, key, sizeof(*key), seen);
	object = fields_store(json_object(), name_key_fields, key);
	object_put(object, "name", json_string(name));
	list_put(encoder->line, "names", object);
}

json_t *interval_encode(const struct interval *interval, uint64_t index)
{
	const struct snapshot *snapshot = &interval->snapshot;
	json_t *line = json_pack("{sI}", "index", (json_int_t)index);
	struct encoder encoder = { .snapshot = snapshot, .line = line };
	const struct section_fault_row *fault;
	const struct table_row *table;
	const struct lock_row *lock;

	fields_store(line, interval_fields, interval);
	for (size_t i = 0; i < snapshot->conditions.unavailable_count; i++)
		list_put(line, "unavailable",
			 fields_store(json_object(), unavailable_fields,
				      &snapshot->conditions.unavailable[i]));
	for_each_row(lock, snapshot->locks)
		list_put(line, "locks", lock_encode(&encoder, lock));
	for_each_row(table, snapshot->tables)
		list_put(line, "hash_tables", fields_store(json_object(), table_row_fields, table));
	for_each_row(fault, snapshot->faults)
		list_put(line, "section_faults",
			 fields_store(key_encode(&encoder, &fault->key), section_fault_row_fields,
				      fault));
	for (size_t i = 0; i < snapshot->open_wait_count; i++) {
		const struct open_wait *wait = &snapshot->open_waits[i];

		list_put(line, "open_waits",
			 fields_store(key_encode(&encoder, &wait->key), open_wait_fields, wait));
	}
	snapshot_each_name_key(snapshot, name_encode, &encoder);
	rows_free(encoder.identities, free);
	rows_free(encoder.names, free);
	return line;
}
