// SPDX-License-Identifier: MIT
/* Writes an interval's raw sums as JSON. */
#include "base/alloc.h"
#include "pgstall/model/histogram.h"
#include "pgstall/model/json_build.h"
#include "pgstall/model/labels.h"
#include "pgstall/model/recording/codec.h"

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

/* Makes the list with its first value, so that a line has no empty lists. */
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
	for (size_t i = 0; i < WHO_TEXT_COUNT; i++)
		object_put(object, who_texts[i].name,
			   json_string(snapshot_text(encoder->snapshot, *who_text(who, i))));
	list_put(encoder->line, "actors", object);
	return (json_int_t)identity->number;
}

static void lock_parts_encode(struct encoder *encoder, json_t *object, const struct lock_row *row)
{
	object_put(object, "histogram", histogram_store(row->buckets));
	for (size_t i = 0; i < row->holder_count; i++) {
		const struct holder *holder = &row->holders[i];
		json_t *entry = json_pack("[isII]", holder->pid, holder_state_names[holder->state],
					  (json_int_t)holder->wait_ns,
					  identity_number(encoder, &holder->who));

		if (holder->inner_pid)
			array_put(entry, json_integer(holder->inner_pid));
		list_put(object, "holders", entry);
	}
	for (size_t i = 0; i < row->function_count; i++)
		list_put(object, "held_functions",
			 fields_store(json_object(), held_function_fields, &row->functions[i]));
	for (size_t i = 0; i < row->tag_count; i++)
		list_put(object, "tags",
			 fields_store(json_object(), tag_count_fields, &row->tags[i]));
}

static json_t *row_encode(struct encoder *encoder, const struct row_table *table, const void *row)
{
	json_t *object = fields_store(json_object(), table->key_fields, row_key(table, row));
	const struct lock_key *lock = row_lock_key(table, row);
	const struct who *waiter = row_waiter(table, row);

	if (lock && lock->partition >= 0)
		object_put(object, "partition", json_integer(lock->partition));
	if (waiter && !who_is_nobody(waiter))
		object_put(object, "waiter", json_integer(identity_number(encoder, waiter)));
	fields_store(object, table->fields, row);
	if (table == &lock_rows)
		lock_parts_encode(encoder, object, row);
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

	fields_store(line, interval_fields, interval);
	for (size_t i = 0; i < snapshot->conditions.unavailable_count; i++)
		list_put(line, "unavailable",
			 fields_store(json_object(), unavailable_fields,
				      &snapshot->conditions.unavailable[i]));
	for_each_table(table)
		for_each_row_of(row, table, snapshot)
			list_put(line, table->name, row_encode(&encoder, table, row));
	snapshot_each_name_key(snapshot, name_encode, &encoder);
	rows_free(encoder.identities, free);
	rows_free(encoder.names, free);
	return line;
}
