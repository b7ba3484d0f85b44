// SPDX-License-Identifier: MIT
/* The verdict's arithmetic and its rules, on constructed snapshots. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/util.h"
#include "pgstall/report/write_verdict.h"
#include "pgstall/report/verdict/verdict.h"

#define SECONDS(n) ((uint64_t)((n) * (double)NS_PER_S))

static struct snapshot snapshot;
static struct verdict verdict;
static uint64_t *const tallies = snapshot.activity.tallies;
static uint64_t *const sleeps = snapshot.activity.sleeps;
static uint64_t *const gauges = snapshot.activity.gauges;

/* One second of 20 backends on 16 CPUs. Four run, and the rest wait for locks or for clients. */
static int begin(void **state)
{
	(void)state;
	snapshot_clear(&snapshot);
	strcpy(snapshot.conditions.version, "16.4");
	snapshot.length_ns = SECONDS(1);
	snapshot.backend_ns = SECONDS(20);
	snapshot.activity.cpu_ns = SECONDS(4);
	sleeps[ASLEEP_CLIENT] = 10;
	tallies[TALLY_POLLS] = 4;
	gauges[GAUGE_CPUS] = 16;
	return 0;
}

static struct lock_row *add_waits(const struct lock_key *key, uint64_t count, double seconds)
{
	struct waits waits = { .count = count, .wait_ns = SECONDS(seconds) };
	uint64_t buckets[HISTOGRAM_BUCKETS] = { 0 };
	struct lock_row *row = snapshot_lock(&snapshot, key);

	waits.max_ns = waits.wait_ns / count;
	buckets[histogram_bucket(waits.max_ns)] = count;
	lock_add_waits(row, &waits, buckets);
	return row;
}

/* Lock `number` of a name; -1 for a row that sums them all. */
static struct lock_row *add_lwlock(const char *name, int number, uint64_t count, double seconds)
{
	struct lock_key key;

	lock_key_init(&key, LOCK_LWLOCK, name);
	key.partition = number;
	key.address = number < 0 ? 0 : 0x1000 + 128 * number;
	key.folded = number < 0;
	return add_waits(&key, count, seconds);
}

/* The ids of the findings, with spaces between them. */
static const char *judge(void)
{
	static char ids[256];
	size_t length = 0;

	snapshot_finish(&snapshot);
	verdict_reach(&snapshot, &verdict);
	ids[0] = 0;
	for (size_t i = 0; i < verdict.finding_count; i++)
		length += snprintf(ids + length, sizeof(ids) - length, "%s%s", i ? " " : "",
				   verdict.findings[i].id);
	return ids;
}

static void assert_parts(const double seconds[PART_COUNT])
{
	judge();
	for (int i = 0; i < PART_COUNT; i++)
		assert_int_equal(llround(verdict.part_ns[i] / NS_PER_MS),
				 llround(seconds[i] * 1000));
}

static void spinning_and_queueing_are_counted_once(void **state)
{
	struct lock_key key;

	(void)state;
	snapshot.activity.runqueue_ns = SECONDS(3);
	sleeps[ASLEEP_IO] = 5;
	lock_key_init(&key, LOCK_SPINLOCK, "XLOG Ctl+0");
	add_waits(&key, 100, 2)->waits.cpu_ns = SECONDS(1);
	add_lwlock("WALWrite", 0, 100, 5)->waits.runqueue_ns = SECONDS(2);
	assert_parts((double[PART_COUNT]){ [PART_CPU] = 3,
					   [PART_RUNQUEUE] = 3,
					   [PART_LOCKS] = 5,
					   [PART_IO] = 3,
					   [PART_CLIENT] = 6 });
}

static void waits_from_before_the_snapshot_are_clipped(void **state)
{
	struct open_wait wait = { .wait_ns = SECONDS(60), .pid = 7 };

	(void)state;
	lock_key_init(&wait.key, LOCK_LWLOCK, "ProcArray");
	snapshot_add_open_wait(&snapshot, &wait);
	add_lwlock("WALWrite", 0, 2, 100);
	assert_parts((double[PART_COUNT]){ [PART_CPU] = 4, [PART_LOCKS] = 3, [PART_CLIENT] = 13 });
	assert_string_equal(judge(), "stuck_waits");
}

static void more_waiting_than_time_still_adds_up(void **state)
{
	(void)state;
	add_lwlock("WALWrite", 0, 1000, 50);
	assert_parts((double[PART_COUNT]){ [PART_CPU] = 4, [PART_LOCKS] = 16 });
	assert_true(verdict.findings[0].share <= 1);
}

static void sleep_without_samples_is_not_known(void **state)
{
	json_t *json;

	(void)state;
	sleeps[ASLEEP_CLIENT] = 0;
	judge();
	assert_int_equal(verdict.bottleneck, BOTTLENECK_UNKNOWN);
	json = json_of_verdict(&snapshot);
	assert_true(json_is_null(
		json_object_get(json_object_get(json_object_get(json, "time"), "io"), "share")));
	json_decref(json);
}

static void empty_snapshot_has_no_bottleneck(void **state)
{
	(void)state;
	snapshot_clear(&snapshot);
	assert_string_equal(judge(), "");
	assert_int_equal(verdict.bottleneck, BOTTLENECK_NONE);
}

static void large_pool_hides_no_bottleneck(void **state)
{
	(void)state;
	snapshot.backend_ns = SECONDS(1000);
	judge();
	assert_int_equal(verdict.bottleneck, BOTTLENECK_CLIENT);
	snapshot.activity.cpu_ns = SECONDS(15);
	judge();
	assert_int_equal(verdict.bottleneck, BOTTLENECK_CPU);
	add_lwlock("XactSLRU", 0, 1000, 30);
	assert_string_equal(judge(), "contended_lock");
	assert_int_equal(verdict.bottleneck, BOTTLENECK_LOCKS);
}

static void run_queue_behind_a_pooler_is_a_caveat(void **state)
{
	(void)state;
	snapshot.backend_ns = SECONDS(40);
	snapshot.activity.cpu_ns = SECONDS(0.2);
	snapshot.activity.runqueue_ns = SECONDS(1.3);
	judge();
	assert_int_equal(verdict.bottleneck, BOTTLENECK_CLIENT);
	assert_null(strstr(verdict.next_step.text, "quota"));
	snapshot.activity.runqueue_ns = SECONDS(8);
	judge();
	assert_int_equal(verdict.bottleneck, BOTTLENECK_CLIENT);
	assert_non_null(strstr(verdict.next_step.text, "quota"));
	snapshot.activity.runqueue_ns = SECONDS(20);
	judge();
	assert_int_equal(verdict.bottleneck, BOTTLENECK_CPU);
}

static void small_or_rare_waits_are_no_finding(void **state)
{
	(void)state;
	add_lwlock("SubtransSLRU", 0, 1000, 0.2);
	add_lwlock("MultiXactGen", 0, 19, 5);
	assert_string_equal(judge(), "");
}

static void multixact_locks_are_known_as_17_0_spells_them(void **state)
{
	(void)state;
	add_lwlock("MultixactOffsetSLRU", 0, 100, 4);
	assert_string_equal(judge(), "multixact_cache");
}

static void only_the_three_largest_are_kept(void **state)
{
	(void)state;
	add_lwlock("BufferContent", 0, 100, 1);
	add_lwlock("WALInsert", 0, 100, 3);
	add_lwlock("SubtransSLRU", 0, 100, 2);
	add_lwlock("MultiXactGen", 0, 100, 4);
	assert_string_equal(judge(), "multixact_cache wal_insertion subtransaction_cache");
}

static void lock_manager_needs_full_slots_and_relation_tags(void **state)
{
	struct lock_row *row = add_lwlock("LockManager", 3, 100, 5);

	(void)state;
	tallies[TALLY_IN_STATEMENT] = 40;
	assert_string_equal(judge(), "contended_lock");
	tallies[TALLY_FAST_PATH_FULL] = 20;
	assert_string_equal(judge(), "fast_path_overflow");
	assert_null(strstr(verdict.findings[0].next_step.text, "max_locks_per_transaction"));
	strcpy(snapshot.conditions.version, "18.1");
	judge();
	assert_non_null(strstr(verdict.findings[0].next_step.text, "max_locks_per_transaction"));
	lock_add_tag(row, (struct tag_count){ { { 5, 0, 1, 1 }, "advisory" }, 90 });
	assert_string_equal(judge(), "contended_lock");
	assert_string_equal(verdict.findings[0].tag->type, "advisory");
}

static void page_is_hot_across_the_queries_that_wait_for_it(void **state)
{
	struct lock_key key;

	(void)state;
	lock_key_init(&key, LOCK_LWLOCK, "BufferContent");
	for (uint32_t i = 1; i <= 10; i++) {
		key.page = (struct page){ 1663, 5, 16384, 0, i };
		add_waits(&key, 50, 0.2);
	}
	assert_string_equal(judge(), "page_contention");
	key.page.block = 77;
	for (key.waiter.query_id = 1; key.waiter.query_id <= 30; key.waiter.query_id++)
		add_waits(&key, 40, 0.1);
	assert_string_equal(judge(), "hot_page");
	assert_int_equal(verdict.findings[0].page->block, 77);
}

static void summed_pages_are_not_called_one(void **state)
{
	(void)state;
	add_lwlock("BufferContent", -1, 1000, 5);
	assert_string_equal(judge(), "page_contention");
	assert_non_null(strstr(verdict.findings[0].evidence.text, "--by lock"));
}

static void churn_differs_from_a_hot_partition(void **state)
{
	(void)state;
	for (int i = 0; i < 128; i++)
		add_lwlock("BufferMapping", i, 10, 0.02);
	assert_string_equal(judge(), "contended_lock");
	tallies[TALLY_BUFFER_HITS] = tallies[TALLY_BUFFER_READS] = 1000;
	assert_string_equal(judge(), "buffer_churn");
	add_lwlock("BufferMapping", 9, 10, 4);
	assert_string_equal(judge(), "buffer_churn");
	add_lwlock("BufferMapping", 9, 2000, 1);
	assert_string_equal(judge(), "hot_mapping_partition");
}

static void wal_waits_are_told_apart(void **state)
{
	struct lock_row *row = add_lwlock("WALWrite", 0, 100, 5);

	(void)state;
	tallies[TALLY_WAL_RECORDS] = 100000;
	tallies[TALLY_WAL_BYTES] = 10000000;
	assert_string_equal(judge(), "wal_insertion");
	row->waits.modes[MODE_UNTIL_FREE] = 90;
	assert_string_equal(judge(), "wal_flush");
	tallies[TALLY_WAL_FULL_PAGES] = 10000;
	tallies[TALLY_WAL_BYTES] = 90000000;
	assert_string_equal(judge(), "full_page_writes");
}

static void proc_array_needs_many_connections(void **state)
{
	(void)state;
	add_lwlock("ProcArray", 0, 100, 5);
	assert_string_equal(judge(), "contended_lock");
	gauges[GAUGE_CPUS] = 4;
	assert_string_equal(judge(), "too_many_connections");
}

static void statements_need_an_eviction(void **state)
{
	(void)state;
	add_lwlock("pg_stat_statements", 0, 100, 5);
	assert_string_equal(judge(), "contended_lock");
	tallies[TALLY_STATEMENT_EVICTIONS] = 3;
	assert_string_equal(judge(), "statement_eviction");
}

static void throttled_holder_does_not_make_a_page_hot(void **state)
{
	(void)state;
	lock_add_holder(add_lwlock("BufferContent", 0, 100, 5), 7, HOLDER_THROTTLED, SECONDS(4.9));
	assert_string_equal(judge(), "throttled_holders");
}

static void activities_add_up_and_keep_the_last_setting(void **state)
{
	struct activity later = { .cpu_ns = 1, .gauges[GAUGE_MAX_LOCKS] = 64 };

	(void)state;
	later.sleeps[ASLEEP_CLIENT] = later.tallies[TALLY_POLLS] = 2;
	gauges[GAUGE_MAX_LOCKS] = 10;
	activity_add(&snapshot.activity, &later);
	assert_int_equal(snapshot.activity.cpu_ns, SECONDS(4) + 1);
	assert_int_equal(sleeps[ASLEEP_CLIENT], 12);
	assert_int_equal(tallies[TALLY_POLLS], 6);
	assert_int_equal(gauges[GAUGE_MAX_LOCKS], 64);
	assert_int_equal(gauges[GAUGE_CPUS], 16);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(spinning_and_queueing_are_counted_once, begin),
		cmocka_unit_test_setup(waits_from_before_the_snapshot_are_clipped, begin),
		cmocka_unit_test_setup(more_waiting_than_time_still_adds_up, begin),
		cmocka_unit_test_setup(sleep_without_samples_is_not_known, begin),
		cmocka_unit_test_setup(empty_snapshot_has_no_bottleneck, begin),
		cmocka_unit_test_setup(large_pool_hides_no_bottleneck, begin),
		cmocka_unit_test_setup(run_queue_behind_a_pooler_is_a_caveat, begin),
		cmocka_unit_test_setup(small_or_rare_waits_are_no_finding, begin),
		cmocka_unit_test_setup(multixact_locks_are_known_as_17_0_spells_them, begin),
		cmocka_unit_test_setup(only_the_three_largest_are_kept, begin),
		cmocka_unit_test_setup(lock_manager_needs_full_slots_and_relation_tags, begin),
		cmocka_unit_test_setup(page_is_hot_across_the_queries_that_wait_for_it, begin),
		cmocka_unit_test_setup(summed_pages_are_not_called_one, begin),
		cmocka_unit_test_setup(churn_differs_from_a_hot_partition, begin),
		cmocka_unit_test_setup(wal_waits_are_told_apart, begin),
		cmocka_unit_test_setup(proc_array_needs_many_connections, begin),
		cmocka_unit_test_setup(statements_need_an_eviction, begin),
		cmocka_unit_test_setup(throttled_holder_does_not_make_a_page_hot, begin),
		cmocka_unit_test_setup(activities_add_up_and_keep_the_last_setting, begin),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
