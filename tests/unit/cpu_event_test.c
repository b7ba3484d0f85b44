// SPDX-License-Identifier: MIT
/* Which event each kind of core gets, and how often the profile samples. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "pgstall/trace/arch/stall_event.h"
#include "pgstall/trace/event.h"
#include "pgstall/trace/sources/profile/pace.h"

#define INTEL "GenuineIntel"
#define AMD "AuthenticAMD"

/* A name and its contents, or NULL for a folder. */
static const char *const files[][2] = {
	{ "amd" },
	{ "amd/cpu" },
	{ "amd/cpu/type", "4" },
	{ "amd/cpu/format" },
	{ "amd/cpu/format/event", "config:0-7,32-35" },
	{ "amd/cpu/format/umask", "config:8-15" },
	{ "amd/cpu/format/cmask", "config:24-31" },
	{ "hybrid" },
	{ "hybrid/cpu_core" },
	{ "hybrid/cpu_core/type", "4" },
	{ "hybrid/cpu_core/cpus", "0-3,8" },
	{ "hybrid/cpu_core/format" },
	{ "hybrid/cpu_core/format/event", "config:0-7" },
	{ "hybrid/cpu_core/format/umask", "config:8-15" },
	{ "hybrid/cpu_core/format/cmask", "config:24-31" },
	{ "hybrid/cpu_atom" },
	{ "hybrid/cpu_atom/type", "10" },
	{ "hybrid/cpu_atom/cpus", "4-7" },
	{ "hybrid/cpu_atom/format" },
	{ "hybrid/cpu_atom/format/event", "config:0-7" },
	{ "hybrid/cpu_atom/format/umask", "config:8-15" },
	{ "hybrid/cpu_atom/format/cmask", "config:24-31" },
};

static char folder[] = "/tmp/pgstall-pmus-XXXXXX";

static int files_make(void **state)
{
	(void)state;
	if (!mkdtemp(folder) || chdir(folder))
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		FILE *file = files[i][1] ? fopen(files[i][0], "w") : NULL;

		if (file ? fprintf(file, "%s\n", files[i][1]) < 0 || fclose(file)
			 : mkdir(files[i][0], 0700))
			return -1;
	}
	return 0;
}

static int files_remove(void **state)
{
	(void)state;
	for (size_t i = ARRAY_SIZE(files); i--;)
		remove(files[i][0]);
	return rmdir(folder);
}

/* The stall event of one CPU, or 0 if it has none. */
static uint64_t stall_config(const char *sources, struct processor processor, int cpu,
			     uint32_t type)
{
	const struct perf_event_attr *attr;
	struct event_plan plan;
	struct error error;

	event_plan_init(&plan, sources);
	for_each_core_kind(kind, &plan) if (stall_event_name(&processor, kind->pmu)) assert_false(
		event_plan_set(&plan, kind, stall_event_name(&processor, kind->pmu), &error));
	attr = event_plan_for(&plan, cpu);
	assert_true(!attr || attr->type == type);
	return attr ? attr->config : 0;
}

static void amd_has_a_stall_event_from_zen_4(void **state)
{
	(void)state;
	assert_int_equal(stall_config("amd", (struct processor){ AMD, 0x19, 0x11 }, 0, 4),
			 0x101001ea0);
	assert_int_equal(stall_config("amd", (struct processor){ AMD, 0x1a, 0x02 }, 300, 4),
			 0x101001ea0);
	assert_int_equal(stall_config("amd", (struct processor){ AMD, 0x19, 0x01 }, 0, 4), 0);
	assert_int_equal(stall_config("amd", (struct processor){ AMD, 0x17, 0x31 }, 0, 4), 0);
}

/* Emerald Rapids, Granite Rapids, and Alder Lake without its small cores. */
static void intel_models_need_no_tables_of_libpfm(void **state)
{
	static const unsigned int models[] = { 0xcf, 0xad, 0x97 };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(models); i++)
		assert_int_equal(
			stall_config("amd", (struct processor){ INTEL, 6, models[i] }, 0, 4),
			0x40004a3);
}

static void each_kind_of_core_gets_its_own_event(void **state)
{
	const struct processor alder_lake = { INTEL, 6, 0x97 };
	struct event_plan plan;
	struct error error;

	(void)state;
	assert_int_equal(stall_config("hybrid", alder_lake, 8, 4), 0x40004a3);
	assert_int_equal(stall_config("hybrid", alder_lake, 4, 10), 0x1000074);

	event_plan_init(&plan, "hybrid");
	for_each_core_kind(kind, &plan) assert_false(event_plan_set(&plan, kind, "cycles", &error));
	assert_int_equal(event_plan_for(&plan, 3)->config, 4ULL << 32);
	assert_int_equal(event_plan_for(&plan, 7)->config, 10ULL << 32);
	assert_int_equal(event_plan_for(&plan, 7)->type, PERF_TYPE_HARDWARE);
	assert_null(event_plan_for(&plan, 9));
}

static double cost_share(struct pace pace, uint64_t elapsed_ns)
{
	return pace_sample_ns(&pace) * pace.streams / (double)pace_period_ns(&pace, elapsed_ns);
}

static void the_rate_follows_the_cost_of_an_interrupt(void **state)
{
	const struct pace virtual = { .interrupt_ns = 10000, .streams = 1, .cpus = 2 };
	const struct pace with_pmu = { .interrupt_ns = 2000, .streams = 3, .cpus = 8 };
	const struct pace large = { .interrupt_ns = 1000, .streams = 1, .cpus = 256 };
	const struct pace chosen = {
		.fixed_hz = 4000, .interrupt_ns = 1e4, .streams = 1, .cpus = 2
	};

	(void)state;
	assert_true(cost_share(virtual, 60 * NS_PER_S) < 0.003);
	assert_true(cost_share(with_pmu, 60 * NS_PER_S) < 0.003);
	assert_true(pace_period_ns(&virtual, 0) < pace_period_ns(&virtual, 60 * NS_PER_S));
	assert_true(pace_period_ns(&large, 0) > 10 * NS_PER_MS);
	assert_int_equal(pace_period_ns(&chosen, 60 * NS_PER_S), 250 * NS_PER_US);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(amd_has_a_stall_event_from_zen_4),
		cmocka_unit_test(intel_models_need_no_tables_of_libpfm),
		cmocka_unit_test(each_kind_of_core_gets_its_own_event),
		cmocka_unit_test(the_rate_follows_the_cost_of_an_interrupt),
	};

	return cmocka_run_group_tests(tests, files_make, files_remove);
}
