// SPDX-License-Identifier: MIT
/* Which runs of a sweep count as collapsed, and which lock is held to account. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>

#include "pgstall/report/sweep/sweep.h"

static struct sweep sweep;

/* One second, in which each transaction waits as long for WALWrite as in any other run. */
static void add_run(size_t point, int clients, double tps, double proc_array_share)
{
	const struct {
		const char *name;
		double share;
	} locks[] = { { "WALWrite", 0.5 }, { "ProcArray", proc_array_share } };
	struct snapshot snapshot = { .activity.cpu_ns = 1000000000 };
	struct lock_key key;

	for (size_t i = 0; i < 2; i++) {
		lock_key_init(&key, LOCK_LWLOCK, locks[i].name);
		snapshot_lock(&snapshot, &key)->waits = (struct waits){
			.count = 1,
			.wait_ns = (uint64_t)(locks[i].share * clients * (i ? 1e9 : tps * 1e5))
		};
	}
	sweep.points[point].clients = clients;
	sweep.point_count = point + 1;
	sweep_add_run(&sweep, &sweep.points[point], &snapshot, tps, tps);
	snapshot_clear(&snapshot);
}

static bool collapsed(size_t point, size_t run, struct collapse *collapse)
{
	return run_collapsed(&sweep, &sweep.points[point], &sweep.points[point].runs[run],
			     collapse);
}

static void collapses_are_found_and_explained(void **state)
{
	struct collapse collapse;

	(void)state;
	add_run(0, 8, 10000, 0.01);
	add_run(0, 8, 8200, 0.01);
	add_run(0, 8, 3000, 0.6);
	add_run(0, 8, 9800, 0.01);
	add_run(0, 8, 3000, 0.01);
	add_run(1, 64, 2000, 0.8);
	assert_int_equal(point_tps(&sweep.points[0]), 8200);
	assert_false(collapsed(0, 0, &collapse) || collapsed(0, 1, &collapse));

	assert_true(collapsed(0, 2, &collapse));
	assert_string_equal(sweep.locks[collapse.lock].name, "ProcArray");
	assert_true(collapsed(0, 4, &collapse));
	assert_int_equal(collapse.lock, -1);
	assert_true(collapsed(1, 0, &collapse));
	assert_int_equal(collapse.reference->clients, 8);
	assert_string_equal(sweep.locks[collapse.lock].name, "ProcArray");
	sweep_free(&sweep);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(collapses_are_found_and_explained) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
