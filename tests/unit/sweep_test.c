// SPDX-License-Identifier: MIT
/* What a sweep concludes from constructed runs: its reasons, its knee and its collapses. */
#include "pgstall/report/sweep/words.h"
#include "tests/unit/verdict_fixture.h"

static struct sweep sweep;
static struct curve curve;

static int end(void **state)
{
	(void)state;
	curve_free(&curve);
	sweep_free(&sweep);
	snapshot_clear(&snapshot);
	memset(&curve, 0, sizeof(curve));
	memset(&sweep, 0, sizeof(sweep));
	return 0;
}

/* Makes a run of the fixture's snapshot, and begins the next. */
static void add_run(int clients, double tps)
{
	if (!sweep.point_count || sweep.points[sweep.point_count - 1].clients != clients)
		sweep.points[sweep.point_count++].clients = clients;
	snapshot_finish(&snapshot);
	sweep_add_run(&sweep, &sweep.points[sweep.point_count - 1], &snapshot,
		      &(struct throughput){ .tps = tps, .transactions = tps });
	begin(NULL);
}

static const struct curve_point *conclude(void)
{
	struct error error;

	assert_int_equal(curve_read(&curve, json_of_sweep(&sweep), "it", &error), 0);
	return &curve.points[curve.point_count - 1];
}

/* However much an LWLock's waits have grown, it is a bystander in these. */
static void assert_no_lock_is_named(const struct curve_point *point)
{
	assert_int_equal(curve.lock_count, 0);
	assert_true(point->runs[0].collapsed);
	assert_string_equal(point->runs[0].lock_name, "");
	assert_omits(run_collapse(point, point->runs), "ProcArray");
	assert_omits(curve_conclusion(&curve), "ProcArray");
}

static void row_locks_are_the_reason(void **state)
{
	const struct curve_point *point;

	(void)state;
	add_run(2, 1000);
	add_event("Lock", "transactionid", 400, 12);
	add_lwlock("ProcArray", -1, 1000, 3);
	add_run(20, 400);
	point = conclude();
	assert_int_equal(point->bottleneck, BOTTLENECK_HEAVYWEIGHT);
	assert_true(fabs(point->shares[PART_HEAVYWEIGHT] - 0.6) < 1e-6);
	assert_true(fabs(point->heavyweight_ns - 30e6) < 1);
	assert_no_lock_is_named(point);
}

static void full_cpus_are_the_reason(void **state)
{
	const struct curve_point *point;

	(void)state;
	add_run(2, 1000);
	gauges[GAUGE_CPUS] = 4;
	snapshot.activity.runqueue_ns = SECONDS(12);
	add_lwlock("ProcArray", -1, 1000, 3);
	add_run(20, 400);
	point = conclude();
	assert_string_equal(point_reason(point), "Backends queue for a CPU");
	assert_no_lock_is_named(point);
}

static void an_lwlock_is_the_reason(void **state)
{
	const struct curve_point *point;

	(void)state;
	add_run(2, 1000);
	add_lwlock("XidGen", -1, 1000, 12);
	add_lwlock("ProcArray", -1, 1000, 0.5);
	add_run(20, 1100);
	point = conclude();
	assert_int_equal(point->bottleneck, BOTTLENECK_LOCKS);
	assert_non_null(strstr(point->evidence, "XidGen"));
	assert_int_equal(curve.lock_count, 1);
	assert_string_equal(curve.locks[0].label, "XidGen");
	assert_says(curve_conclusion(&curve), "Scaling stops by 2 clients");
	assert_says(curve_conclusion(&curve), point->title);
}

static void a_collapsed_run_does_not_speak_for_its_count(void **state)
{
	const struct curve_point *point;

	(void)state;
	add_run(20, 10000);
	add_run(20, 8200);
	add_lwlock("ProcArray", -1, 1000, 14);
	add_run(20, 3000);
	add_run(20, 9800);
	add_run(20, 3000);
	point = conclude();
	assert_int_equal(point->tps, 8200);
	assert_int_not_equal(point->bottleneck, BOTTLENECK_LOCKS);
	assert_false(point->runs[0].collapsed || point->runs[1].collapsed);
	assert_true(point->runs[2].collapsed && point->runs[4].collapsed);
	assert_string_equal(point->runs[2].lock_name, "ProcArray");
	assert_string_equal(point->runs[4].lock_name, "");
}

static void a_count_collapses_from_an_earlier_peak(void **state)
{
	const struct curve_point *point;

	(void)state;
	add_lwlock("WALWrite", -1, 1000, 4);
	add_run(8, 10000);
	add_lwlock("WALWrite", -1, 1000, 0.8);
	add_lwlock("ProcArray", -1, 1000, 15);
	add_run(20, 2000);
	point = conclude();
	assert_int_equal(point->runs[0].reference_clients, 8);
	assert_string_equal(point->runs[0].lock_name, "ProcArray");
	assert_says(curve_conclusion(&curve), "It falls to 2000 at 20.");
}

static void the_knee_is_where_gains_end(void **state)
{
	static const struct {
		int clients[6], tps[6], knee;
	} cases[] = {
		{ { 1, 2, 4, 8 }, { 10, 20, 40, 80 }, 0 },
		{ { 1, 2, 4, 8, 16 }, { 10, 19, 21, 20, 22 }, 2 },
		{ { 1, 2, 4, 8, 16 }, { 10, 20, 40, 25, 5 }, 4 },
		{ { 1, 2, 4, 8 }, { 10, 9, 10, 9 }, 1 },
		{ { 1, 2, 4, 8, 16 }, { 10, 10, 30, 60, 61 }, 8 },	/* a dip is no knee */
		{ { 1, 2, 4, 8, 16 }, { 100, 118, 139, 164, 194 }, 8 }, /* small gains add up */
		{ { 60, 64, 70 }, { 600, 640, 700 }, 0 },
		{ { 4 }, { 10 }, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		for (size_t point = 0; cases[i].clients[point]; point++)
			add_run(cases[i].clients[point], cases[i].tps[point]);
		/* A count that an interrupted sweep never reached is no evidence. */
		sweep.points[sweep.point_count++].clients = 1000;
		conclude();
		assert_int_equal(curve.knee ? curve.knee->clients : 0, cases[i].knee);
		end(state);
		begin(state);
	}
}

static void passwords_stay_out_of_the_workload(void **state)
{
	(void)state;
	sweep.workload = (char *[]){ "/usr/bin/pgbench", "-S", "host=a PASSWORD=b",
				     "postgres://a:b@c", NULL };
	add_run(1, 10);
	conclude();
	assert_string_equal(curve.workload, "pgbench -S ... ...");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(row_locks_are_the_reason, begin, end),
		cmocka_unit_test_setup_teardown(full_cpus_are_the_reason, begin, end),
		cmocka_unit_test_setup_teardown(an_lwlock_is_the_reason, begin, end),
		cmocka_unit_test_setup_teardown(a_collapsed_run_does_not_speak_for_its_count, begin,
						end),
		cmocka_unit_test_setup_teardown(a_count_collapses_from_an_earlier_peak, begin, end),
		cmocka_unit_test_setup_teardown(the_knee_is_where_gains_end, begin, end),
		cmocka_unit_test_setup_teardown(passwords_stay_out_of_the_workload, begin, end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
