// SPDX-License-Identifier: MIT
/*
 * Holds the arithmetic of snapshots against the random waits that went into them. A digest is the
 * sum of every figure times a hash of what it is about, so digests add up as snapshots should.
 */
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "property.h"
#include "pgstall/model/recording/codec.h"
#include "pgstall/model/groups.h"
#include "pgstall/model/labels.h"
#include "pgstall/model/merge.h"

#define ROUNDS 20
#define WORDS(object) (sizeof(object) / 8)

/* What a figure is about, beyond the kind and name of its lock and the state of its holder. */
enum detail {
	OF_NAME,
	OF_QUERY, /* the waiter's and the holder's */
	OF_ALL,
	DETAIL_COUNT,
};

struct model {
	struct interval interval;
	uint64_t digests[DETAIL_COUNT]; /* from the waits, one by one */
};

static uint64_t mix(uint64_t hash, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ hash >> 29 ^ ((const uint8_t *)bytes)[i]) * 0x9e3779b97f4a7c15;
	return hash;
}

static uint64_t mix_number(uint64_t hash, uint64_t number)
{
	hash = (hash + number + 1) * 0xc2b2ae3d27d4eb4f;
	return (hash ^ hash >> 32) | 1;
}

/* Each snapshot numbers its texts in its own way. */
static uint64_t mix_who(uint64_t hash, const struct snapshot *snapshot, const struct who *who,
			enum detail detail)
{
	const char *type = snapshot_text(snapshot, who->backend_type) ?: "";
	const char *stack = snapshot_text(snapshot, who->stack) ?: "";

	if (detail < OF_ALL)
		return mix_number(hash, detail == OF_QUERY ? who->query_id : 0);
	hash = mix(hash, who, offsetof(struct who, backend_type));
	return mix(mix(hash, type, strlen(type) + 1), stack, strlen(stack));
}

static uint64_t key_hash(const struct snapshot *snapshot, struct lock_key key, enum detail detail)
{
	uint64_t hash = mix_who(key.kind, snapshot, &key.waiter, detail);

	key.waiter = (struct who){ 0 };
	return detail == OF_ALL ? mix(hash, &key, sizeof(key))
				: mix(hash, key.name, strcspn(key.name, "+"));
}

static uint64_t words_digest(uint64_t hash, const void *words, size_t count)
{
	uint64_t digest = 0, word;

	for (size_t i = 0; i < count; i++) {
		memcpy(&word, (const char *)words + i * sizeof(word), sizeof(word));
		digest += mix_number(hash, i) * word;
	}
	return digest;
}

/* They are whole numbers here, so that their sums are exact. */
static uint64_t reals_digest(uint64_t hash, const void *reals, size_t count)
{
	uint64_t digest = 0;

	for (size_t i = 0; i < count; i++)
		digest += mix_number(hash, i) * (uint64_t)((const double *)reals)[i];
	return digest;
}

static uint64_t calls_digest(uint64_t hash, const struct calls *calls)
{
	return reals_digest(hash, calls, offsetof(struct calls, sampled) / 8) +
	       words_digest(hash + 100, &calls->sampled.samples, 1) +
	       reals_digest(hash + 200, &calls->sampled.usage, WORDS(calls->sampled.usage));
}

static uint64_t row_digest(const struct snapshot *snapshot, const struct lock_row *row,
			   enum detail detail)
{
	uint64_t hash = key_hash(snapshot, row->key, detail), digest;
	struct waits waits = row->waits;

	waits.max_ns = 0;
	memset(waits.counters, 0, sizeof(waits.counters));
	digest = words_digest(hash, &waits, WORDS(waits)) +
		 words_digest(hash + 1000, row->buckets, row->buckets ? HISTOGRAM_BUCKETS : 0) +
		 reals_digest(hash + 2000, row->waits.counters, WORDS(waits.counters)) +
		 calls_digest(hash + 3000, &row->acquires);
	for (size_t i = 0; i < row->holder_count; i++) {
		const struct holder *holder = &row->holders[i];
		uint64_t about = mix_who(mix_number(hash + 4000, holder->state), snapshot,
					 &holder->who, detail);

		if (detail == OF_ALL)
			about = mix_number(mix_number(about, holder->pid), holder->inner_pid);
		digest += about * holder->wait_ns;
	}
	for (size_t i = 0; i < row->tag_count; i++) {
		struct lock_tag tag = row->tags[i].tag;

		if (detail < OF_ALL)
			memset(tag.fields, 0, sizeof(tag.fields));
		digest += mix(hash, &tag, sizeof(tag)) * row->tags[i].waits;
	}
	return digest;
}

static uint64_t totals_digest(const struct snapshot *snapshot)
{
	const uint64_t sums[] = { snapshot->length_ns, snapshot->backend_ns, snapshot->hot_windows,
				  snapshot->crash_restarts };

	return words_digest(0, sums, WORDS(sums)) + words_digest(1000, snapshot->lost, LOST_COUNT) +
	       words_digest(2000, &snapshot->activity, offsetof(struct activity, gauges) / 8) +
	       words_digest(2500, snapshot->activity.cpu_by_kind, PROCESS_KIND_COUNT) +
	       words_digest(3000, &snapshot->overhead, offsetof(struct overhead, level) / 8);
}

static uint64_t table_digest(const struct table_row *row)
{
	return calls_digest(mix(0, &row->key, sizeof(row->key)), &row->lookups);
}

static uint64_t fault_digest(const struct section_fault_row *row)
{
	return words_digest(mix(0, &row->key, sizeof(row->key)),
			    (uint64_t[]){ row->faults, row->time_ns }, 2);
}

static uint64_t digest_of(const struct snapshot *snapshot, enum detail detail)
{
	uint64_t digest = totals_digest(snapshot);
	const struct section_fault_row *fault;
	const struct table_row *table;
	const struct lock_row *row;

	for_each_row(row, snapshot->locks)
		digest += row_digest(snapshot, row, detail);
	for_each_row(table, snapshot->tables)
		digest += table_digest(table);
	for_each_row(fault, snapshot->faults)
		digest += fault_digest(fault);
	return digest;
}

/* The one figure that is no sum. */
static uint64_t maxima_of(const struct snapshot *snapshot)
{
	const struct lock_row *row;
	uint64_t digest = 0;

	for_each_row(row, snapshot->locks)
		digest += key_hash(snapshot, row->key, OF_ALL) * row->waits.max_ns;
	return digest;
}

/* Filling whole structs means that a new member which is not added up, or not stored, shows. */
static void words_draw(void *words, size_t size)
{
	for (size_t i = 0; i < size / sizeof(uint64_t); i++)
		((uint64_t *)words)[i] = 1 + random_below(1000);
}

static void reals_draw(void *reals, size_t size)
{
	for (size_t i = 0; i < size / sizeof(double); i++)
		((double *)reals)[i] = (double)(1 + random_below(1000));
}

static void calls_draw(struct calls *calls)
{
	reals_draw(calls, sizeof(*calls));
	calls->sampled.samples = 1 + random_below(1000);
}

static struct who who_draw(struct snapshot *snapshot, uint64_t variety)
{
	static const char *const texts[] = { NULL, "client backend", "walwriter", "main;f" };
	uint64_t number = random_below(variety);

	return (struct who){ .query_id = number * 0x9e3779b97f4a7c15,
			     .database = number % 2,
			     .user = number % 3,
			     .backend_type = snapshot_intern(snapshot, texts[number % 3]),
			     .stack = snapshot_intern(snapshot, texts[number % 2 * 3]),
			     .application = snapshot_intern(snapshot, texts[number % 4]) };
}

/* Half of the keys are those of a few hot locks. */
static struct lock_key key_draw(struct snapshot *snapshot, uint64_t variety)
{
	uint64_t among = random_below(2) ? 2 : variety, number = random_below(among);
	struct lock_key key;

	lock_key_init(&key, number % LOCK_KIND_COUNT, "");
	snprintf(key.name, sizeof(key.name), key.kind == LOCK_SPINLOCK ? "S%d+%d" : "L%d",
		 (int)(number % 3), (int)number);
	key.address = number << 7;
	key.partition = (int)(number % 4) - 1;
	key.page.relfilenode = key.page.block = number % 2 * number;
	key.line = number % 2;
	key.waiter = who_draw(snapshot, among);
	return key;
}

static void wait_draw(struct model *model, uint64_t variety)
{
	struct snapshot *snapshot = &model->interval.snapshot;
	uint64_t buckets[HISTOGRAM_BUCKETS] = { 0 }, ns = 3 + random_magnitude(40);
	struct tag_count tag = { { { 5, random_below(variety) }, "relation" },
				 1 + random_below(9) };
	struct holder holders[2] = {
		{ .wait_ns = 1 + random_below(ns / 3),
		  .pid = (pid_t)random_below(variety),
		  .state = random_below(HOLDER_UNKNOWN),
		  .who = who_draw(snapshot, variety) },
		{ .state = HOLDER_UNKNOWN },
	};
	struct lock_row wait = { .key = key_draw(snapshot, variety),
				 .buckets = buckets,
				 .holders = holders,
				 .holder_count = 1,
				 .tags = &tag,
				 .tag_count = 1 };

	holders[0].inner_pid = holders[0].pid / 2;
	words_draw(&wait.waits, sizeof(wait.waits));
	reals_draw(wait.waits.counters, sizeof(wait.waits.counters));
	calls_draw(&wait.acquires);
	wait.waits.count = buckets[histogram_bucket(ns)] = 1;
	wait.waits.wait_ns = wait.waits.max_ns = ns;
	wait.waits.runqueue_ns = random_below(ns / 3);
	wait.waits.open = wait.waits.open_ns = 0;
	lock_add_row(snapshot_lock(snapshot, &wait.key), &wait);

	/* Finishing the snapshot is to add this one. */
	holders[wait.holder_count++].wait_ns = ns - wait.waits.runqueue_ns - holders[0].wait_ns;
	for (enum detail detail = 0; detail < DETAIL_COUNT; detail++)
		model->digests[detail] += row_digest(snapshot, &wait, detail);
}

/* Returns their digest. */
static uint64_t others_draw(struct snapshot *snapshot)
{
	struct table_row *table = snapshot_table(snapshot, "table", random_below(2));
	struct section_fault_row *fault;
	struct lock_key key;

	lock_key_init(&key, LOCK_SPINLOCK, random_below(2) ? "a" : "b");
	fault = snapshot_fault(snapshot, &key);
	fault->faults = 1 + random_below(9);
	fault->time_ns = random_magnitude(30);
	calls_draw(&table->lookups);
	snapshot->length_ns = 1 + random_magnitude(30);
	snapshot->backend_ns = random_magnitude(40);
	snapshot->hot_windows = random_below(3);
	snapshot->crash_restarts = random_below(3);
	words_draw(snapshot->lost, sizeof(snapshot->lost));
	words_draw(&snapshot->activity, offsetof(struct activity, settings));
	words_draw(snapshot->activity.cpu_by_kind, sizeof(snapshot->activity.cpu_by_kind));
	words_draw(&snapshot->overhead, offsetof(struct overhead, level));
	return totals_digest(snapshot) + table_digest(table) + fault_digest(fault);
}

/* `variety` is how many locks, queries, holders and tags there are. */
static struct model model_draw(size_t waits, uint64_t variety)
{
	struct model model = { .interval.span = 1 };
	uint64_t others = others_draw(&model.interval.snapshot);

	for (enum detail detail = 0; detail < DETAIL_COUNT; detail++)
		model.digests[detail] = others;
	while (waits--)
		wait_draw(&model, variety);
	snapshot_trim(&model.interval.snapshot);
	snapshot_finish(&model.interval.snapshot);
	return model;
}

/* Too small for anything to be folded. */
static struct model small_model(void)
{
	return model_draw(random_below(60), 1 + random_below(20));
}

static void check_finished(const struct snapshot *snapshot)
{
	uint64_t before = UINT64_MAX;
	const struct lock_row *row;

	for_each_row(row, snapshot->locks) {
		uint64_t ns = row->waits.runqueue_ns;

		for (size_t i = 0; i < row->holder_count; i++) {
			assert_true(!i || row->holders[i].wait_ns <= row->holders[i - 1].wait_ns);
			ns += row->holders[i].wait_ns;
		}
		assert_int_equal(ns, row->waits.wait_ns);
		assert_in_range(row->waits.max_ns, ns / row->waits.count, ns);
		assert_true(ns <= before);
		before = ns;
	}
}

static void holders_and_the_run_queue_add_up_to_the_wait_time(void **state)
{
	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		struct model model = small_model();

		check_finished(&model.interval.snapshot);
		assert_int_equal(digest_of(&model.interval.snapshot, OF_ALL),
				 model.digests[OF_ALL]);
		interval_clear(&model.interval);
	}
}

static struct snapshot merged(const struct snapshot *first, const struct snapshot *second)
{
	struct snapshot sum = { 0 };
	size_t label_bytes = 0;

	snapshot_merge(&sum, &label_bytes, first);
	/* As if many texts had come and gone, which has them numbered anew. */
	label_bytes += random_below(2) << 30;
	snapshot_merge(&sum, &label_bytes, second);
	snapshot_finish(&sum);
	return sum;
}

static void merging_adds_in_any_order_and_any_bracketing(void **state)
{
	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		struct model models[] = { small_model(), small_model(), small_model() };
		uint64_t digest = 0, maxima = 0;

		for (size_t i = 0; i < ARRAY_SIZE(models); i++)
			digest += models[i].digests[OF_ALL];
		for (int way = 0; way < 12; way++) {
			const struct snapshot *a = &models[way % 3].interval.snapshot;
			const struct snapshot *b =
				&models[(way + 1 + way % 2) % 3].interval.snapshot;
			const struct snapshot *c =
				&models[(way + 2 - way % 2) % 3].interval.snapshot;
			struct snapshot pair = way < 6 ? merged(a, b) : merged(b, c);
			struct snapshot sum = way < 6 ? merged(&pair, c) : merged(a, &pair);

			check_finished(&sum);
			assert_int_equal(digest_of(&sum, OF_ALL), digest);
			maxima = way ? maxima : maxima_of(&sum);
			assert_int_equal(maxima_of(&sum), maxima);
			snapshot_clear(&pair);
			snapshot_clear(&sum);
		}
		for (size_t i = 0; i < ARRAY_SIZE(models); i++)
			interval_clear(&models[i].interval);
	}
}

static void folding_keeps_the_sums_of_each_name(void **state)
{
	struct model large = model_draw(4 * SNAPSHOT_WAITED_ROWS, 100000), small = small_model();
	struct snapshot sum = merged(&small.interval.snapshot, &large.interval.snapshot);
	const struct lock_row *row;

	(void)state;
	assert_in_range(HASH_COUNT(large.interval.snapshot.locks), SNAPSHOT_WAITED_ROWS / 2,
			SNAPSHOT_WAITED_ROWS + 3 * LOCK_KIND_COUNT * 2);
	for_each_row(row, sum.locks) {
		assert_true(row->holder_count <= 2 * ROW_HOLDERS + HOLDER_STATE_COUNT);
		assert_true(row->tag_count <= ROW_TAGS + 1);
	}
	check_finished(&large.interval.snapshot);
	check_finished(&sum);
	assert_int_equal(digest_of(&large.interval.snapshot, OF_NAME), large.digests[OF_NAME]);
	assert_int_equal(digest_of(&sum, OF_NAME), large.digests[OF_NAME] + small.digests[OF_NAME]);
	snapshot_clear(&sum);
	interval_clear(&large.interval);
	interval_clear(&small.interval);
}

static void regrouping_keeps_the_sums_of_each_name_and_group(void **state)
{
	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		struct model model = small_model();
		struct snapshot regrouped;

		for (enum grouping by = 0; by < GROUPING_COUNT; by++) {
			enum detail detail = by == BY_QUERY ? OF_QUERY : OF_NAME;

			snapshot_regroup(&model.interval.snapshot, by, &regrouped);
			check_finished(&regrouped);
			assert_int_equal(digest_of(&regrouped, detail), model.digests[detail]);
			snapshot_clear(&regrouped);
		}
		interval_clear(&model.interval);
	}
}

static void a_recorded_line_reads_back_as_it_was(void **state)
{
	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		struct model model = small_model();
		struct interval *written = &model.interval, read;
		json_t *line;
		char *text;

		words_draw(&written->vitals, sizeof(written->vitals));
		line = interval_encode(written, round);
		text = json_dumps(line, JSON_COMPACT);
		json_decref(line);
		line = json_loads(text, 0, NULL);
		assert_null(interval_decode(line, &read));

		assert_int_equal(digest_of(&read.snapshot, OF_ALL), model.digests[OF_ALL]);
		assert_int_equal(maxima_of(&read.snapshot), maxima_of(&written->snapshot));
		assert_memory_equal(&read.vitals, &written->vitals, sizeof(read.vitals));
		assert_memory_equal(&read.snapshot.activity, &written->snapshot.activity,
				    sizeof(struct activity));
		json_decref(line);
		free(text);
		interval_clear(&read);
		interval_clear(written);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(holders_and_the_run_queue_add_up_to_the_wait_time, seeded),
		cmocka_unit_test_setup(merging_adds_in_any_order_and_any_bracketing, seeded),
		cmocka_unit_test_setup(folding_keeps_the_sums_of_each_name, seeded),
		cmocka_unit_test_setup(regrouping_keeps_the_sums_of_each_name_and_group, seeded),
		cmocka_unit_test_setup(a_recorded_line_reads_back_as_it_was, seeded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
