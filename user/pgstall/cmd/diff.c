// SPDX-License-Identifier: MIT
/* pgstall diff: compares two recordings, for a person or for CI. */
#include <limits.h>
#include <math.h>

#include "base/util.h"
#include "pgstall/cmd/cli.h"
#include "pgstall/report/diff/compare.h"
#include "pgstall/report/output.h"

#define EXIT_REGRESSED 3

enum {
	OPTION_FAIL_OVER = 256,
	OPTION_FROM,
	OPTION_TO,
	OPTION_FORMAT,
	OPTION_TOP,
};

struct diff_command {
	double fail_share; /* NAN: never fail */
	const char *from, *to;
	int format;
	long top;
};

static int parse_percentage(const char *text, double *share, struct error *error)
{
	char *rest;
	double percent = strtod(text, &rest);

	if (rest == text || rest[strspn(rest, " %")] || !(percent >= 0 && isfinite(percent)))
		return error_usage(
			error, "--fail-over takes a percentage, such as 20%%, not \"%s\"", text);
	*share = percent / 100;
	return 0;
}

static int take_option(int option, const char *value, void *context, struct error *error)
{
	struct diff_command *command = context;

	switch (option) {
	case OPTION_FAIL_OVER:
		return parse_percentage(value, &command->fail_share, error);
	case OPTION_FORMAT:
		command->format =
			parse_choice("--format", value, format_names, FORMAT_JSON + 1, error);
		return MIN(command->format, 0);
	case OPTION_TOP:
		return parse_count("--top", value, INT_MAX, &command->top, error);
	default:
		*(option == OPTION_FROM ? &command->from : &command->to) = value;
		return 0;
	}
}

static const struct option options[] = {
	{ "fail-over", required_argument, NULL, OPTION_FAIL_OVER },
	{ "from", required_argument, NULL, OPTION_FROM },
	{ "to", required_argument, NULL, OPTION_TO },
	{ "format", required_argument, NULL, OPTION_FORMAT },
	{ "top", required_argument, NULL, OPTION_TOP },
	{ 0 },
};

static const struct command_syntax syntax = {
	.help = "Usage: pgstall diff [OPTIONS] A B\n\n"
		"Says whether recording B has a stall that A lacks, what changed for each lock, and\n"
		"whether that is more than the runs' own variation.\n\n"
		"      --fail-over PERCENT  exit with 3 for a new stall, or if a lock's waiting for each\n"
		"                           commit grew by more than this\n"
		"      --from TIME          leave out the start of each run, such as 10s of warming up\n"
		"      --to TIME            and what comes after this\n"
		"      --format FORMAT      text (default) or json\n"
		"      --top N              locks in a text report (default: 10)\n\n"
		"Example:\n"
		"  pgstall diff --from 10s --fail-over 20% master.jsonl patched.jsonl\n",
	.short_options = "",
	.options = options,
	.take = take_option,
	.operands = SIDES,
};

static int status_of(const struct comparison *comparison, double share, struct error *error)
{
	const struct compared_lock *lock;
	bool failed =
		lock_regressed(&comparison->all, share) || stall_is_new(&comparison->stalls, share);

	if (!isnan(share) && comparison->all.judged->outcome == OUTCOME_UNKNOWN)
		return error_set(
			error,
			"--fail-over needs %d intervals or more in each run; record for longer",
			FEWEST_BATCHES);
	for_each_row(lock, comparison->locks)
		failed |= lock_regressed(lock, share);
	return failed ? EXIT_REGRESSED : 0;
}

static int diff(const struct diff_command *command, char **paths, struct error *error)
{
	struct recording recordings[SIDES] = { 0 };
	struct comparison comparison = { 0 };
	int result = 0;

	for (int side = 0; side < SIDES && !result; side++)
		result = recording_open(&recordings[side], paths + side, 1, say, error)
				 ?: recording_narrow(&recordings[side], command->from, command->to,
						     error);
	/* Each run of a benchmark may have had a new cluster. */
	for (int side = 0; side < SIDES; side++)
		recordings[side].mixed = true;
	if (!result)
		result = comparison_make(&comparison, recordings, error);
	if (!result) {
		if (command->format == FORMAT_JSON)
			comparison_write_json(stdout, &comparison, command->fail_share);
		else
			comparison_write_text(stdout, &comparison, command->fail_share,
					      command->top);
		result = stdout_check(error) ?: status_of(&comparison, command->fail_share, error);
	}
	comparison_free(&comparison);
	for (int side = 0; side < SIDES; side++)
		recording_close(&recordings[side]);
	return result;
}

int command_diff(int argc, char **argv, struct error *error)
{
	struct diff_command command = { .fail_share = NAN, .top = TEXT_DEFAULT_TOP };
	int result = options_parse(argc, argv, &syntax, &command, error);

	return result ? MIN(result, 0) : diff(&command, argv + optind, error);
}
