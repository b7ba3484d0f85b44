// SPDX-License-Identifier: MIT
/* The evidence that each of the verdict's rules needs, on constructed snapshots. */
#include "verdict_fixture.h"

static void multixact_locks_are_known_as_17_0_spells_them(void **state)
{
	(void)state;
	add_lwlock("MultixactOffsetSLRU", 0, 100, 4);
	assert_string_equal(judge(), "multixact_cache");
}

static void lock_manager_needs_full_slots_and_relation_tags(void **state)
{
	struct lock_row *row = add_lwlock("LockManager", 3, 100, 5);

	(void)state;
	tallies[TALLY_IN_STATEMENT] = 40;
	assert_string_equal(judge(), "lock_table");
	assert_says(first->next_step, "Cause unknown");
	tallies[TALLY_FAST_PATH_FULL] = 20;
	assert_string_equal(judge(), "fast_path_overflow");
	assert_null(strstr(verdict.findings[0].next_step.text, "max_locks_per_transaction"));
	strcpy(snapshot.conditions.version, "18.1");
	judge();
	assert_non_null(strstr(verdict.findings[0].next_step.text, "max_locks_per_transaction"));
	lock_add_tag(row, (struct tag_count){ { { 5, 0, 1, 1 }, "advisory" }, 90 });
	assert_string_equal(judge(), "lock_table");
	assert_string_equal(verdict.findings[0].tag->type, "advisory");
	assert_says(first->next_step, "advisory locks");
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
	assert_non_null(strstr(verdict.findings[0].next_step.text, "--by lock"));
}

static void churn_differs_from_a_hot_partition(void **state)
{
	(void)state;
	for (int i = 0; i < 128; i++)
		add_lwlock("BufferMapping", i, 10, 0.02);
	assert_string_equal(judge(), "buffer_table");
	tallies[TALLY_BUFFER_HITS] = tallies[TALLY_BUFFER_READS] = 1000;
	assert_string_equal(judge(), "buffer_churn");
	add_lwlock("BufferMapping", 9, 10, 4);
	assert_string_equal(judge(), "buffer_churn");
	add_lwlock("BufferMapping", 9, 2000, 1);
	assert_string_equal(judge(), "hot_mapping_partition");
}

static void proc_array_needs_many_connections(void **state)
{
	(void)state;
	add_lwlock("ProcArray", 0, 100, 5);
	assert_string_equal(judge(), "snapshots");
	gauges[GAUGE_CPUS] = 4;
	assert_string_equal(judge(), "too_many_connections");
}

static void throttled_holder_does_not_make_a_page_hot(void **state)
{
	(void)state;
	lock_add_holder(add_lwlock("BufferContent", 0, 100, 5), 7, HOLDER_THROTTLED, SECONDS(4.9));
	assert_string_equal(judge(), "throttled_holders");
}

static void sleep_of_a_stopped_holder_is_no_rival_cause(void **state)
{
	(void)state;
	lock_add_holder(add_lwlock("mine", 0, 1, 0.8), 7, HOLDER_STOPPED, SECONDS(0.8));
	add_event(WAIT_EVENT_NONE, WAIT_EVENT_NONE, 1, 0.9);
	assert_string_equal(judge(), "stopped_holders");
}

static void statements_need_an_eviction_and_give_the_setting(void **state)
{
	(void)state;
	add_lwlock("pg_stat_statements", 0, 100, 5);
	assert_string_equal(judge(), "statement_table");
	tallies[TALLY_STATEMENT_EVICTIONS] = 3;
	gauges[GAUGE_STATEMENTS] = 98;
	assert_string_equal(judge(), "statement_eviction");
	assert_omits(first->evidence, "98");
	strcpy(snapshot.activity.settings[SETTING_STATEMENTS_MAX], "100");
	judge();
	assert_says(first->evidence, "pg_stat_statements.max is 100.");
}

static void add_pages(enum page_kind kind, uint32_t relfilenode, uint32_t count, double seconds)
{
	struct lock_key key;

	lock_key_init(&key, LOCK_LWLOCK, "BufferContent");
	for (uint32_t i = 0; i < count; i++) {
		key.page = (struct page){ 1663, 5, relfilenode, 0, i };
		add_waits(&key, 100, seconds / count)->page_kind = kind;
	}
}

static void advice_on_a_page_fits_its_kind(void **state)
{
	for (enum page_kind kind = 0; kind < PAGE_KIND_COUNT; kind++) {
		for (uint32_t pages = 1; pages <= 10; pages += 9) {
			const char *advice = first->next_step.text;

			begin(state);
			add_pages(kind, 16384, pages, 5);
			assert_string_equal(judge(), pages > 1 ? "page_contention" : "hot_page");
			assert_int_equal(!!strstr(advice, "fillfactor"),
					 kind == PAGE_HEAP && pages == 1);
			assert_int_equal(!!strstr(advice, "CACHE"), kind == PAGE_SEQUENCE);
			assert_int_equal(!!strstr(advice, "rising key"),
					 kind == PAGE_BTREE_RIGHTMOST);
			assert_int_equal(!!strstr(advice, "Cause unknown"), kind == PAGE_UNKNOWN);
		}
	}
	begin(state);
	add_pages(PAGE_BTREE_RIGHTMOST, 2662, 10, 5);
	judge();
	assert_says(verdict.summary, "system catalog");
	assert_omits(first->next_step, "rising key");
}

static void multixacts_explain_the_pages_of_tables_but_not_of_indexes(void **state)
{
	struct lock_key key;

	(void)state;
	add_pages(PAGE_HEAP, 16384, 10, 5);
	add_pages(PAGE_BTREE_RIGHTMOST, 16390, 10, 2);
	add_lwlock("MultiXactGen", 0, 5, 0.01);
	assert_string_equal(judge(), "page_contention");
	add_lwlock("MultiXactOffsetSLRU", 0, 100, 0.3);
	snapshot.activity.long_transactions[OLDEST_WRITER] =
		(struct long_transaction){ .pid = 812, .inner_pid = 7, .age_ns = SECONDS(60) };
	assert_string_equal(judge(), "multixact_cache page_contention");
	assert_says(verdict.summary, "pid 812");
	assert_says(first->next_step, "pid 7.");
	lock_key_init(&key, LOCK_LWLOCK, "BufferContent");
	key.page = (struct page){ 1663, 5, 16384, 2, 0 };
	add_waits(&key, 20000, 8);
	assert_string_equal(judge(), "multixact_cache page_contention");
}

static struct lock_row *add_spinlock(const char *name, const char *function, double seconds)
{
	struct lock_key key;

	lock_key_init(&key, LOCK_SPINLOCK, name);
	snprintf(key.function, sizeof(key.function), "%s", function);
	return add_waits(&key, 100, seconds);
}

static void cold_pool_is_not_told_to_grow(void **state)
{
	tallies[TALLY_BUFFER_HITS] = tallies[TALLY_BUFFER_READS] = 1000;
	add_spinlock("Buffer Strategy Status+0", "StrategyGetBuffer", 5);
	assert_string_equal(judge(), "cold_buffers");
	assert_omits(first->next_step, "Raise");

	begin(state);
	tallies[TALLY_BUFFER_HITS] = tallies[TALLY_BUFFER_READS] = 1000;
	add_spinlock("Buffer Strategy Status+0", "ClockSweepTick", 5);
	assert_string_equal(judge(), "buffer_churn");
	tallies[TALLY_FREE_LIST_POLLS] = tallies[TALLY_FREE_LIST_STOCKED] = 4;
	assert_string_equal(judge(), "cold_buffers");
}

static void spinlocks_of_the_wal_are_told_apart(void **state)
{
	(void)state;
	add_spinlock("XLOG Ctl+0", "WaitXLogInsertionsToFinish", 2);
	add_spinlock("XLOG Ctl+448", "XLogFlush", 5);
	assert_string_equal(judge(), "wal_positions wal_insertion");
}

static void pg_oncpu_is_suggested_for_spinlocks_only_if_preempted(void **state)
{
	for (enum holder_state holder = 0; holder < HOLDER_STATE_COUNT; holder++) {
		begin(state);
		lock_add_holder(add_spinlock("XLOG Ctl+448", "XLogFlush", 5), 7, holder,
				SECONDS(5));
		judge();
		assert_int_equal(!!strstr(first->next_step.text, "pg_oncpu"),
				 holder == HOLDER_PREEMPTED);
	}
}

static bool spinning_is_suggested(void **state, const char *name, enum holder_state holder)
{
	begin(state);
	lock_add_holder(add_lwlock(name, 0, 5000, 5), 7, holder, SECONDS(5));
	judge();
	return strstr(first->next_step.text, "pg_oncpu");
}

static void pg_oncpu_is_suggested_only_for_lwlocks_that_spinning_helps(void **state)
{
	assert_false(spinning_is_suggested(state, "WALWrite", HOLDER_RUNNING));
	assert_false(spinning_is_suggested(state, "LockManager", HOLDER_SLEEPING));
	assert_true(spinning_is_suggested(state, "LockManager", HOLDER_RUNNING));
	gauges[GAUGE_CPUS] = 1;
	judge();
	assert_omits(first->next_step, "pg_oncpu");
	gauges[GAUGE_CPUS] = 16;
	snapshot.conditions.has_hint_spins = true;
	judge();
	assert_omits(first->next_step, "pg_oncpu");
}

static void full_pages_are_blamed_only_if_their_volume_matters(void **state)
{
	struct lock_row *row = add_lwlock("WALWrite", 0, 1000, 5);

	(void)state;
	row->waits.modes[MODE_EXCLUSIVE] = 1000;
	tallies[TALLY_WAL_RECORDS] = 1000;
	tallies[TALLY_WAL_BYTES] = 3000000;
	assert_string_equal(judge(), "wal_insertion");
	row->waits.modes[MODE_EXCLUSIVE] = 10;
	row->waits.modes[MODE_UNTIL_FREE] = 990;
	tallies[TALLY_WAL_FULL_PAGES] = 360;
	assert_string_equal(judge(), "wal_flush");
	add_event("IO", "WalSync", 150, 0.99);
	assert_string_equal(judge(), "wal_flush");
	assert_says(verdict.summary, "slow WAL flushes, of 6.60ms each");
	tallies[TALLY_WAL_FULL_PAGES] = 10000;
	tallies[TALLY_WAL_BYTES] = 90000000;
	assert_string_equal(judge(), "full_page_writes");
	tallies[TALLY_WAL_FULL_PAGES] = 0;
	assert_string_equal(judge(), "wal_insertion");
}

static void checkpoint_is_blamed_only_for_stalls_while_it_uses_the_disk(void **state)
{
	(void)state;
	add_lwlock("WALWrite", 0, 1000, 1)->waits.modes[MODE_UNTIL_FREE] = 1000;
	tallies[TALLY_CHECKPOINT_SYNC_NS] = SECONDS(0.9);
	assert_string_equal(judge(), "wal_flush");
	add_lwlock("WALWrite", 0, 10, 8);
	assert_string_equal(judge(), "checkpoint_stall wal_flush");
	tallies[TALLY_CHECKPOINT_SYNC_NS] = 0;
	tallies[TALLY_CHECKPOINT_WRITE_NS] = SECONDS(1);
	assert_string_equal(judge(), "wal_flush");
	add_event("IO", "WALSync", 1000, 0.9)->background_ns = SECONDS(0.9);
	add_event("Timeout", "CheckpointWriteDelay", 10, 0.99)->background_ns = SECONDS(0.99);
	assert_string_equal(judge(), "wal_flush");
	add_event("Timeout", "CheckpointWriteDelay", 1, 0.1)->background_ns = SECONDS(0.1);
	assert_string_equal(judge(), "checkpoint_stall wal_flush");
	strcpy(snapshot.conditions.version, "13.9");
	assert_string_equal(judge(), "wal_flush");
	add_event("IO", "DataFileWrite", 10, 0.9)->background_ns = SECONDS(0.9);
	assert_string_equal(judge(), "checkpoint_stall wal_flush");
}

static void io_workers_are_blamed_only_if_busy(void **state)
{
	(void)state;
	snapshot.activity.headcounts[HEADCOUNT_IO_WORKERS] = 3;
	add_event("IO", "AioIoCompletion", 1000, 8);
	assert_string_equal(judge(), "io_workers");
	add_event("Activity", "IoWorkerMain", 100, 2.5)->background_ns = SECONDS(2.5);
	assert_string_equal(judge(), "data_reads");
}

/* Ten backends wait behind pid 812 throughout. */
static struct lock_root_row *add_root(enum heavy_cause cause, enum root_doing doing)
{
	struct lock_root_row *row = row_get(&lock_root_rows, &snapshot,
					    &(struct lock_root_key){ .pid = 812, .cause = cause });

	add_event("Lock", "relation", 10, 10);
	row->wait_ns = row->doing_ns[doing] = SECONDS(10);
	row->blocking_ns = SECONDS(1);
	row->most_blocked = row->blocked_now = 10;
	row->peak = (struct lock_root_peak){ .root.pid = 812, .first.pid = 900, .behind_first = 9 };
	return row;
}

static void root_is_judged_by_what_it_does(void **state)
{
	static const char *const ids[ROOT_DOING_COUNT] = {
		[ROOT_RUNNING] = "long_statement", [ROOT_IDLE_IN_TRANSACTION] = "idle_transaction",
		[ROOT_IDLE] = "session_lock",	   [ROOT_PREPARED] = "prepared_transaction",
		[ROOT_FLUSHING_WAL] = "wal_flush", [ROOT_AWAITING_STANDBY] = "synchronous_standby",
		[ROOT_DEADLOCKED] = "deadlock",
	};

	for (enum root_doing doing = 0; doing < ROOT_DOING_COUNT; doing++) {
		begin(state);
		add_root(CAUSE_RELATION, doing);
		assert_string_equal(judge(), ids[doing] ? ids[doing] : "long_statement");
	}
}

static void only_a_root_that_is_still_in_the_way_is_to_be_ended(void **state)
{
	struct lock_root_row *row = add_root(CAUSE_ROW, ROOT_IDLE_IN_TRANSACTION);

	(void)state;
	judge();
	assert_says(verdict.summary, "blocks 10 sessions (pid 812)");
	assert_says(first->next_step, "pg_terminate_backend(812)");
	assert_says(first->next_step, "pg_cancel_backend(900)");
	row->blocked_now = 0;
	judge();
	assert_omits(first->next_step, "_backend");
	row->blocking_ns = SECONDS(0.25);
	assert_string_equal(judge(), "hot_rows");
	assert_int_equal(first->pid, 0);
}

static void first_second_of_a_root_is_no_second_cause(void **state)
{
	struct lock_root_row *own = add_root(CAUSE_RELATION, ROOT_IDLE_IN_TRANSACTION);
	struct lock_root_row *early = row_get(&lock_root_rows, &snapshot,
					      &(struct lock_root_key){ .cause = CAUSE_RELATION });

	(void)state;
	early->wait_ns = early->doing_ns[ROOT_IDLE_IN_TRANSACTION] = SECONDS(5);
	early->blocking_ns = SECONDS(0.5);
	early->peak = own->peak;
	assert_string_equal(judge(), "idle_transaction");
	early->peak.root.pid = 813;
	assert_string_equal(judge(), "idle_transaction table_locks");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(multixact_locks_are_known_as_17_0_spells_them, begin),
		cmocka_unit_test_setup(lock_manager_needs_full_slots_and_relation_tags, begin),
		cmocka_unit_test_setup(page_is_hot_across_the_queries_that_wait_for_it, begin),
		cmocka_unit_test_setup(summed_pages_are_not_called_one, begin),
		cmocka_unit_test_setup(churn_differs_from_a_hot_partition, begin),
		cmocka_unit_test_setup(proc_array_needs_many_connections, begin),
		cmocka_unit_test_setup(throttled_holder_does_not_make_a_page_hot, begin),
		cmocka_unit_test_setup(sleep_of_a_stopped_holder_is_no_rival_cause, begin),
		cmocka_unit_test_setup(statements_need_an_eviction_and_give_the_setting, begin),
		cmocka_unit_test_setup(advice_on_a_page_fits_its_kind, begin),
		cmocka_unit_test_setup(multixacts_explain_the_pages_of_tables_but_not_of_indexes,
				       begin),
		cmocka_unit_test_setup(first_second_of_a_root_is_no_second_cause, begin),
		cmocka_unit_test_setup(cold_pool_is_not_told_to_grow, begin),
		cmocka_unit_test_setup(spinlocks_of_the_wal_are_told_apart, begin),
		cmocka_unit_test_setup(pg_oncpu_is_suggested_for_spinlocks_only_if_preempted,
				       begin),
		cmocka_unit_test_setup(pg_oncpu_is_suggested_only_for_lwlocks_that_spinning_helps,
				       begin),
		cmocka_unit_test_setup(full_pages_are_blamed_only_if_their_volume_matters, begin),
		cmocka_unit_test_setup(checkpoint_is_blamed_only_for_stalls_while_it_uses_the_disk,
				       begin),
		cmocka_unit_test_setup(io_workers_are_blamed_only_if_busy, begin),
		cmocka_unit_test_setup(root_is_judged_by_what_it_does, begin),
		cmocka_unit_test_setup(only_a_root_that_is_still_in_the_way_is_to_be_ended, begin),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
