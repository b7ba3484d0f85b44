/* SPDX-License-Identifier: MIT */
/* What the subcommands share. */
#ifndef CMD_CLI_H
#define CMD_CLI_H

#include <getopt.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "pgstall/server/cluster.h"

#define EXIT_USAGE 2

/* Each returns an exit status, or -1 with `error` set. */
int command_trace(int argc, char **argv, struct error *error);
int command_blockers(int argc, char **argv, struct error *error);
int command_top(int argc, char **argv, struct error *error);
int command_serve(int argc, char **argv, struct error *error);
int command_record(int argc, char **argv, struct error *error);
int command_report(int argc, char **argv, struct error *error);
int command_diff(int argc, char **argv, struct error *error);
int command_sweep(int argc, char **argv, struct error *error);
int command_doctor(int argc, char **argv, struct error *error);

/* Which cluster the user means. */
struct target {
	pid_t pid;
	const char *data_dir;
};

#define TARGET_SHORT_OPTIONS "p:D:"
#define TARGET_OPTIONS                                                                             \
	{ "pid", required_argument, NULL, 'p' },                                                   \
	{                                                                                          \
		"pgdata", required_argument, NULL, 'D'                                             \
	}
#define TARGET_HELP                                                                                \
	"  -p, --pid PID           the postmaster or any of its children\n"                        \
	"  -D, --pgdata DIR        its data directory (default: the only running cluster)\n"

#define ONE_OR_MORE (-1)
#define ANY_NUMBER (-2)

struct command_syntax {
	const char *help;
	const char *short_options; /* as for getopt; -h and --help are added */
	const struct option *options;
	int (*take)(int option, const char *value, void *settings, struct error *error);
	int operands; /* how many arguments follow the options; they end up at argv[optind] */
};

/* 0 to go on, 1 if help was printed, -1 on error. */
int options_parse(int argc, char **argv, const struct command_syntax *syntax, void *settings,
		  struct error *error);

int target_take(struct target *target, int option, const char *value, struct error *error);

/* Checks the host first, so that a missing privilege is not mistaken for a missing server. */
int target_find(const struct target *target, struct cluster *cluster, struct error *error);

/* `option` is for the message. */
int parse_count(const char *option, const char *value, long most, long *count, struct error *error);
int parse_choice(const char *option, const char *value, const char *const *names, int count,
		 struct error *error);

/* Flushes standard output and says if anything written to it was lost. */
int stdout_check(struct error *error);

/* "pgstall: ..." on standard error, as one line of clean text. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
