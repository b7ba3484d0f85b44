// SPDX-License-Identifier: MIT
/* What a recording leaves out to stay small changes no total. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/util.h"
#include "pgstall/model/labels.h"
#include "pgstall/model/recording/format.h"
#include "pgstall/model/recording/minor_holders.h"
#include "pgstall/model/recording/reader.h"
#include "pgstall/model/recording/writer.h"

#define STACK_BYTES 8000
#define INTERVALS 10

static void no_warning(const char *format, ...)
{
	fail_msg("%s", format);
}

/* Each wait has a stack that no other has. */
static void interval_make(struct interval *interval, int second, int waits)
{
	struct snapshot *snapshot = &interval->snapshot;
	uint64_t buckets[HISTOGRAM_BUCKETS] = { 1 };
	char stack[STACK_BYTES + 1];

	*interval = (struct interval){ .span = 1 };
	snapshot->conditions.by = BY_CALLER;
	snapshot->start_ns = (second + 1) * NS_PER_S;
	snapshot->length_ns = NS_PER_S;
	for (int i = 0; i < waits; i++) {
		struct lock_key key;

		snprintf(stack, sizeof(stack), "f%d_%0*d", second, STACK_BYTES - 16, i);
		lock_key_init(&key, LOCK_LWLOCK, "A");
		key.waiter.stack = snapshot_intern(snapshot, stack);
		lock_add_waits(snapshot_lock(snapshot, &key),
			       &(struct waits){ .count = 1, .wait_ns = 1, .max_ns = 1 }, buckets);
	}
	snapshot_finish(snapshot);
}

static void an_interval_too_long_for_a_line_keeps_its_totals(void **state)
{
	const int many = RECORDING_LINE_BYTES / STACK_BYTES + 50, few = many / 8;
	char folder[PATH_MAX], path[PATH_MAX + 8], *paths[] = { path };
	struct recording recording;
	struct interval interval;
	const struct lock_row *row;
	struct writer *writer;
	uint64_t waits = 0;
	struct error error;
	struct stat status;

	(void)state;
	snprintf(folder, sizeof(folder), "%s/recording-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	assert_non_null(mkdtemp(folder));
	snprintf(path, sizeof(path), "%s/file", folder);
	writer = writer_open(&(struct writer_options){ .path = path }, &error);
	assert_non_null(writer);
	for (int second = 0; second < INTERVALS; second++) {
		interval_make(&interval, second, second ? few : many);
		assert_int_equal(writer_append(writer, &interval, &error), 0);
		interval_clear(&interval);
	}
	writer_close(writer);

	/* The other intervals have their stacks, and there is no room for a roll-up. */
	assert_int_equal(stat(path, &status), 0);
	assert_int_equal(status.st_size / STACK_BYTES / few, INTERVALS - 1);
	assert_int_equal(recording_open(&recording, paths, 1, no_warning, &error), 0);
	assert_int_equal(recording_sum(&recording, BY_LOCK, &interval, &error), 0);
	for_each_row(row, interval.snapshot.locks)
		waits += row->waits.count;
	assert_int_equal(waits, many + (INTERVALS - 1) * few);
	interval_clear(&interval);
	recording_close(&recording);
	unlink(path);
	rmdir(folder);
}

static void minor_holders_lose_only_their_pids(void **state)
{
	const struct holder expected[] = {
		{ .wait_ns = 10 + 20 + 30 + 40, .state = HOLDER_RUNNING },
		{ .wait_ns = 60, .pid = 6, .state = HOLDER_RUNNING },
		{ .wait_ns = 50, .pid = 5, .state = HOLDER_RUNNING },
		{ .wait_ns = 1, .pid = 9, .state = HOLDER_PREEMPTED },
	};
	struct snapshot snapshot = { 0 };
	struct lock_row *row;
	struct lock_key key;

	(void)state;
	lock_key_init(&key, LOCK_LWLOCK, "A");
	row = snapshot_lock(&snapshot, &key);
	for (pid_t pid = 1; pid <= 6; pid++)
		lock_add_holding(row, (struct holder){ .wait_ns = 10ULL * pid,
						       .pid = pid,
						       .state = HOLDER_RUNNING,
						       .who.query_id = 7 });
	lock_add_holder(row, 9, HOLDER_PREEMPTED, 1);
	snapshot_rank(&snapshot);
	snapshot_keep_holder_pids(&snapshot, 7);
	assert_int_equal(row->holder_count, 7);
	snapshot_keep_holder_pids(&snapshot, 2);
	assert_int_equal(row->holder_count, ARRAY_SIZE(expected));
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		assert_int_equal(row->holders[i].wait_ns, expected[i].wait_ns);
		assert_int_equal(row->holders[i].pid, expected[i].pid);
		assert_int_equal(row->holders[i].state, expected[i].state);
	}
	assert_int_equal(row->holders[0].who.query_id, 7);
	snapshot_clear(&snapshot);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_interval_too_long_for_a_line_keeps_its_totals),
		cmocka_unit_test(minor_holders_lose_only_their_pids),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
