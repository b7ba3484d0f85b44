// SPDX-License-Identifier: MIT
/* The overhead guard's policy, on a model of a server whose cost at each level is known. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>

#include "base/util.h"
#include "pgstall/trace/guard.h"

#define POLL_NS (250 * NS_PER_MS)
#define BUDGET 0.02

struct load {
	double cpus;
	uint64_t events; /* in each poll */
	double shares[GUARD_LEVEL_COUNT];
};

static const struct load idle = { 0, 10, { 0.002, 0.002, 0.002 } };
static const struct load storm = { 2, 100000, { 0.12, 0.11, 0.07 } };

struct outcome {
	int events[GUARD_EXHAUSTED + 1];
	double share;
};

static struct outcome run(struct guard *guard, const struct load *load, double seconds)
{
	int polls = (int)(seconds * NS_PER_S / POLL_NS);
	struct outcome outcome = { 0 };

	for (int i = 0; i < polls; i++) {
		struct guard_sample sample = { .elapsed_ns = POLL_NS,
					       .server_cpu_ns = (uint64_t)(load->cpus * POLL_NS),
					       .events = load->events };

		sample.base_ns = MAX(sample.server_cpu_ns, POLL_NS);
		sample.cost_ns = (uint64_t)(load->shares[guard->level] * (double)sample.base_ns);
		outcome.share += load->shares[guard->level] / polls;
		outcome.events[guard_step(guard, &sample)]++;
	}
	return outcome;
}

static void a_cost_within_the_budget_changes_nothing(void **state)
{
	struct guard guard;

	(void)state;
	guard_init(&guard, BUDGET, true);
	run(&guard, &(struct load){ 64, 100000, { 0.0199 } }, 3600);
	assert_int_equal(guard.level, GUARD_FULL);
	guard_init(&guard, 0, true);
	run(&guard, &storm, 3600);
	assert_int_equal(guard.level, GUARD_FULL);
	assert_float_equal(guard.share, 0.12, 1e-6);
}

static void a_short_burst_is_seen_in_full(void **state)
{
	struct guard guard;

	(void)state;
	guard_init(&guard, BUDGET, true);
	for (int i = 0; i < 10; i++) {
		run(&guard, &idle, 5);
		assert_int_equal(run(&guard, &storm, 0.25).events[GUARD_QUIET], 1);
	}
}

static void calm_does_not_save_up_for_a_storm(void **state)
{
	struct guard guard;

	(void)state;
	guard_init(&guard, BUDGET, true);
	run(&guard, &idle, 86400);
	run(&guard, &storm, 0.5);
	assert_int_equal(guard.level, GUARD_NO_HOT);
	run(&guard, &storm, 0.25);
	assert_int_equal(guard.level, GUARD_NO_DETAIL);
}

static void with_nothing_left_it_says_so_once_and_later_recovers(void **state)
{
	struct outcome outcome;
	struct guard guard;

	(void)state;
	guard_init(&guard, BUDGET, true);
	outcome = run(&guard, &storm, 3600);
	assert_int_equal(outcome.events[GUARD_DROPPED], 2);
	assert_int_equal(outcome.events[GUARD_EXHAUSTED], 1);
	assert_int_equal(outcome.events[GUARD_RECOVERED], 0);
	run(&guard, &idle, 2);
	assert_int_equal(guard.level, GUARD_NO_HOT);
	run(&guard, &idle, 2);
	assert_int_equal(guard.level, GUARD_FULL);
}

static void it_drops_no_more_than_it_must_and_does_not_flap(void **state)
{
	const struct load loads[] = {
		[GUARD_NO_HOT] = { 8, 1000, { 0.7, 0.005, 0.004 } },
		[GUARD_NO_DETAIL] = { 8, 100000, { 0.04, 0.035, 0.015 } },
	};

	(void)state;
	for (int level = GUARD_NO_HOT; level < GUARD_LEVEL_COUNT; level++) {
		struct outcome outcome;
		struct guard guard;

		guard_init(&guard, BUDGET, true);
		outcome = run(&guard, &loads[level], 20);
		assert_int_equal(guard.level, level);
		assert_int_equal(outcome.events[GUARD_RECOVERED], 0);
		outcome = run(&guard, &loads[level], 3600);
		assert_true(outcome.share <= BUDGET);
		assert_in_range(outcome.events[GUARD_RECOVERED], 60, 120);
	}
}

static void a_load_that_becomes_cheaper_without_falling_is_noticed(void **state)
{
	struct guard guard;

	(void)state;
	guard_init(&guard, BUDGET, true);
	run(&guard, &storm, 5);
	run(&guard, &(struct load){ storm.cpus, storm.events, { 0.01, 0.01, 0.01 } }, 70);
	assert_int_equal(guard.level, GUARD_FULL);
}

static void without_hot_probes_there_is_one_step(void **state)
{
	struct guard guard;

	(void)state;
	guard_init(&guard, BUDGET, false);
	assert_int_equal(run(&guard, &storm, 5).events[GUARD_DROPPED], 1);
	assert_int_equal(guard.level, GUARD_NO_DETAIL);
	assert_int_equal(run(&guard, &idle, 5).events[GUARD_RECOVERED], 1);
	assert_int_equal(guard.level, GUARD_FULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cost_within_the_budget_changes_nothing),
		cmocka_unit_test(a_short_burst_is_seen_in_full),
		cmocka_unit_test(calm_does_not_save_up_for_a_storm),
		cmocka_unit_test(with_nothing_left_it_says_so_once_and_later_recovers),
		cmocka_unit_test(it_drops_no_more_than_it_must_and_does_not_flap),
		cmocka_unit_test(a_load_that_becomes_cheaper_without_falling_is_noticed),
		cmocka_unit_test(without_hot_probes_there_is_one_step),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
