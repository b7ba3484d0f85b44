// SPDX-License-Identifier: MIT
/* pgstall report: one report for a recording, or for a part of it. */
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/capabilities.h"
#include "base/util.h"
#include "pgstall/cmd/cli.h"
#include "pgstall/model/recording/file.h"
#include "pgstall/model/recording/reader.h"
#include "pgstall/report/html/page.h"
#include "pgstall/report/output.h"
#include "pgstall/server/procfs.h"

enum {
	OPTION_FROM = 256,
	OPTION_TO,
	OPTION_GROUPING,
	OPTION_FORMAT,
	OPTION_TOP,
	OPTION_VERBOSE,
	OPTION_HTML,
	OPTION_FORCE,
	OPTION_MIX,
};

struct report_command {
	const char *from, *to, *html;
	bool force, mix, format_given;
	int by; /* -1: not given */
	struct output_options output;
};

static int take_option(int option, const char *value, void *context, struct error *error)
{
	struct report_command *command = context;

	switch (option) {
	case OPTION_FROM:
		command->from = value;
		return 0;
	case OPTION_TO:
		command->to = value;
		return 0;
	case OPTION_GROUPING:
		command->by = parse_choice("--by", grouping_word(value), grouping_names,
					   GROUPING_COUNT, error);
		return MIN(command->by, 0);
	case OPTION_HTML:
		command->html = value;
		return 0;
	case OPTION_MIX:
		command->mix = true;
		return 0;
	case OPTION_FORCE:
		command->force = true;
		return 0;
	case OPTION_VERBOSE:
		command->output.verbose = true;
		return 0;
	case OPTION_FORMAT:
		command->format_given = true;
		command->output.format =
			parse_choice("--format", value, format_names, FORMAT_COUNT, error);
		return MIN(command->output.format, 0);
	default:
		return parse_count("--top", value, INT_MAX, &command->output.top, error);
	}
}

static const struct option options[] = {
	{ "from", required_argument, NULL, OPTION_FROM },
	{ "to", required_argument, NULL, OPTION_TO },
	{ "by", required_argument, NULL, OPTION_GROUPING },
	{ "format", required_argument, NULL, OPTION_FORMAT },
	{ "top", required_argument, NULL, OPTION_TOP },
	{ "verbose", no_argument, NULL, OPTION_VERBOSE },
	{ "html", required_argument, NULL, OPTION_HTML },
	{ "force", no_argument, NULL, OPTION_FORCE },
	{ "mix", no_argument, NULL, OPTION_MIX },
	{ 0 },
};

static const struct command_syntax syntax = {
	.help = "Usage: pgstall report [OPTIONS] FILE...\n\n"
		"Reports on what pgstall record wrote. It needs neither root nor a server.\n"
		"A FILE may be compressed with gzip or zstd, and - is standard input.\n\n"
		"      --from TIME      90s after the start, 14:05, or 2026-03-01 14:05:30;\n"
		"      --to TIME        in UTC, unless a zone such as +02:00 follows\n"
		"      --by WHAT        lock (default), class, query, database, user, application,\n"
		"                       client, backend (also called pid) or caller\n"
		"      --format FORMAT  text (default), json, csv; for flame graphs, folded (waits)\n"
		"                       or folded-cpu (time on a CPU)\n"
		"      --verbose        the long text report, with histograms and every table\n"
		"      --top N          rows in each table of a text report, however long that makes it\n"
		"      --html PAGE      write a page with a timeline instead; - is standard output\n"
		"      --force          replace PAGE if it exists\n"
		"      --mix            sum recordings even if they are of different servers\n\n"
		"Examples:\n"
		"  pgstall report --html night.html night.jsonl\n"
		"  pgstall report --from 03:10 --to 03:12 --by query night.jsonl\n",
	.short_options = "",
	.options = options,
	.take = take_option,
	.operands = ONE_OR_MORE,
};

static int report(const struct report_command *command, struct recording *recording,
		  struct error *error)
{
	struct output_options output = command->output;
	/* As in a trace, a flame graph is of stacks unless it is asked to be of something else. */
	int usual = output.format == FORMAT_FOLDED && recording->has_stacks ? BY_CALLER : BY_LOCK;
	struct interval sum;
	int result = recording_sum(recording, command->by < 0 ? usual : command->by, &sum, error);

	output.vitals = &sum.vitals;
	if (!result)
		output_report(stdout, &sum.snapshot, &output, true);
	interval_clear(&sum);
	return result;
}

static int page_check(const struct report_command *command, const struct recording *recording,
		      struct error *error)
{
	struct stat page, input;

	for (size_t i = 0; i < recording->file_count && !stat(command->html, &page); i++)
		if (!(recording->files[i].stored.is_open
			      ? fstat(recording->files[i].stored.fd, &input)
			      : stat(recording->files[i].path, &input)) &&
		    same_file(&page, &input))
			return error_usage(error, "%s is the recording; give --html another name",
					   command->html);
	return file_check(command->html, command->force, error);
}

static void page_put(FILE *out, const void *data)
{
	page_write(out, data);
}

static int report_as_page(const struct report_command *command, struct recording *recording,
			  struct error *error)
{
	json_t *data;
	int result;

	if (!file_is_standard(command->html) && page_check(command, recording, error))
		return -1;
	data = page_data(recording, command->by < 0 ? BY_LOCK : command->by, error);
	if (!data)
		return -1;
	result = file_save(command->html, command->force, FILE_PRIVATE, page_put, data, error);
	json_decref(data);
	return result;
}

int command_report(int argc, char **argv, struct error *error)
{
	struct report_command command = { .by = -1 };
	int result = options_parse(argc, argv, &syntax, &command, error);
	struct recording recording;

	if (result)
		return MIN(result, 0);
	if (command.html && command.format_given)
		return error_usage(error,
				   "--html and --format both choose the output; give only one");
	if (command.html && !file_is_standard(command.html))
		claims_add_file(command.html, command.force);
	if (capabilities_settle_as_reader(error))
		return -1;
	result = recording_open(&recording, argv + optind, argc - optind, say, error)
			 ?: recording_narrow(&recording, command.from, command.to, error);
	recording.mixed = command.mix;
	if (!result)
		result = (command.html ? report_as_page : report)(&command, &recording, error);
	recording_close(&recording);
	return result;
}
