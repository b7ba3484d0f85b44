// SPDX-License-Identifier: MIT
/* pgstall sweep: one pgbench workload at several client counts, traced. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/capabilities.h"
#include "base/duration.h"
#include "base/units.h"
#include "base/util.h"
#include "pgstall/cmd/pgbench.h"
#include "pgstall/cmd/session.h"
#include "pgstall/model/recording/file.h"
#include "pgstall/report/output.h"
#include "pgstall/report/sweep/sweep.h"

#define MOST_CLIENTS 100000

/* No transaction takes less, so a server that spent less was not the one under load. */
#define LEAST_CPU_NS 1000

enum {
	OPTION_CLIENTS = OPTION_FIRST_FREE,
	OPTION_RUNS,
	OPTION_USER,
	OPTION_FORMAT,
	OPTION_FORCE,
};

enum outcome {
	RUN_FAILED = -1,
	RUN_DONE,
	RUN_INTERRUPTED,
};

struct sweep_command {
	struct target target;
	const char *clients, *chart_path, *user_name;
	long runs;
	uint64_t duration_ns;
	int format;
	bool force;

	char **pgbench;
	const struct passwd *user;
	struct cluster cluster;
	struct tracer *tracer;
	int signal_fd;
	struct sweep sweep;
};

static int take_option(int option, const char *value, void *context, struct error *error)
{
	struct sweep_command *command = context;

	switch (option) {
	case 'd':
		return duration_parse("-d", value, &command->duration_ns, error);
	case 'o':
		command->chart_path = value;
		return 0;
	case OPTION_CLIENTS:
		command->clients = value;
		return 0;
	case OPTION_RUNS:
		return parse_count("--runs", value, SWEEP_RUNS, &command->runs, error);
	case OPTION_USER:
		command->user_name = value;
		return 0;
	case OPTION_FORMAT:
		command->format =
			parse_choice("--format", value, format_names, FORMAT_JSON + 1, error);
		return command->format < 0 ? -1 : 0;
	case OPTION_FORCE:
		command->force = true;
		return 0;
	default:
		return target_take(&command->target, option, value, error);
	}
}

static const struct option options[] = {
	TARGET_OPTIONS,
	{ "duration", required_argument, NULL, 'd' },
	{ "output", required_argument, NULL, 'o' },
	{ "clients", required_argument, NULL, OPTION_CLIENTS },
	{ "runs", required_argument, NULL, OPTION_RUNS },
	{ "user", required_argument, NULL, OPTION_USER },
	{ "format", required_argument, NULL, OPTION_FORMAT },
	{ "force", no_argument, NULL, OPTION_FORCE },
	{ 0 },
};

static const struct command_syntax syntax = {
	.help = "Usage: pgstall sweep [OPTIONS] -- pgbench [ITS OPTIONS]\n\n"
		"Runs a workload at several client counts, and shows what limits it.\n\n" TARGET_HELP
		"      --clients LIST      client counts (default: 1,2,4,8,16,32,64)\n"
		"      --runs N            runs at each (default: 3)\n"
		"  -d, --duration TIME     of each run, rounded up to seconds (default: 10)\n"
		"      --user NAME         who runs pgbench (default: whoever ran sudo)\n"
		"      --format FORMAT     text (default) or json\n"
		"  -o, --output FILE       also draw a chart, as SVG; with -, print only that\n"
		"      --force             overwrite that file\n\n"
		"Example:\n"
		"  pgstall sweep --user postgres -o sweep.svg -- pgbench -n -M prepared -S\n",
	.short_options = TARGET_SHORT_OPTIONS "d:o:",
	.options = options,
	.take = take_option,
	.operands = ONE_OR_MORE,
};

static int by_clients(const void *first, const void *second)
{
	return ((const struct point *)first)->clients - ((const struct point *)second)->clients;
}

static int points_parse(const char *list, struct sweep *sweep, struct error *error)
{
	for (list += strspn(list, ", "); *list || !sweep->point_count; list += strspn(list, ", ")) {
		size_t length = strcspn(list, ", ");
		struct point point = { 0 };
		char word[32];
		long clients;

		snprintf(word, sizeof(word), "%.*s", (int)length, list);
		list += length;
		if (parse_count("each of --clients", word, MOST_CLIENTS, &clients, error))
			return -1;
		point.clients = (int)clients;
		if (bsearch(&point, sweep->points, sweep->point_count, sizeof(point), by_clients))
			continue;
		if (sweep->point_count == SWEEP_POINTS)
			return error_usage(error, "--clients takes at most %d counts",
					   SWEEP_POINTS);
		sweep->points[sweep->point_count++] = point;
		qsort(sweep->points, sweep->point_count, sizeof(point), by_clients);
	}
	return 0;
}

static int user_find(struct sweep_command *command, struct error *error)
{
	const char *name = command->user_name ?: geteuid() ? NULL : getenv("SUDO_USER");
	uint64_t lacking;

	command->user = name ? getpwnam(name) : NULL;
	if (name && !command->user)
		return error_usage(error, "there is no user \"%s\"; name another with --user",
				   name);
	if (command->user && command->user->pw_uid == geteuid())
		command->user = NULL;
	if (!command->user)
		return 0;
	lacking = capabilities_require(CAPABILITY(SETUID) | CAPABILITY(SETGID) | CAPABILITY(KILL));
	if (lacking)
		return error_set(error, "running pgbench as %s takes %s; use sudo, or omit --user",
				 name, capabilities_name(lacking).text);
	return 0;
}

/* Polls the tracer until pgbench has exited. */
static enum outcome run_await(struct sweep_command *command, const struct pgbench *run,
			      struct error *error)
{
	struct pollfd fds[] = { { command->signal_fd, POLLIN, 0 }, { run->pidfd, POLLIN, 0 } };

	for (;;) {
		uint64_t due = tracer_due_ns(command->tracer), now = clock_ns(CLOCK_MONOTONIC);

		if (poll(fds, ARRAY_SIZE(fds), (int)((due - MIN(due, now)) / NS_PER_MS)) > 0)
			return fds[0].revents ? RUN_INTERRUPTED : RUN_DONE;
		if (tracer_poll(command->tracer, error))
			return RUN_FAILED;
	}
}

static enum outcome run_once(struct sweep_command *command, struct point *point,
			     struct error *error)
{
	struct snapshot snapshot;
	struct pgbench run;
	double tps, transactions;
	enum outcome outcome;

	if (tracer_snapshot(command->tracer, false, &snapshot, error))
		return RUN_FAILED;
	snapshot_clear(&snapshot);
	if (pgbench_start(&run, command->pgbench, command->user, point->clients,
			  (long)howmany(command->duration_ns, NS_PER_S), error))
		return RUN_FAILED;
	outcome = run_await(command, &run, error);
	if (outcome != RUN_DONE) {
		pgbench_kill(&run);
		return outcome;
	}
	if (pgbench_finish(&run, &tps, &transactions, error) ||
	    tracer_snapshot(command->tracer, false, &snapshot, error))
		return RUN_FAILED;
	if ((double)snapshot.activity.cpu_ns < LEAST_CPU_NS * transactions) {
		outcome = error_set(
			error, "pgbench ran against another server than pid %d; give it -h and -p",
			command->cluster.pid);
	} else {
		sweep_add_run(&command->sweep, point, &snapshot, tps, transactions);
		say("run %zu of %ld with %d clients: %s tps", point->run_count, command->runs,
		    point->clients, format_count(tps).text);
	}
	snapshot_clear(&snapshot);
	return outcome;
}

/* Round by round, so that a drift in the machine or the data touches every count alike. */
static int runs_all(struct sweep_command *command, struct error *error)
{
	enum outcome outcome = RUN_DONE;

	command->signal_fd = stop_signals_watch(error);
	if (command->signal_fd < 0)
		return -1;
	command->tracer =
		tracer_open(&command->cluster, &(struct tracer_options){ .hot = HOT_OFF }, error);
	if (command->tracer) {
		say_tracing(&command->cluster);
		for (size_t i = 0;
		     i < command->runs * command->sweep.point_count && outcome == RUN_DONE; i++)
			outcome = run_once(command,
					   &command->sweep.points[i % command->sweep.point_count],
					   error);
		tracer_close(command->tracer);
	}
	close(command->signal_fd);
	return command->tracer && outcome != RUN_FAILED ? 0 : -1;
}

static int chart_refused(const struct sweep_command *command, struct error *error)
{
	return error_set(error, "cannot write %s: %s; %s", command->chart_path, strerror(errno),
			 errno == EEXIST ? "add --force to overwrite it"
					 : "choose another with -o");
}

static void chart_put(FILE *out, const void *sweep)
{
	sweep_write_svg(out, sweep);
}

/* This is checked before the runs, so that a mistake does not cost their minutes. */
static int chart_check(const struct sweep_command *command, struct error *error)
{
	FILE *file;

	if (file_is_standard(command->chart_path))
		return 0;
	if (command->force && file_check(command->chart_path, true, error))
		return -1;
	file = fopen(command->chart_path, "wxe");
	if (!file)
		return errno == EEXIST && command->force ? 0 : chart_refused(command, error);
	fclose(file);
	unlink(command->chart_path);
	return 0;
}

int command_sweep(int argc, char **argv, struct error *error)
{
	struct sweep_command command = { .clients = "1,2,4,8,16,32,64",
					 .runs = 3,
					 .duration_ns = 10 * NS_PER_S };
	int result = options_parse(argc, argv, &syntax, &command, error);

	if (result)
		return result < 0 ? -1 : 0;
	command.pgbench = argv + optind;
	if (command.chart_path && !file_is_standard(command.chart_path))
		claims_add_file(command.chart_path, command.force);
	if (points_parse(command.clients, &command.sweep, error) ||
	    pgbench_check(command.pgbench, error) || user_find(&command, error) ||
	    (command.chart_path && chart_check(&command, error)) ||
	    target_find(&command.target, &command.cluster, error))
		return -1;
	result = runs_all(&command, error);
	cluster_close(&command.cluster);
	/* The runs that finished are reported even if a later one failed. */
	if (command.sweep.points[0].run_count) {
		if (!command.chart_path || !file_is_standard(command.chart_path))
			(command.format == FORMAT_JSON ? sweep_write_json
						       : sweep_write_text)(stdout, &command.sweep);
		if (command.chart_path && file_save(command.chart_path, command.force, DEFFILEMODE,
						    chart_put, &command.sweep, error))
			result = -1;
	}
	sweep_free(&command.sweep);
	return result;
}
