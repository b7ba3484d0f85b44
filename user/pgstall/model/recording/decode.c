// SPDX-License-Identifier: MIT
/* Rebuilds an interval from a line that anyone may have written. */
#include "base/alloc.h"
#include "base/text.h"
#include "pgstall/model/histogram.h"
#include "pgstall/model/labels.h"
#include "pgstall/model/recording/codec.h"

#define LONGEST_LABEL 8192

/*
 * A few bytes of a line can claim a row that takes far more memory, so the lists have limits of
 * their own. All are well above what a trimmed snapshot has.
 */
#define MOST_ENTRIES 65536
#define MOST_ROWS 25000
#define MOST_TAGS (4 * ROW_TAGS)

struct decoder {
	struct snapshot *snapshot;
	const struct row_table *table; /* whose rows are being read */
	struct lock_row *row;	       /* whose holders and tags are being read */
	struct who *identities;
	size_t identity_count;
};

/* Each returns the name of a field that is not valid, or NULL. */
typedef const char *decode_fn(struct decoder *decoder, const json_t *value);

static const char *list_decode(struct decoder *decoder, const json_t *object, const char *key,
			       json_type type, decode_fn *decode)
{
	const json_t *list = json_object_get(object, key);
	const char *problem = NULL;

	if (list && (!json_is_array(list) || json_array_size(list) > MOST_ENTRIES))
		return key;
	for (size_t i = 0; i < json_array_size(list) && !problem; i++) {
		const json_t *entry = json_array_get(list, i);

		problem = json_typeof(entry) == type ? decode(decoder, entry) : key;
	}
	return problem;
}

static bool is_within(const json_t *value, json_int_t most)
{
	return json_is_integer(value) && json_integer_value(value) >= 0 &&
	       json_integer_value(value) <= most;
}

static const char *label_clean(const json_t *value, char text[LONGEST_LABEL])
{
	if (!json_is_string(value))
		return NULL;
	text_clean(text, LONGEST_LABEL, json_string_value(value), json_string_length(value));
	return text;
}

static const char *identity_decode(struct decoder *decoder, const json_t *object)
{
	struct who *who = ARRAY_APPEND(decoder->identities, decoder->identity_count);
	char text[LONGEST_LABEL];

	for (size_t i = 0; i < WHO_TEXT_COUNT; i++)
		*who_text(who, i) = snapshot_intern(
			decoder->snapshot,
			label_clean(json_object_get(object, who_texts[i].name), text));
	return fields_load(object, who_fields, who);
}

static bool identity_find(const struct decoder *decoder, const json_t *number, struct who *who)
{
	if (number && !is_within(number, (json_int_t)decoder->identity_count))
		return false;
	if (json_integer_value(number) && decoder->identities)
		*who = decoder->identities[json_integer_value(number) - 1];
	return true;
}

/* Reads what lock_key_fields leaves out of a key, but for its waiter. */
static const char *lock_key_decode(const json_t *object, struct lock_key *key)
{
	const json_t *partition = json_object_get(object, "partition");

	lock_key_init(key, LOCK_SPINLOCK, "");
	if (!json_object_get(object, "kind"))
		return "kind";
	if (partition && !is_within(partition, INT32_MAX))
		return "partition";
	if (partition)
		key->partition = (int)json_integer_value(partition);
	return NULL;
}

static const char *holder_decode(struct decoder *decoder, const json_t *array)
{
	const json_t *pid = json_array_get(array, 0), *wait_ns = json_array_get(array, 2);
	const json_t *inner_pid = json_array_get(array, 4);
	int state = choice_find(json_array_get(array, 1), holder_state_names, HOLDER_STATE_COUNT);
	struct holder holder = { .pid = (pid_t)json_integer_value(pid),
				 .inner_pid = (pid_t)json_integer_value(inner_pid),
				 .state = state < 0 ? HOLDER_UNKNOWN : state,
				 .wait_ns = json_integer_value(wait_ns) };

	if (!is_within(pid, INT32_MAX) || !is_within(wait_ns, INT64_MAX) ||
	    (inner_pid && !is_within(inner_pid, INT32_MAX)) ||
	    !identity_find(decoder, json_array_get(array, 3), &holder.who))
		return "holders";
	lock_add_holding(decoder->row, holder);
	return NULL;
}

static const char *tag_decode(struct decoder *decoder, const json_t *object)
{
	struct tag_count tag = { 0 };
	const char *problem = fields_load(object, tag_count_fields, &tag);

	lock_add_tag(decoder->row, tag);
	return decoder->row->tag_count > MOST_TAGS ? "tags" : problem;
}

static const char *function_decode(struct decoder *decoder, const json_t *object)
{
	struct held_function function = { 0 };
	const char *problem = fields_load(object, held_function_fields, &function);

	lock_add_function(decoder->row, function);
	return problem;
}

/* `row` has the key and the fields, and `object` has the histogram and the lists. */
static const char *lock_decode(struct decoder *decoder, const json_t *object,
			       const struct lock_row *row)
{
	uint64_t buckets[HISTOGRAM_BUCKETS] = { 0 };
	int64_t waits = histogram_load(json_object_get(object, "histogram"), buckets);
	struct lock_row whole = *row;

	if (waits < 0 || !waits != !row->waits.count)
		return "histogram";
	whole.buckets = waits ? buckets : NULL;
	decoder->row = snapshot_lock(decoder->snapshot, &row->key);
	lock_add_row(decoder->row, &whole);
	return list_decode(decoder, object, "holders", JSON_ARRAY, holder_decode)
		       ?: list_decode(decoder, object, "tags", JSON_OBJECT, tag_decode)
		       ?: list_decode(decoder, object, "held_functions", JSON_OBJECT, function_decode);
}

static const char *row_load(const struct decoder *decoder, const json_t *object, void *row)
{
	const struct row_table *table = decoder->table;
	struct lock_key *lock = row_lock_key(table, row);
	struct who *waiter = row_waiter(table, row);
	const char *problem = lock ? lock_key_decode(object, lock) : NULL;

	if (problem)
		return problem;
	if (waiter && !identity_find(decoder, json_object_get(object, "waiter"), waiter))
		return "waiter";
	return fields_load(object, table->key_fields, row_key(table, row))
		       ?: fields_load(object, table->fields, row);
}

static const char *row_decode(struct decoder *decoder, const json_t *object)
{
	void *row = xcalloc(1, decoder->table->row_size);
	const char *problem = row_load(decoder, object, row);

	if (!problem && decoder->table == &lock_rows)
		problem = lock_decode(decoder, object, row);
	else if (!problem)
		row_merge(decoder->table, decoder->snapshot, row, NULL);
	free(row);
	return problem;
}

static const char *unavailable_decode(struct decoder *decoder, const json_t *object)
{
	struct unavailable entry = { 0 };
	const char *problem = fields_load(object, unavailable_fields, &entry);

	conditions_lack(&decoder->snapshot->conditions, entry.what, entry.reason);
	return problem;
}

/* A report can do without a name, so one that is not valid, or of an unknown kind, is skipped. */
static const char *name_decode(struct decoder *decoder, const json_t *object)
{
	struct name_key key = { 0 };
	char text[LONGEST_LABEL];

	if (!fields_load(object, name_key_fields, &key) &&
	    label_clean(json_object_get(object, "name"), text))
		snapshot_set_name(decoder->snapshot, &key, text);
	return NULL;
}

static const char *tables_decode(struct decoder *decoder, const json_t *line)
{
	for_each_table(table) {
		const char *problem;

		if (json_array_size(json_object_get(line, table->name)) > MOST_ROWS)
			return "a table is over the limit of 25000 rows";
		decoder->table = table;
		problem = list_decode(decoder, line, table->name, JSON_OBJECT, row_decode);
		if (problem)
			return problem;
	}
	return NULL;
}

const char *interval_decode(const json_t *line, struct interval *interval)
{
	struct decoder decoder = { .snapshot = &interval->snapshot };
	const char *problem;

	*interval = (struct interval){ 0 };
	problem = fields_load(line, interval_fields, interval);
	/* The rows refer to the identities by number, so the identities come first. */
	if (!problem)
		problem = list_decode(&decoder, line, "actors", JSON_OBJECT, identity_decode);
	if (!problem)
		problem = tables_decode(&decoder, line);
	if (!problem)
		problem =
			list_decode(&decoder, line, "unavailable", JSON_OBJECT, unavailable_decode);
	if (!problem)
		problem = list_decode(&decoder, line, "names", JSON_OBJECT, name_decode);
	free(decoder.identities);
	return problem;
}
