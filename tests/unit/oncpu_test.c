// SPDX-License-Identifier: MIT
/* oncpu's pure functions: the wait policy, and the checking and merging of ranges. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "kmod/ranges.h"
#include "oncpu/lib/oncpu.h"

#define DECIDE(...) oncpu_policy(&(struct oncpu_wait){ .max_spins = 100, __VA_ARGS__ })
#define SPACE 64

static void spinning_is_only_for_a_holder_that_may_be_running(void **state)
{
	(void)state;
	assert_int_equal(DECIDE(.holder = ONCPU_RUNNING, .spins = 99), ONCPU_SPIN);
	assert_int_equal(DECIDE(.holder = ONCPU_UNKNOWN, .spins = 99), ONCPU_SPIN);
	assert_int_equal(DECIDE(.holder = ONCPU_PREEMPTED), ONCPU_AWAIT);
	assert_int_equal(DECIDE(.holder = ONCPU_SLEEPING, .holder_shares_cpu = true), ONCPU_AWAIT);
	assert_int_equal(DECIDE(.holder = ONCPU_PREEMPTED, .holder_shares_cpu = true), ONCPU_YIELD);
}

static void a_waiter_lingers_only_out_of_a_runnable_holders_way(void **state)
{
	(void)state;
	assert_int_equal(DECIDE(.may_linger = true, .holder = ONCPU_PREEMPTED), ONCPU_SPIN);
	assert_int_equal(DECIDE(.may_linger = true, .holder = ONCPU_SLEEPING), ONCPU_AWAIT);
	assert_int_equal(
		DECIDE(.may_linger = true, .holder = ONCPU_PREEMPTED, .holder_shares_cpu = true),
		ONCPU_YIELD);
}

static void every_wait_comes_to_sleep(void **state)
{
	(void)state;
	for (int variant = 0; variant < 8; variant++) {
		struct oncpu_wait wait = { variant / 2, variant % 2, .max_spins = 100 };
		enum oncpu_action action;

		for (int steps = 0; (action = oncpu_policy(&wait)) <= ONCPU_YIELD; steps++) {
			assert_true(steps < 10000);
			wait.spins = action == ONCPU_SPIN ? wait.spins + 1 : 0;
			wait.yields += action == ONCPU_YIELD;
		}
		/* Only a task that is known to be off its CPU can be awaited. */
		assert_int_equal(action,
				 wait.holder >= ONCPU_PREEMPTED ? ONCPU_AWAIT : ONCPU_BACK_OFF);
	}
}

static void malformed_ranges_are_refused(void **state)
{
	static const struct oncpu_range bad[] = {
		{ .start = 3, .end = 3 },
		{ .start = 4, .end = 3 },
		{ .start = 1, .end = 4 },
		{ .start = 2, .end = 4, .rule.base = ONCPU_REG_COUNT },
		{ .start = 2, .end = 4, .rule.index = ONCPU_REG_COUNT },
		{ .start = 2, .end = 4, .rule.flags = 2 },
		{ .start = 2, .end = 4, .if_zero = ONCPU_REG_COUNT },
		{ .start = 2, .end = 4, .reserved[6] = 1 },
	};
	struct oncpu_range pair[] = { { .start = 1, .end = 2 }, { .start = 2, .end = 4 } };

	(void)state;
	assert_true(oncpu_ranges_valid(pair, 2));
	for (size_t i = 0; i < sizeof(bad) / sizeof(bad[0]); i++) {
		pair[1] = bad[i];
		assert_false(oncpu_ranges_valid(pair, 2));
	}
}

static size_t ranges_invent(struct oncpu_range *ranges, int mark)
{
	size_t count = 0;

	for (uint64_t start = lrand48() % 8, end; (end = start + 1 + lrand48() % 8) <= SPACE;
	     start = end + lrand48() % 12)
		ranges[count++] = (struct oncpu_range){ start, end, .rule.offset = mark };
	return count;
}

/* Marks each address with its range. One that meets an earlier mark is left out. */
static void paint(int *space, const struct oncpu_range *ranges, size_t count)
{
	for (const struct oncpu_range *range = ranges; range < ranges + count; range++) {
		bool clear = true;

		for (uint64_t at = range->start; at < range->end; at++)
			clear &= !space[at];
		for (uint64_t at = range->start; clear && at < range->end; at++)
			space[at] = range->rule.offset * SPACE + range->start;
	}
}

static void added_ranges_replace_those_that_they_overlap(void **state)
{
	(void)state;
	for (int round = 0; round < 10000; round++) {
		struct oncpu_range old[SPACE], added[SPACE], merged[2 * SPACE];
		size_t old_count = round ? ranges_invent(old, 1) : 0,
		       added_count = ranges_invent(added, 2);
		size_t count = oncpu_ranges_merge(merged, old, old_count, added, added_count);
		int expected[SPACE] = { 0 }, got[SPACE] = { 0 };

		paint(expected, added, added_count);
		paint(expected, old, old_count);
		paint(got, merged, count);
		assert_true(oncpu_ranges_valid(merged, count));
		assert_memory_equal(got, expected, sizeof(got));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spinning_is_only_for_a_holder_that_may_be_running),
		cmocka_unit_test(a_waiter_lingers_only_out_of_a_runnable_holders_way),
		cmocka_unit_test(every_wait_comes_to_sleep),
		cmocka_unit_test(malformed_ranges_are_refused),
		cmocka_unit_test(added_ranges_replace_those_that_they_overlap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
