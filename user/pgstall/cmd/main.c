// SPDX-License-Identifier: MIT
/* Chooses the subcommand, and is the one place where errors become messages and exit statuses. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/capabilities.h"
#include "base/util.h"
#include "pgstall/cmd/cli.h"
#include "pgstall/trace/privileges.h"

static int run_diff(int argc, char **argv, struct error *error)
{
	return capabilities_settle_as_reader(error) ?: command_diff(argc, argv, error);
}

static int run_blockers(int argc, char **argv, struct error *error)
{
	privileges_forgo_probes();
	return command_blockers(argc, argv, error);
}

static const struct {
	const char *name;
	int (*run)(int argc, char **argv, struct error *error);
	const char *job;
} commands[] = {
	{ "trace", command_trace, "say what limits a running server, and who causes it" },
	{ "top", command_top, "watch the verdict, locks, waits and sessions live" },
	{ "blockers", run_blockers,
	  "show who holds and who waits right now, down to the root blocker" },
	{ "serve", command_serve, "export metrics to Prometheus" },
	{ "record", command_record,
	  "write waits, sessions, commits and checkpoints to a file each second" },
	{ "report", command_report, "report on a recording, or make an HTML page of it" },
	{ "diff", run_diff, "say what changed between two recordings" },
	{ "sweep", command_sweep,
	  "run pgbench at several client counts, and chart what limits it" },
	{ "doctor", command_doctor,
	  "say what works on this host and server, and how to mend the rest" },
};

static void usage(FILE *out)
{
	fputs("Usage: pgstall COMMAND [OPTIONS]\n\n"
	      "Shows lock contention in a running PostgreSQL.\n\nCommands:\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].job);
	fputs("\nStart with: sudo pgstall trace -d 10\n"
	      "pgstall COMMAND --help lists a command's options; pgstall --version, the version.\n",
	      out);
}

static int run(int argc, char **argv, struct error *error)
{
	if (argc < 2) {
		usage(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
		usage(stdout);
		return EXIT_SUCCESS;
	}
	if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
		puts("pgstall " PGSTALL_VERSION);
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(argv[1], commands[i].name))
			return commands[i].run(argc - 1, argv + 1, error);
	return error_usage(error, "\"%s\" is not a command; see pgstall --help", argv[1]);
}

int main(int argc, char **argv)
{
	struct error error = { 0 };
	int status;

	/* A closed pipe is then an error like any other, and the probes come off in good order. */
	signal(SIGPIPE, SIG_IGN);
	status = run(argc, argv, &error);
	if (status >= 0 && !stdout_check(&error))
		return status;
	say("%s", error.text);
	return error.usage ? EXIT_USAGE : EXIT_FAILURE;
}
