// SPDX-License-Identifier: MIT
/* The arithmetic of sampling, and the names of perf events. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <cmocka.h>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "pgstall/trace/sources/hot/estimate.h"
#include "pgstall/trace/event.h"

static void a_window_is_scaled_by_the_work_done_in_it(void **state)
{
	struct effort before = { 4000000, .transactions = 200, .buffers = 1000 };
	struct effort slowed = { 3000000, .transactions = 30, .buffers = 100 };

	(void)state;
	/* The calibrated cost is far off, and does not matter. */
	assert_float_equal(estimate_unprobed_ns(&before, &slowed, 1000000), 600000, 1);
	slowed.transactions = 0;
	assert_float_equal(estimate_unprobed_ns(&before, &slowed, 1000000), 400000, 1);
	slowed.buffers = 0;
	assert_float_equal(estimate_unprobed_ns(&before, &slowed, 1000000), 2000000, 1);
	assert_float_equal(estimate_unprobed_ns(&before, &slowed, 2900000), 0, 0);
}

static void draws_follow_the_weights(void **state)
{
	const uint64_t weights[] = { 0, 10, 60, 0, 30 }, none[] = { 0, 0 };
	int drawn[ARRAY_SIZE(weights) + 1] = { 0 };

	(void)state;
	for (uint64_t turn = 0; turn < 20; turn++)
		drawn[estimate_draw(weights, ARRAY_SIZE(weights), turn)]++;
	assert_int_equal(drawn[0] + drawn[3] + drawn[5], 0);
	assert_in_range(drawn[1], 1, 3);
	assert_in_range(drawn[2], 11, 13);
	assert_int_equal(estimate_draw(none, ARRAY_SIZE(none), 0), ARRAY_SIZE(none));
}

/* A PMU as sysfs shows AMD's, whose event number is split in two. NULL is a folder. */
static const char *const pmu_files[][2] = {
	{ "cpu", NULL },
	{ "cpu/format", NULL },
	{ "cpu/events", NULL },
	{ "cpu/type", "4\n" },
	{ "cpu/format/event", "config:0-7,32-35\n" },
	{ "cpu/format/umask", "config:8-15\n" },
	{ "cpu/format/inv", "config:23\n" },
	{ "cpu/events/stalls", "event=0x1a0,umask=0x1e\n" },
};

static void events_are_encoded_as_sysfs_says(void **state)
{
	static const char *const wrong[] = { "cpu/nothing/", "cpu/umask=0x100/", "cpu/event=x/",
					     "gpu/stalls/",  "cpu/stalls/u",	 "cpu//" };
	char sources[] = "/tmp/pgstall-events-XXXXXX";
	struct perf_event_attr attr;
	struct error error;
	int folder;

	(void)state;
	assert_non_null(mkdtemp(sources));
	folder = open(sources, O_DIRECTORY);
	for (size_t i = 0; i < ARRAY_SIZE(pmu_files); i++) {
		int fd;

		if (!pmu_files[i][1]) {
			assert_int_equal(mkdirat(folder, pmu_files[i][0], 0700), 0);
			continue;
		}
		fd = openat(folder, pmu_files[i][0], O_WRONLY | O_CREAT, 0600);
		assert_true(dprintf(fd, "%s", pmu_files[i][1]) > 0);
		close(fd);
	}
	assert_int_equal(event_parse("cpu/stalls,inv/", sources, &attr, &error), 0);
	assert_int_equal(attr.type, 4);
	assert_int_equal(attr.config, 0x100801ea0);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_int_equal(event_parse(wrong[i], sources, &attr, &error), -1);
	assert_int_equal(event_parse("page-faults", sources, &attr, &error), 0);
	assert_int_equal(attr.config, PERF_COUNT_SW_PAGE_FAULTS);

	for (size_t i = ARRAY_SIZE(pmu_files); i--;)
		unlinkat(folder, pmu_files[i][0], pmu_files[i][1] ? 0 : AT_REMOVEDIR);
	close(folder);
	rmdir(sources);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_window_is_scaled_by_the_work_done_in_it),
		cmocka_unit_test(draws_follow_the_weights),
		cmocka_unit_test(events_are_encoded_as_sysfs_says),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
