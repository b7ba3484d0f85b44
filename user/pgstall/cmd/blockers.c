// SPDX-License-Identifier: MIT
/* pgstall blockers: who holds and who waits right now. */
#include "pgstall/blockers/blockers.h"
#include "pgstall/report/blockers.h"

#include "base/util.h"
#include "pgstall/cmd/cli.h"

#define OPTION_FORMAT 256

struct blockers_command {
	struct target target;
	int json;
};

static int take_option(int option, const char *value, void *context, struct error *error)
{
	static const char *const formats[] = { "text", "json" };
	struct blockers_command *command = context;

	if (option != OPTION_FORMAT)
		return target_take(&command->target, option, value, error);
	command->json = parse_choice("--format", value, formats, ARRAY_SIZE(formats), error);
	return command->json < 0 ? -1 : 0;
}

static const struct option options[] = {
	TARGET_OPTIONS,
	{ "format", required_argument, NULL, OPTION_FORMAT },
	{ 0 },
};

static const struct command_syntax syntax = {
	.help = "Usage: pgstall blockers [OPTIONS]\n\n"
		"Shows who holds and who waits for locks right now, down to the root blocker: table,\n"
		"row and advisory locks, LWLocks and spinlocks. It sets no probe, stops no process and\n"
		"does not log in.\n\n" TARGET_HELP
		"      --format FORMAT     text (default) or json\n\n"
		"Examples:\n"
		"  pgstall blockers                       the only running cluster\n"
		"  pgstall blockers -p 812 --format json  every holder and waiter, on one line\n",
	.short_options = TARGET_SHORT_OPTIONS,
	.options = options,
	.take = take_option,
};

int command_blockers(int argc, char **argv, struct error *error)
{
	struct blockers_command command = { 0 };
	int result = options_parse(argc, argv, &syntax, &command, error);
	struct blockers blockers;
	struct cluster cluster;

	if (result)
		return result < 0 ? -1 : 0;
	if (target_find(&command.target, &cluster, error))
		return -1;
	result = blockers_find(&cluster, &blockers, error);
	if (!result)
		(command.json ? blockers_write_json : blockers_write_text)(stdout, &blockers);
	blockers_free(&blockers);
	cluster_close(&cluster);
	return result;
}
