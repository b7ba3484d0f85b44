// SPDX-License-Identifier: MIT
/* pgstall trace: one report at the end, or one each interval. */
#include <stdio.h>

#include "pgstall/cmd/session.h"
#include "pgstall/report/output.h"

enum {
	OPTION_FORMAT = OPTION_FIRST_FREE,
	OPTION_TOP,
};

struct trace_command {
	struct session_options session;
	int format;
	long top;
	bool grouping_given, reported;
};

static int take_option(int option, const char *value, void *context, struct error *error)
{
	struct trace_command *command = context;

	command->grouping_given |= option == OPTION_BY;
	if (option == OPTION_TOP)
		return parse_count("--top", value, INT_MAX, &command->top, error);
	if (option != OPTION_FORMAT)
		return session_take(&command->session, option, value, error);
	command->format = parse_choice("--format", value, format_names, FORMAT_COUNT, error);
	return command->format < 0 ? -1 : 0;
}

static const struct option options[] = {
	SESSION_OPTIONS,
	{ "format", required_argument, NULL, OPTION_FORMAT },
	{ "top", required_argument, NULL, OPTION_TOP },
	{ 0 },
};

static const struct command_syntax syntax = {
	.help = "Usage: pgstall trace [OPTIONS]\n\n"
		"Ranks the contended locks of a running PostgreSQL.\n\n" SESSION_HELP
		"      --format FORMAT     text (default), json, csv, or folded for flame graphs\n"
		"      --top N             rows in each table of a text report (default: 10)\n\n"
		"Examples:\n"
		"  pgstall trace -d 10                    ten seconds of the only running cluster\n"
		"  pgstall trace -i 1 --format json       one JSON line a second, until Ctrl-C\n"
		"  pgstall trace -p 812 -d 2 --hot exact  count every acquisition and lookup\n",
	.short_options = SESSION_SHORT_OPTIONS,
	.options = options,
	.take = take_option,
};

static int report(struct snapshot *snapshot, bool last, void *context, struct error *error)
{
	struct trace_command *command = context;

	(void)last;
	output_write(stdout, snapshot, command->format, command->top, !command->reported);
	command->reported = true;
	return stdout_check(error);
}

int command_trace(int argc, char **argv, struct error *error)
{
	struct trace_command command = { .top = TEXT_DEFAULT_TOP };
	int parsed = options_parse(argc, argv, &syntax, &command, error);

	if (parsed)
		return parsed < 0 ? -1 : 0;
	if (command.format == FORMAT_FOLDED && !command.grouping_given)
		command.session.tracer.by = BY_CALLER;
	return session_run(&command.session,
			   &(struct session_view){ .context = &command, .on_snapshot = report },
			   error);
}
