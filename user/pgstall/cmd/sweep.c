// SPDX-License-Identifier: MIT
/* pgstall sweep: one pgbench workload at several client counts, traced. */
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/capabilities.h"
#include "base/duration.h"
#include "base/util.h"
#include "pgstall/cmd/pgbench.h"
#include "pgstall/cmd/session.h"
#include "pgstall/cmd/sweep_run.h"
#include "pgstall/model/recording/file.h"
#include "pgstall/report/output.h"
#include "pgstall/report/sweep/overlay.h"

#define MOST_CLIENTS 100000

enum {
	OPTION_CLIENTS = OPTION_FIRST_FREE,
	OPTION_RUNS,
	OPTION_USER,
	OPTION_FORMAT,
	OPTION_FORCE,
	OPTION_HTML,
	OPTION_SAVE,
	OPTION_LOAD,
	OPTION_AGAINST,
	OPTION_LABEL,
};

enum output {
	OUTPUT_SAVED,
	OUTPUT_PICTURE,
	OUTPUT_PAGE,
	OUTPUT_COUNT,
};

static const struct {
	const char *option;
	void (*write)(FILE *out, const struct overlay *overlay);
} outputs[OUTPUT_COUNT] = {
	[OUTPUT_SAVED] = { "--save", overlay_write_json },
	[OUTPUT_PICTURE] = { "-o", overlay_write_svg },
	[OUTPUT_PAGE] = { "--html", overlay_write_html },
};

struct sweep_command {
	struct target target;
	struct sweep_plan plan;
	const char *clients, *user_name, *label;
	const char *load_path, *against_path, *paths[OUTPUT_COUNT];
	int format;
	bool force;
	bool plans_runs; /* an option was given that means nothing with --load */

	struct curve curve, against;
};

static int take_run_option(int option, const char *value, struct sweep_command *command,
			   struct error *error)
{
	command->plans_runs = true;
	switch (option) {
	case 'd':
		return duration_parse("-d", value, &command->plan.duration_ns, error);
	case OPTION_CLIENTS:
		command->clients = value;
		return 0;
	case OPTION_RUNS:
		return parse_count("--runs", value, SWEEP_RUNS, &command->plan.runs, error);
	case OPTION_USER:
		command->user_name = value;
		return 0;
	default:
		return target_take(&command->target, option, value, error);
	}
}

static int take_option(int option, const char *value, void *context, struct error *error)
{
	struct sweep_command *command = context;

	switch (option) {
	case 'o':
		command->paths[OUTPUT_PICTURE] = value;
		return 0;
	case OPTION_HTML:
		command->paths[OUTPUT_PAGE] = value;
		return 0;
	case OPTION_SAVE:
		command->paths[OUTPUT_SAVED] = value;
		return 0;
	case OPTION_LOAD:
		if (command->load_path)
			return error_usage(
				error, "--load takes one sweep; give the earlier one to --against");
		command->load_path = value;
		return 0;
	case OPTION_AGAINST:
		if (command->against_path)
			return error_usage(error,
					   "--against takes one sweep; compare two at a time");
		command->against_path = value;
		return 0;
	case OPTION_LABEL:
		command->label = value;
		return 0;
	case OPTION_FORMAT:
		command->format =
			parse_choice("--format", value, format_names, FORMAT_JSON + 1, error);
		return command->format < 0 ? -1 : 0;
	case OPTION_FORCE:
		command->force = true;
		return 0;
	default:
		return take_run_option(option, value, command, error);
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
	{ "html", required_argument, NULL, OPTION_HTML },
	{ "save", required_argument, NULL, OPTION_SAVE },
	{ "load", required_argument, NULL, OPTION_LOAD },
	{ "against", required_argument, NULL, OPTION_AGAINST },
	{ "label", required_argument, NULL, OPTION_LABEL },
	{ 0 },
};

static const struct command_syntax syntax = {
	.help = "Usage: pgstall sweep [OPTIONS] -- pgbench [ITS OPTIONS]\n"
		"       pgstall sweep [OPTIONS] --load FILE\n\n"
		"Runs a workload at several client counts, and says where and why scaling stops.\n\n" TARGET_HELP
		"      --clients LIST      client counts (default: 1,2,4,8,16,32,64)\n"
		"      --runs N            runs at each (default: 3)\n"
		"  -d, --duration TIME     of each run, rounded up to seconds (default: 10)\n"
		"      --user NAME         who runs pgbench (default: whoever ran sudo)\n"
		"      --format FORMAT     text (default) or json\n"
		"  -o, --output FILE       also draw a chart, as SVG; with -, print only that\n"
		"      --html PAGE         also write a page, with the chart and each count's verdict\n"
		"      --save FILE         also save the JSON, for --load and --against\n"
		"      --force             overwrite those files\n"
		"      --load FILE         report on a saved sweep, and run nothing\n"
		"      --against FILE      lay this sweep over a saved one\n"
		"      --label NAME        what the outputs call this sweep\n\n"
		"Examples:\n"
		"  pgstall sweep --user postgres -o sweep.svg -- pgbench -n -M prepared -S\n"
		"  pgstall sweep --load patched.json --against master.json -o patch.svg\n",
	.short_options = TARGET_SHORT_OPTIONS "d:o:",
	.options = options,
	.take = take_option,
	.operands = ANY_NUMBER,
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

	command->plan.user = name ? getpwnam(name) : NULL;
	if (name && !command->plan.user)
		return error_usage(error, "there is no user \"%s\"; name another with --user",
				   name);
	if (command->plan.user && command->plan.user->pw_uid == geteuid())
		command->plan.user = NULL;
	if (!command->plan.user)
		return 0;
	lacking = capabilities_require(CAPABILITY(SETUID) | CAPABILITY(SETGID) | CAPABILITY(KILL));
	if (lacking)
		return error_set(error, "running pgbench as %s takes %s; use sudo, or omit --user",
				 name, capabilities_name(lacking).text);
	return 0;
}

/* Each is tried before the runs, so that a mistake does not cost their minutes. */
static int output_check(const struct sweep_command *command, enum output output,
			struct error *error)
{
	const char *path = command->paths[output];
	FILE *file;

	for (enum output other = 0; other < output; other++)
		if (command->paths[other] && !strcmp(command->paths[other], path))
			return error_usage(error, "%s and %s both name %s; give each its own file",
					   outputs[other].option, outputs[output].option, path);
	if (file_is_standard(path))
		return 0;
	if (command->force && file_check(path, true, error))
		return -1;
	file = fopen(path, "wxe");
	if (file) {
		fclose(file);
		unlink(path);
		return 0;
	}
	if (errno == EEXIST)
		return command->force
			       ? 0
			       : error_set(error,
					   "cannot write %s: %s; add --force to overwrite it", path,
					   strerror(errno));
	return error_set(error, "cannot write %s: %s; choose another with %s", path,
			 strerror(errno), outputs[output].option);
}

/* Does all that can fail for a file's sake. */
static int files_prepare(struct sweep_command *command, struct error *error)
{
	for (enum output output = 0; output < OUTPUT_COUNT; output++)
		if (command->paths[output] && output_check(command, output, error))
			return -1;
	return command->against_path ? curve_load(&command->against, command->against_path, error)
				     : 0;
}

struct content {
	enum output output;
	const struct overlay *overlay;
};

static void content_write(FILE *out, const void *argument)
{
	const struct content *content = argument;

	outputs[content->output].write(out, content->overlay);
}

/* One file that cannot be written does not cost the others. */
static int outputs_write(struct sweep_command *command, struct error *error)
{
	struct overlay overlay;
	bool prints = true;
	int result = 0;

	if (command->label)
		curve_set_label(&command->curve, command->label);
	overlay_init(&overlay, &command->curve, command->against_path ? &command->against : NULL);
	for (enum output output = 0; output < OUTPUT_COUNT; output++) {
		const char *path = command->paths[output];

		if (!path)
			continue;
		prints &= !file_is_standard(path);
		result |= file_save(path, command->force, DEFFILEMODE, content_write,
				    &(struct content){ output, &overlay }, error);
	}
	if (prints)
		(command->format == FORMAT_JSON ? overlay_write_json
						: overlay_write_text)(stdout, &overlay);
	return result;
}

static int sweep_measure(struct sweep_command *command, char **pgbench, struct error *error)
{
	struct sweep sweep = { .workload = pgbench };
	struct cluster cluster;
	int result;

	if (!*pgbench)
		return error_usage(error, "an argument is missing; see pgstall sweep --help");
	if (points_parse(command->clients, &sweep, error) || pgbench_check(pgbench, error) ||
	    user_find(command, error) || files_prepare(command, error) ||
	    target_find(&command->target, &cluster, error))
		return -1;
	result = sweep_run(&sweep, &command->plan, &cluster, error);
	cluster_close(&cluster);
	/* The runs that finished are reported even if a later one failed. */
	if (sweep.points[0].run_count &&
	    (curve_read(&command->curve, json_of_sweep(&sweep), "the result", error) ||
	     outputs_write(command, error)))
		result = -1;
	sweep_free(&sweep);
	return result;
}

static int sweep_load(struct sweep_command *command, char **operands, struct error *error)
{
	if (*operands || command->plans_runs)
		return error_usage(
			error,
			"--load runs nothing; remove pgbench and the options for its runs, or use --against");
	return capabilities_settle_as_reader(error) || files_prepare(command, error) ||
			       curve_load(&command->curve, command->load_path, error)
		       ? -1
		       : outputs_write(command, error);
}

int command_sweep(int argc, char **argv, struct error *error)
{
	struct sweep_command command = { .clients = "1,2,4,8,16,32,64",
					 .plan = { .runs = 3, .duration_ns = 10 * NS_PER_S } };
	int result = options_parse(argc, argv, &syntax, &command, error);

	if (result)
		return MIN(result, 0);
	for (enum output output = 0; output < OUTPUT_COUNT; output++)
		if (command.paths[output] && !file_is_standard(command.paths[output]))
			claims_add_file(command.paths[output], command.force);
	result = (command.load_path ? sweep_load : sweep_measure)(&command, argv + optind, error);
	curve_free(&command.curve);
	curve_free(&command.against);
	return result;
}
