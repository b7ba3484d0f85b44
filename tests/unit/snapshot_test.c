// SPDX-License-Identifier: MIT
/* Bucket arithmetic, derived figures, and that folding and regrouping keep every sum. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <cmocka.h>

#include "base/util.h"
#include "pgstall/model/figures.h"

static unsigned short seed[3] = { 1, 2, 3 };

static uint64_t random_below(uint64_t limit)
{
	return (uint64_t)(erand48(seed) * (double)limit);
}

static struct lock_row *add_wait(struct snapshot *snapshot, const struct lock_key *key, uint64_t ns)
{
	struct lock_row *row = snapshot_lock(snapshot, key);
	uint64_t buckets[HISTOGRAM_BUCKETS] = { 0 };

	buckets[histogram_bucket(ns)] = 1;
	lock_add_waits(row, &(struct waits){ .count = 1, .wait_ns = ns, .max_ns = ns }, buckets);
	return row;
}

static void buckets_are_narrow_and_hold_their_values(void **state)
{
	(void)state;
	assert_true(histogram_edge(0) <= 100);
	assert_true(histogram_edge(HISTOGRAM_BUCKETS - 1) > 600 * NS_PER_S);
	for (unsigned int i = 1; i < HISTOGRAM_BUCKETS; i++) {
		assert_true(4 * histogram_edge(i) <= 5 * histogram_edge(i - 1));
		assert_int_equal(histogram_bucket(histogram_edge(i - 1) + 1), i);
		assert_int_equal(histogram_bucket(histogram_edge(i)), i);
	}
	assert_int_equal(histogram_bucket(0), 0);
	assert_int_equal(histogram_bucket(UINT64_MAX), HISTOGRAM_BUCKETS - 1);
}

static void percentiles_and_tail_follow_the_waits(void **state)
{
	struct snapshot snapshot = { .backend_ns = 10 * NS_PER_MS };
	struct lock_figures figures;
	struct lock_key key;

	(void)state;
	lock_key_init(&key, LOCK_LWLOCK, "WALWrite");
	for (int i = 0; i < 100; i++)
		add_wait(&snapshot, &key, i < 90 ? 10000 : 270000);
	lock_figures(&snapshot, snapshot.locks, &figures);
	assert_in_range(figures.p50_ns, 10000, 12500);
	assert_int_equal(figures.p99_ns, 270000);
	assert_float_equal(figures.tail_share, 0.75, 0.03);
	assert_float_equal(figures.backend_share, 0.36, 1e-6);
	assert_true(isnan(figures.spins) && isnan(figures.cost.counters[COUNTER_STALLED]));
	snapshot_clear(&snapshot);
}

static void multiplexed_counts_are_scaled_or_missing(void **state)
{
	struct snapshot snapshot = { .conditions.counters[COUNTER_STALLED].name = "stalls" };
	struct lock_figures figures;
	struct lock_row *row;
	struct lock_key key;

	(void)state;
	lock_key_init(&key, LOCK_SPINLOCK, "a");
	row = add_wait(&snapshot, &key, 4000);
	row->waits.cpu_ns = 4000;
	row->waits.counters[COUNTER_STALLED] =
		(struct count){ 300, .enabled = 4000, .running = 1000 };
	lock_figures(&snapshot, row, &figures);
	assert_int_equal(figures.cost.counters[COUNTER_STALLED], 1200);
	assert_true(counter_was_multiplexed(&snapshot, COUNTER_STALLED));

	row->waits.counters[COUNTER_STALLED] = (struct count){ .enabled = 4000 };
	lock_figures(&snapshot, row, &figures);
	assert_true(isnan(figures.cost.counters[COUNTER_STALLED]));
	snapshot_clear(&snapshot);
}

struct sums {
	uint64_t waits, wait_ns, bucketed, held_ns, preempted_ns, tagged;
};

static struct sums sums_of(const struct snapshot *snapshot)
{
	const struct lock_row *row;
	struct sums sums = { 0 };

	for_each_row(row, snapshot->locks) {
		sums.waits += row->waits.count;
		sums.wait_ns += row->waits.wait_ns;
		for (int i = 0; row->buckets && i < HISTOGRAM_BUCKETS; i++)
			sums.bucketed += row->buckets[i];
		for (size_t i = 0; i < row->holder_count; i++) {
			sums.held_ns += row->holders[i].wait_ns;
			if (row->holders[i].state == HOLDER_PREEMPTED)
				sums.preempted_ns += row->holders[i].wait_ns;
		}
		for (size_t i = 0; i < row->tag_count; i++)
			sums.tagged += row->tags[i].waits;
	}
	return sums;
}

static void folding_and_regrouping_keep_every_sum(void **state)
{
	struct snapshot snapshot = { .conditions.by = BY_QUERY }, regrouped;
	struct sums expected = { 0 }, found;

	(void)state;
	for (int i = 0; i < 40000; i++) {
		uint64_t ns = 2 + random_below(1ULL << random_below(30));
		struct lock_row *row;
		struct lock_key key;

		lock_key_init(&key, LOCK_LWLOCK, i % 3 ? "BufferContent" : "LockManager");
		key.address = 1 + random_below(i % 3 ? 100000 : 16);
		key.waiter.query_id = i % 3 ? random_below(20000) : 1;
		row = add_wait(&snapshot, &key, ns);
		lock_add_holding(row, (struct holder){ .wait_ns = ns / 2,
						       .pid = 1 + (pid_t)random_below(5000),
						       .state = HOLDER_PREEMPTED,
						       .who.query_id = random_below(5000) });
		lock_add_tag(row,
			     (struct tag_count){ { { 5, random_below(900) }, "relation" }, 1 });
		expected.waits++;
		expected.wait_ns += ns;
		expected.preempted_ns += ns / 2;
		if (i % 2000 == 0)
			snapshot_trim(&snapshot);
	}
	snapshot_trim(&snapshot);
	snapshot_finish(&snapshot);
	expected.bucketed = expected.tagged = expected.waits;
	expected.held_ns = expected.wait_ns;
	assert_in_range(HASH_COUNT(snapshot.locks), 16, 2 * SNAPSHOT_WAITED_ROWS + 2);
	found = sums_of(&snapshot);
	assert_memory_equal(&found, &expected, sizeof(found));
	for (enum grouping by = 0; by < GROUPING_COUNT; by++) {
		snapshot_regroup(&snapshot, by, &regrouped);
		found = sums_of(&regrouped);
		assert_memory_equal(&found, &expected, sizeof(found));
		if (by == BY_CLASS)
			assert_int_equal(HASH_COUNT(regrouped.locks), 2);
		snapshot_clear(&regrouped);
	}
	snapshot_clear(&snapshot);
}

static void a_late_large_holder_is_named_in_a_full_row(void **state)
{
	struct snapshot snapshot = { 0 };
	struct lock_row *row;
	struct lock_key key;

	(void)state;
	lock_key_init(&key, LOCK_LWLOCK, "ProcArray");
	row = add_wait(&snapshot, &key, 1000000);
	for (pid_t pid = 1; pid <= 2 * ROW_HOLDERS; pid++)
		lock_add_holder(row, pid, HOLDER_RUNNING, 10);
	lock_add_holder(row, 9999, HOLDER_STOPPED, 900000);
	snapshot_finish(&snapshot);
	assert_int_equal(row->holders[0].pid, 9999);
	assert_in_range(row->holder_count, ROW_HOLDERS, ROW_HOLDERS + HOLDER_STATE_COUNT);
	snapshot_clear(&snapshot);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(buckets_are_narrow_and_hold_their_values),
		cmocka_unit_test(percentiles_and_tail_follow_the_waits),
		cmocka_unit_test(multiplexed_counts_are_scaled_or_missing),
		cmocka_unit_test(folding_and_regrouping_keep_every_sum),
		cmocka_unit_test(a_late_large_holder_is_named_in_a_full_row),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
