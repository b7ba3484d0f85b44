// SPDX-License-Identifier: MIT
/* The verdict's arithmetic, ranking and headline, on constructed snapshots. */
#include "base/units.h"
#include "pgstall/report/write_verdict.h"
#include "verdict_fixture.h"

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
	add_lwlock("XidGen", 0, 2, 100);
	assert_parts((double[PART_COUNT]){ [PART_CPU] = 4, [PART_LOCKS] = 3, [PART_CLIENT] = 13 });
	assert_string_equal(judge(), "long_hold stuck_waits");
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
	assert_string_equal(judge(), "transaction_status");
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

static void timed_events_replace_samples(void **state)
{
	struct wait_event_row *row = add_event("IO", "DataFileRead", 100, 8);

	(void)state;
	row->runqueue_ns = SECONDS(2);
	row->background_ns = SECONDS(4);
	snapshot.activity.runqueue_ns = SECONDS(1);
	sleeps[ASLEEP_IO] = sleeps[ASLEEP_IDLE] = 10;
	add_event("Lock", "tuple", 10, 2);
	add_event("LWLock", "XidGen", 100, 1);
	add_lwlock("XidGen", 0, 100, 1);
	add_event("IPC", "SyncRep", 10, 1);
	add_event("Activity", "WalWriterMain", 10, 1)->background_ns = SECONDS(1);
	assert_parts((double[PART_COUNT]){ 4, 1, 1, 2, 3, 4, 4, 1 });
	assert_string_equal(judge(), "data_reads hot_rows synchronous_standby transaction_ids");
	assert_false(part_is_estimate(&verdict, PART_IO));
}

static void findings_are_ranked_by_their_time(void **state)
{
	(void)state;
	add_lwlock("BufferContent", 0, 1000, 1);
	add_lwlock("WALInsert", 0, 100, 3);
	add_lwlock("SubtransSLRU", 0, 100, 2);
	add_lwlock("XidGen", 0, 100, 4);
	assert_string_equal(judge(), "transaction_ids wal_insertion subtransaction_cache hot_page");
}

static void every_unexplained_lock_is_listed(void **state)
{
	(void)state;
	add_lwlock("first", 0, 100, 5);
	add_lwlock("second", 0, 100, 3);
	add_lwlock("rare", 0, 3, 1);
	add_lwlock("small", 0, 100, 0.2);
	add_lwlock("XidGen", 0, 100, 0.2);
	assert_string_equal(judge(), "contended_lock contended_lock");
	assert_says(verdict.summary, "first, cause unknown");
	assert_int_equal(verdict.unexplained_count, 4);
	assert_string_equal(verdict.unexplained[2].name, "rare");
	assert_string_equal(verdict.unexplained[3].name, "small");
}

static void light_load_is_no_alarm(void **state)
{
	(void)state;
	snapshot.activity.cpu_ns = SECONDS(0.1);
	add_event("IO", "WALSync", 300, 0.2);
	assert_string_equal(judge(), "");
	assert_says(verdict.summary, "keeps up");
	assert_int_equal(verdict.unexplained_count, 0);
	add_event("IO", "WALSync", 300, 0.3);
	assert_string_equal(judge(), "wal_flush");
	assert_says(verdict.summary, "keeps up");
	assert_int_equal(verdict.bottleneck, BOTTLENECK_CLIENT);
}

static void crowd_two_cpus(double used, double queued)
{
	gauges[GAUGE_CPUS] = 2;
	snapshot.activity.cpu_ns = SECONDS(used);
	snapshot.activity.runqueue_ns = SECONDS(queued);
}

static void queue_for_cpus_gives_way_only_to_a_cause_that_makes_work(void **state)
{
	(void)state;
	crowd_two_cpus(2, 12);
	add_lwlock("XidGen", 0, 100, 1);
	assert_string_equal(judge(), "cpu_shortage transaction_ids");
	assert_int_equal(verdict.bottleneck, BOTTLENECK_CPU);
	add_lwlock("SubtransSLRU", 0, 100, 2);
	assert_string_equal(judge(), "subtransaction_cache transaction_ids");
	assert_int_equal(verdict.bottleneck, BOTTLENECK_LOCKS);
	assert_says(verdict.summary, "12.0 backends queue for a CPU");
	snapshot.backend_ns = SECONDS(100);
	crowd_two_cpus(2, 90);
	assert_string_equal(judge(), "subtransaction_cache");
}

static void quota_is_blamed_only_if_it_throttles(void **state)
{
	(void)state;
	crowd_two_cpus(0.2, 12);
	judge();
	assert_says(first->evidence, "unless it has a quota");
	tallies[TALLY_SAMPLED_NS] = SECONDS(1);
	gauges[GAUGE_CPU_QUOTA] = 1500;
	tallies[TALLY_QUOTA_PERIODS] = 10;
	assert_string_equal(judge(), "cpu_shortage");
	assert_says(first->evidence, "may use 1.5.");
	assert_says(first->next_step, "other programs");
	gauges[GAUGE_CPU_QUOTA] = 200;
	tallies[TALLY_THROTTLED_PERIODS] = 10;
	assert_string_equal(judge(), "cpu_quota");
	assert_says(verdict.summary, "0.2 CPUs");
}

static void connections_are_a_storm_only_if_they_can_explain_the_cpu(void **state)
{
	(void)state;
	crowd_two_cpus(2, 12);
	tallies[TALLY_FORKS_NS] = SECONDS(1);
	tallies[TALLY_CONNECTIONS] = 50;
	assert_string_equal(judge(), "cpu_shortage");
	snapshot.activity.cpu_by_kind[PROCESS_PARALLEL_WORKER] = SECONDS(2);
	assert_string_equal(judge(), "parallel_workers");
	tallies[TALLY_CONNECTIONS] = 700;
	assert_string_equal(judge(), "connection_storm");
	assert_says(verdict.summary, "700 new connections a second");
}

static void fewer_connections_are_advised_only_if_many_want_a_cpu(void **state)
{
	(void)state;
	crowd_two_cpus(0.1, 0.5);
	lock_add_holder(add_lwlock("mine", 0, 100, 1), 7, HOLDER_PREEMPTED, SECONDS(1));
	assert_string_equal(judge(), "preempted_holders");
	assert_omits(first->next_step, "fewer connections");
	assert_int_equal(first->pid, 7);
	crowd_two_cpus(2, 12);
	assert_string_equal(judge(), "cpu_shortage preempted_holders");
	assert_says(verdict.findings[1].next_step, "fewer connections");
}

static void sliver_of_holders_is_not_extrapolated(void **state)
{
	struct lock_row *row = add_lwlock("mine", 0, 100, 10);

	(void)state;
	row->waits.unexamined_ns = SECONDS(8.6);
	lock_add_holder(row, 7, HOLDER_PREEMPTED, SECONDS(1.4));
	lock_add_holder(row, 0, HOLDER_UNKNOWN, SECONDS(8.6));
	assert_string_equal(judge(), "contended_lock");
	assert_omits(first->evidence, "holder");
	assert_int_equal(first->pid, 0);
}

static void brief_verdict_keeps_to_its_lines(void **state)
{
	(void)state;
	add_lwlock("WALInsert", 0, 100, 3);
	add_lwlock("XidGen", 0, 100, 2);
	lock_add_holder(add_lwlock("SubtransSLRU", 0, 100, 5), 7, HOLDER_SLEEPING, SECONDS(5));
	judge();
	for (int columns = 12; columns <= 100; columns += 22) {
		for (int lines = 0; lines < 14; lines++) {
			char text[4096] = "";
			FILE *out = fmemopen(text, sizeof(text), "w");
			int written, seen = 0;

			text_set_columns(columns);
			written = write_verdict_brief(out, &snapshot, lines);
			fclose(out);
			for (const char *line = text; *line; line += strcspn(line, "\n") + 1) {
				assert_in_range(strcspn(line, "\n"), 1, columns);
				seen++;
			}
			assert_int_equal(written, seen);
			assert_in_range(written, 0, lines);
			if (columns > 70 && lines >= 4)
				assert_non_null(strstr(text, "\nWho       pid 7 "));
		}
	}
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
		cmocka_unit_test_setup(timed_events_replace_samples, begin),
		cmocka_unit_test_setup(findings_are_ranked_by_their_time, begin),
		cmocka_unit_test_setup(every_unexplained_lock_is_listed, begin),
		cmocka_unit_test_setup(light_load_is_no_alarm, begin),
		cmocka_unit_test_setup(queue_for_cpus_gives_way_only_to_a_cause_that_makes_work,
				       begin),
		cmocka_unit_test_setup(quota_is_blamed_only_if_it_throttles, begin),
		cmocka_unit_test_setup(connections_are_a_storm_only_if_they_can_explain_the_cpu,
				       begin),
		cmocka_unit_test_setup(fewer_connections_are_advised_only_if_many_want_a_cpu,
				       begin),
		cmocka_unit_test_setup(sliver_of_holders_is_not_extrapolated, begin),
		cmocka_unit_test_setup(brief_verdict_keeps_to_its_lines, begin),
		cmocka_unit_test_setup(activities_add_up_and_keep_the_last_setting, begin),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
