// SPDX-License-Identifier: MIT
/* pgstall record: a trace, written to a file one interval at a time. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"
#include "pgstall/cmd/session.h"
#include "pgstall/model/recording/file.h"
#include "pgstall/model/recording/minor_holders.h"
#include "pgstall/model/recording/writer.h"
#include "pgstall/model/who_bounds.h"
#include "pgstall/server/monitor.h"

#define MOST_FILES 100000
#define LEAST_ROTATE_BYTES 1024
#define INTERVALS_TO_COUNT 3

enum {
	OPTION_FORCE = OPTION_FIRST_FREE,
	OPTION_ROTATE,
	OPTION_KEEP,
};

struct record_command {
	struct session_options session;
	struct writer_options file;
	struct writer *writer;
	struct vitals host; /* its CPU times since boot */
	uint64_t intervals;
	bool counts_are_judged;
};

static int parse_size(const char *text, uint64_t *bytes, struct error *error)
{
	static const char units[] = "kmgt";
	char *rest;
	double size = strtod(text, &rest);

	rest += strspn(rest, " ");
	for (int i = 0; units[i]; i++) {
		if ((*rest | ' ') != units[i])
			continue;
		size *= (double)(1ULL << 10 * (i + 1));
		rest += 1 + (rest[1] == 'i');
		break;
	}
	if ((*rest && strcasecmp(rest, "b") != 0) || !(size >= LEAST_ROTATE_BYTES && size < 1e18))
		return error_usage(
			error,
			"--rotate takes a size of 1kB or more, such as 100MB or 2G, not \"%s\"",
			text);
	*bytes = (uint64_t)size;
	return 0;
}

static int take_option(int option, const char *value, void *context, struct error *error)
{
	struct record_command *command = context;
	long keep;

	switch (option) {
	case 'o':
		command->file.path = value;
		return 0;
	case OPTION_FORCE:
		command->file.replace = true;
		return 0;
	case OPTION_ROTATE:
		return parse_size(value, &command->file.rotate_bytes, error);
	case OPTION_KEEP:
		if (parse_count("--keep", value, MOST_FILES, &keep, error))
			return -1;
		command->file.keep = keep;
		return 0;
	default:
		return session_take(&command->session, option, value, error);
	}
}

static const struct option options[] = {
	SESSION_OPTIONS,
	{ "output", required_argument, NULL, 'o' },
	{ "force", no_argument, NULL, OPTION_FORCE },
	{ "rotate", required_argument, NULL, OPTION_ROTATE },
	{ "keep", required_argument, NULL, OPTION_KEEP },
	{ 0 },
};

static const struct command_syntax syntax = {
	.help = "Usage: pgstall record -o FILE [OPTIONS]\n\n"
		"Writes waits, sessions, commits and checkpoints to FILE each second, for\n"
		"pgstall report and pgstall diff. A report can take any grouping, but only\n"
		"--by caller records stacks. It follows the cluster through restarts.\n\n" SESSION_HELP
		"  -o, --output FILE       the recording to make, compressed if its name ends in\n"
		"                          .zst or .gz; - is standard output\n"
		"      --force             replace FILE if it exists\n"
		"      --rotate SIZE       at 100MB, 2G..., go on in FILE.1, then FILE.2\n"
		"      --keep N            with --rotate, delete all but this run's last N files\n\n"
		"Examples:\n"
		"  pgstall record -d 10m -o night.jsonl\n"
		"  pgstall record --rotate 500MB --keep 10 -o /var/log/pgstall.jsonl.zst\n",
	.short_options = SESSION_SHORT_OPTIONS "o:",
	.options = options,
	.take = take_option,
};

static int attach(const struct cluster *cluster, void *context, struct error *error)
{
	struct record_command *command = context;
	struct conditions conditions;

	(void)error;
	cluster_describe(cluster, &conditions);
	command->file.origin = conditions.origin;
	host_times_read(&command->host);
	return 0;
}

/* Only now is it certain that there will be something to replace an old file with. */
static int start(void *context, struct error *error)
{
	struct record_command *command = context;
	const char *path = command->file.path;

	command->writer = writer_open(&command->file, error);
	if (!command->writer)
		return -1;
	say("recording to %s%s", file_is_standard(path) ? "standard output" : path,
	    command->session.duration_ns ? "" : "; Ctrl-C stops");
	return 0;
}

/* A count takes two polls, so the first intervals can lack one on any server. */
static void warn_if_uncounted(struct record_command *command, const struct interval *interval)
{
	if (command->counts_are_judged)
		return;
	if (!interval->vitals.counted_ns && command->intervals < INTERVALS_TO_COUNT)
		return;
	command->counts_are_judged = true;
	if (!interval->vitals.counted_ns && !interval->snapshot.server_exited)
		say("warning: commits and autovacuum cannot be read from this server's memory, and will be n/a");
}

static int append(struct snapshot *snapshot, bool last, void *context, struct error *error)
{
	struct record_command *command = context;
	struct interval interval = { .span = 1 };

	(void)last;
	snapshot_shorten(snapshot);
	snapshot_keep_holder_pids(snapshot, RECORDED_HOLDERS);
	interval.snapshot = *snapshot;
	/* A sliver of an interval, as the last may be, is no sign of a stall. */
	vitals_take(&command->host, snapshot, command->session.interval_ns / 2, &interval.vitals);
	if (snapshot->hot_windows || snapshot->conditions.hot == HOT_EXACT)
		interval.probed_cpu_ns = snapshot->activity.cpu_ns;
	warn_if_uncounted(command, &interval);
	command->intervals++;
	return writer_append(command->writer, &interval, error);
}

static int output_check(const struct writer_options *file, struct error *error)
{
	if (!file->path)
		return error_usage(error, "there is no file to record to; give -o FILE");
	if (file->keep && !file->rotate_bytes)
		return error_usage(error, "--keep counts rotated files; give --rotate too");
	if (file_is_standard(file->path) && file->rotate_bytes)
		return error_usage(error, "--rotate needs a file's name; give -o FILE, not -");
	if (file_is_standard(file->path) && isatty(STDOUT_FILENO))
		return error_usage(
			error, "-o - would write the recording to the terminal; add a pipe or a >");
	return file_check(file->path, file->replace, error);
}

int command_record(int argc, char **argv, struct error *error)
{
	struct record_command command = { .session = { .interval_ns = NS_PER_S,
						       .tracer.identities = true } };
	const struct session_view view = { .context = &command,
					   .follows = true,
					   .on_attach = attach,
					   .on_start = start,
					   .on_snapshot = append };
	int result = options_parse(argc, argv, &syntax, &command, error);

	if (result)
		return MIN(result, 0);
	if (output_check(&command.file, error))
		return -1;
	if (command.session.tracer.by != BY_CALLER)
		command.session.tracer.by = BY_LOCK;
	/* A limit on the size of files is then an error like a full disk. */
	signal(SIGXFSZ, SIG_IGN);
	result = session_run(&command.session, &view, error);
	if (command.writer)
		writer_close(command.writer);
	if (!result)
		say("recorded %llu intervals; pgstall report reads them",
		    (unsigned long long)command.intervals);
	return result;
}
