// SPDX-License-Identifier: MIT
/* Writes a recording: each line with one write, so that a reader or a crash finds whole lines. */
#include "pgstall/model/recording/writer.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "pgstall/model/recording/codec.h"
#include "pgstall/model/recording/file.h"

/* Estimates and perf counts are the only fractions, and neither is good to more digits. */
#define LINE_STYLE (JSON_COMPACT | JSON_REAL_PRECISION(12))

struct writer {
	struct writer_options options;
	char path[PATH_MAX + 16];
	int fd;
	uint64_t bytes, index; /* in this file */
	struct interval rollups[ROLLUP_LEVELS];
	unsigned int number; /* of this file */
	unsigned int *kept;  /* a ring of the last files' numbers */
	size_t files;
};

/* Takes over `value`. Returns 1, having written nothing, if no reader would accept the line. */
static int line_write(struct writer *writer, json_t *value, struct error *error)
{
	char *line = json_dumps(value, LINE_STYLE);
	size_t length, done = 0;
	int cause = 0;

	json_decref(value);
	if (!line)
		out_of_memory();
	length = strlen(line);
	line[length++] = '\n';
	while (length < RECORDING_LINE_LIMIT && done < length && !cause) {
		ssize_t written = write(writer->fd, line + done, length - done);

		if (written >= 0)
			done += written;
		else if (errno != EINTR)
			cause = errno;
	}
	free(line);
	if (cause)
		return error_set(
			error,
			"cannot write to %s: %s; %s readable. Free some space, or bound it with --rotate and --keep",
			writer->path, strerror(cause),
			ftruncate(writer->fd, (off_t)writer->bytes) ? "all but its last line is"
								    : "what it has is");
	writer->bytes += done;
	return !done;
}

static void path_of(const struct writer *writer, unsigned int number, char *path, size_t size)
{
	if (number)
		snprintf(path, size, "%s.%u", writer->options.path, number);
	else
		snprintf(path, size, "%s", writer->options.path);
}

static void file_end(struct writer *writer)
{
	if (writer->fd >= 0)
		close(writer->fd);
	writer->fd = -1;
	writer->bytes = writer->index = 0;
	for (size_t i = 0; i < ROLLUP_LEVELS; i++)
		interval_clear(&writer->rollups[i]);
}

static int file_begin(struct writer *writer, struct error *error)
{
	size_t keep = writer->options.keep;
	char oldest[sizeof(writer->path)];
	struct stat status;

	file_end(writer);
	do {
		writer->number += writer->files > 0;
		path_of(writer, writer->number, writer->path, sizeof(writer->path));
	} while (writer->files && !lstat(writer->path, &status));
	writer->fd = file_create(writer->path, writer->options.replace && !writer->files, error);
	if (writer->fd < 0)
		return -1;
	if (keep && writer->files >= keep) {
		path_of(writer, writer->kept[writer->files % keep], oldest, sizeof(oldest));
		unlink(oldest);
	}
	if (keep)
		writer->kept[writer->files % keep] = writer->number;
	writer->files++;
	return line_write(writer,
			  json_pack("{ss si ss}", "format", RECORDING_FORMAT, "schema",
				    RECORDING_SCHEMA, "pgstall", PGSTALL_VERSION),
			  error);
}

struct writer *writer_open(const struct writer_options *options, struct error *error)
{
	struct writer *writer = xcalloc(1, sizeof(*writer));

	writer->options = *options;
	writer->fd = -1;
	writer->kept = xcalloc(options->keep + 1, sizeof(*writer->kept));
	if (!file_begin(writer, error))
		return writer;
	writer_close(writer);
	return NULL;
}

/* A roll-up that is too long for a line is left out, since the lines that it sums say the same. */
static int rollups_write(struct writer *writer, const struct interval *interval,
			 struct error *error)
{
	interval_add(&writer->rollups[0], interval);
	for (size_t i = 0; i < ROLLUP_LEVELS; i++) {
		struct interval *sum = &writer->rollups[i];

		if (sum->span < rollup_spans[i])
			break;
		snapshot_finish(&sum->snapshot);
		if (line_write(writer, interval_encode(sum, writer->index - sum->span), error) < 0)
			return -1;
		if (i + 1 < ROLLUP_LEVELS)
			interval_add(sum + 1, sum);
		interval_clear(sum);
	}
	return 0;
}

int writer_append(struct writer *writer, const struct interval *interval, struct error *error)
{
	uint64_t rotate_bytes = writer->options.rotate_bytes;
	int result;

	if (rotate_bytes && writer->index && writer->bytes >= rotate_bytes &&
	    file_begin(writer, error))
		return -1;
	result = line_write(writer, interval_encode(interval, writer->index), error);
	if (result > 0) {
		struct interval brief = { 0 };

		/* The same totals, without the stacks and queries that made it so long. */
		interval_add_by(&brief, interval, BY_CLASS);
		brief.snapshot.conditions.by = interval->snapshot.conditions.by;
		result = line_write(writer, interval_encode(&brief, writer->index), error);
		interval_clear(&brief);
	}
	if (result > 0)
		return error_set(error,
				 "an interval is too large for a line of %s; give a shorter -i",
				 writer->path);
	writer->index++;
	return result ? -1 : rollups_write(writer, interval, error);
}

void writer_close(struct writer *writer)
{
	file_end(writer);
	free(writer->kept);
	free(writer);
}
