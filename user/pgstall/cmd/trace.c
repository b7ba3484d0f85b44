// SPDX-License-Identifier: MIT
/* pgstall trace: one report at the end, or one each interval. */
#include <stdio.h>

#include "pgstall/cmd/session.h"
#include "pgstall/report/output.h"

enum {
	OPTION_FORMAT = OPTION_FIRST_FREE,
	OPTION_TOP,
	OPTION_VERBOSE,
};

struct trace_command {
	struct session_options session;
	struct output_options output;
	bool grouping_given, reported;
};

static int take_option(int option, const char *value, void *context, struct error *error)
{
	struct trace_command *command = context;

	command->grouping_given |= option == OPTION_BY;
	switch (option) {
	case OPTION_TOP:
		return parse_count("--top", value, INT_MAX, &command->output.top, error);
	case OPTION_VERBOSE:
		command->output.verbose = true;
		return 0;
	case OPTION_FORMAT:
		command->output.format =
			parse_choice("--format", value, format_names, FORMAT_COUNT, error);
		return command->output.format < 0 ? -1 : 0;
	default:
		return session_take(&command->session, option, value, error);
	}
}

static const struct option options[] = {
	SESSION_OPTIONS,
	{ "format", required_argument, NULL, OPTION_FORMAT },
	{ "top", required_argument, NULL, OPTION_TOP },
	{ "verbose", no_argument, NULL, OPTION_VERBOSE },
	{ 0 },
};

static const struct command_syntax syntax = {
	.help = "Usage: pgstall trace [OPTIONS]\n\n"
		"Says what limits a running PostgreSQL, who causes it, and where the time goes.\n\n" SESSION_HELP
		"      --format FORMAT     text (default), json, csv; for flame graphs, folded (waits)\n"
		"                          or folded-cpu (time on a CPU)\n"
		"      --verbose           the long text report, with histograms and every table\n"
		"      --top N             rows in each table of a text report, however long that makes it\n\n"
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
	output_report(stdout, snapshot, &command->output, !command->reported);
	command->reported = true;
	return stdout_check(error);
}

int command_trace(int argc, char **argv, struct error *error)
{
	struct trace_command command = { 0 };
	int parsed = options_parse(argc, argv, &syntax, &command, error);

	if (parsed)
		return parsed < 0 ? -1 : 0;
	if (format_is_folded(command.output.format) && !command.grouping_given)
		command.session.tracer.by = BY_CALLER;
	return session_run(&command.session,
			   &(struct session_view){ .context = &command, .on_snapshot = report },
			   error);
}
