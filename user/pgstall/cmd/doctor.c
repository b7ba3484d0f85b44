// SPDX-License-Identifier: MIT
/* pgstall doctor: tries each thing that tracing needs, for real, and says how it went. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/capabilities.h"
#include "base/text.h"
#include "base/units.h"
#include "base/util.h"
#include "kernel/features.h"
#include "pgstall/cmd/cli.h"
#include "pgstall/trace/host.h"
#include "pgstall/trace/privileges.h"
#include "pgstall/trace/tracer.h"

static const struct {
	int (*check)(struct error *error);
	const char *what;
} host_checks[] = {
	{ host_check_privileges, "privileges" },
	{ host_check_btf, "kernel BTF" },
	{ host_check_uprobes, "uprobes" },
};

static int take_option(int option, const char *value, void *target, struct error *error)
{
	return target_take(target, option, value, error);
}

static const struct option options[] = { TARGET_OPTIONS, { 0 } };

static const struct command_syntax syntax = {
	.help = "Usage: pgstall doctor [OPTIONS]\n\n"
		"Says what works on this host and server, and the remedy for what does not.\n"
		"It attaches the probes for a moment, and compares them with the server's own\n"
		"account of who waits. Exit status 1 means that trace would fail or miss waits.\n\n" TARGET_HELP,
	.short_options = TARGET_SHORT_OPTIONS,
	.options = options,
	.take = take_option,
};

static void __attribute__((format(printf, 2, 3))) finding(const char *mark, const char *format, ...)
{
	char line[2048];
	va_list args;

	va_start(args, format);
	text_format(line, sizeof(line), format, args);
	va_end(args);
	printf("%-5s %s\n", mark, line);
}

static void explain_privileges(void)
{
	const char *reason = privileges_admin_reason();
	uint64_t held = capabilities_held();

	finding("ok", "keeps %s",
		capabilities_name(reason ? held & ~CAPABILITY(SYS_ADMIN) : held).text);
	if (reason)
		finding("ok", "keeps CAP_SYS_ADMIN too, because %s", reason);
	if (getpriority(PRIO_PROCESS, 0) >= 0)
		finding("n/a", "a raised priority, to keep up on a busy host: grant CAP_SYS_NICE");
}

static void explain_kernel(void)
{
	for (int feature = 0; feature < KERNEL_FEATURE_COUNT; feature++) {
		const struct kernel_feature_text *text = kernel_feature_describe(feature);

		if (kernel_has(feature))
			finding("ok", "kernel has %s (%s)", text->name, text->what);
		else
			finding("n/a", "%s %s: %s",
				kernel_features_withheld() & 1U << feature ? "told to lack"
									   : "kernel lacks",
				text->name, text->cost);
	}
}

static void explain_tracer(const struct tracer *tracer)
{
	const struct conditions *conditions = &tracer_peek(tracer)->conditions;
	struct section_coverage coverage;

	if (conditions->basic_tracer)
		finding("part", "the basic tracer's probes load and attach");
	else
		finding("ok", "probes load and attach; their floor is %s",
			format_ns((double)conditions->floor_ns).text);
	if (tracer_exact_waits_problem(tracer))
		finding("n/a", "--waits exact: %s", tracer_exact_waits_problem(tracer));
	if (conditions->has_acquires)
		finding("ok", "LWLock acquisitions can be counted");
	if (conditions->has_lookups)
		finding("ok", "hash lookups can be counted");
	for (size_t i = 0; !conditions->basic_tracer && tracer_coverage(tracer, i, &coverage); i++)
		finding(coverage.mapped == coverage.sites ? "ok" : "part",
			"critical sections mapped in %s: %zu of %zu (%.1f%%)", coverage.file,
			coverage.mapped, coverage.sites,
			100.0 * (double)coverage.mapped / (double)coverage.sites);
	if (conditions->counters[COUNTER_CYCLES].name[0])
		finding("ok", "cycles come from the PMU");
	else if (conditions->tsc_per_ns > 0)
		finding("ok", "cycles come from the TSC");
	if (conditions->counters[COUNTER_STALLED].name[0])
		finding("ok", "stalled cycles come from %s",
			conditions->counters[COUNTER_STALLED].name);
	for (size_t i = 0; i < conditions->unavailable_count; i++)
		finding("n/a", "%s: %s", conditions->unavailable[i].what,
			conditions->unavailable[i].reason);
}

static int explain_cross_check(struct tracer *tracer, struct error *error)
{
	struct cross_check check;

	if (tracer_cross_check(tracer, &check, error))
		return -1;
	if (check.missed)
		return error_set(
			error,
			"pid %d slept for %s, and no probe reported it (%zu of %zu sightings); "
			"reports on this build would miss such waits, so please report it",
			check.missed_pid, check.missed_lock, check.missed, check.sleepers);
	if (check.impossible)
		return error_set(
			error,
			"the probes read %" PRIu64 " values that cannot be true; "
			"reports on this build would show them as n/a, so please report it",
			check.impossible);
	if (!check.possible)
		finding("n/a", "a check of the probes: the server's process array cannot be read");
	else if (!check.sleepers)
		finding("n/a",
			"a check of the probes: no backend was seen asleep for a lock; try under load");
	else
		finding("ok",
			"the probes reported all %zu sightings of a backend asleep for a lock",
			check.sleepers);
	return 0;
}

static int examine_server(const struct target *target, struct error *error)
{
	struct cluster cluster;
	struct tracer *tracer;
	int result = -1;

	if (target_find(target, &cluster, error))
		return -1;
	explain_privileges();
	finding("ok", "server: PostgreSQL %s, pid %d, %s", cluster.version, cluster.pid,
		cluster.data_dir);
	finding("ok", "binary: %s", cluster.exe);
	tracer = tracer_open(&cluster, &(struct tracer_options){ .hot = HOT_SAMPLED }, error);
	if (tracer) {
		explain_tracer(tracer);
		result = explain_cross_check(tracer, error);
		tracer_close(tracer);
	}
	cluster_close(&cluster);
	return result;
}

int command_doctor(int argc, char **argv, struct error *error)
{
	struct target target = { 0 };
	int parsed = options_parse(argc, argv, &syntax, &target, error), failed = 0;

	if (parsed)
		return parsed < 0 ? -1 : 0;
	if (kernel_features_check(error))
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(host_checks); i++) {
		if (host_checks[i].check(error)) {
			finding("FAIL", "%s: %s", host_checks[i].what, error->text);
			failed++;
		} else {
			finding("ok", "%s", host_checks[i].what);
		}
	}
	if (failed)
		return EXIT_FAILURE;
	explain_kernel();
	if (!examine_server(&target, error))
		return EXIT_SUCCESS;
	finding("FAIL", "%s", error->text);
	return error->usage ? EXIT_USAGE : EXIT_FAILURE;
}
