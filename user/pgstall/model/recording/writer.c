// SPDX-License-Identifier: MIT
/* Writes a recording: each line with one write, so that a reader or a crash finds whole lines. */
#include "pgstall/model/recording/writer.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "pgstall/model/json_build.h"
#include "pgstall/model/recording/codec.h"
#include "pgstall/model/recording/compression.h"
#include "pgstall/model/recording/file.h"
#include "pgstall/model/who_bounds.h"

struct writer {
	struct writer_options options;
	char path[PATH_MAX + 16];
	struct new_file file; /* its `fd` is -1 between files */
	const struct compression *compression;
	void *packer;	       /* NULL if nothing is compressed, or a write has failed */
	bool torn;	       /* a failed write may have left part of a line */
	uint64_t bytes, index; /* in this file */
	struct interval rollups[ROLLUP_LEVELS];
	unsigned int number; /* of this file */
	unsigned int *kept;  /* a ring of the last files' numbers */
	size_t files;
};

static void packer_end(struct writer *writer)
{
	if (writer->packer)
		writer->compression->packer_close(writer->packer);
	writer->packer = NULL;
}

/* Each line is flushed by itself, but still refers back to those before it. */
static char *text_pack(struct writer *writer, const char *text, size_t *length, bool last)
{
	/* Neither format makes anything nearly this much longer, so one step is enough. */
	size_t room = *length + *length / 8 + 1024;
	char *packed = xcalloc(1, room);
	struct transfer transfer = { text, *length, packed, room };

	if (writer->compression->pack(writer->packer, &transfer, last) != STEP_DONE)
		out_of_memory();
	*length = room - transfer.to_left;
	return packed;
}

/* On failure it sets errno, and takes back any part that was written, if the file allows that. */
static int text_write(struct writer *writer, const char *text, size_t length, bool last)
{
	char *packed = writer->packer ? text_pack(writer, text, &length, last) : NULL;
	int cause = write_all(writer->file.fd, packed ?: text, length) ? errno : 0;

	free(packed);
	if (!cause) {
		writer->bytes += length;
		return 0;
	}
	packer_end(writer);
	writer->torn =
		file_is_standard(writer->path) || ftruncate(writer->file.fd, (off_t)writer->bytes);
	errno = cause;
	return -1;
}

/*
 * Takes over `value`. Returns 1, having written nothing, if no reader would accept the line, and -1
 * with errno set on failure.
 */
static int line_write(struct writer *writer, json_t *value)
{
	char *line = json_dumps(value, RECORDING_STYLE);
	size_t length;
	int result;

	json_decref(value);
	if (!line)
		out_of_memory();
	length = strlen(line);
	line[length++] = '\n';
	result = line_fits(line, length) ? text_write(writer, line, length, false) : 1;
	free(line);
	return result;
}

static int write_failed(const struct writer *writer, struct error *error)
{
	if (file_is_standard(writer->path))
		return error_set(error,
				 "cannot write the recording: %s; send standard output elsewhere",
				 strerror(errno));
	return error_set(
		error,
		"cannot write to %s: %s; %s readable. Free some space, or bound it with --rotate and --keep",
		writer->path, strerror(errno),
		writer->torn ? "all but its last line is" : "what it has is");
}

/* The number goes before a compression's suffix, which its tools insist on. */
static void path_of(const struct writer *writer, unsigned int number, char *path, size_t size)
{
	const char *first = writer->options.path;
	const char *suffix = writer->compression ? writer->compression->suffix : "";

	if (number)
		snprintf(path, size, "%.*s.%u%s", (int)(strlen(first) - strlen(suffix)), first,
			 number, suffix);
	else
		snprintf(path, size, "%s", first);
}

static void rollups_clear(struct writer *writer)
{
	for (size_t i = 0; i < ROLLUP_LEVELS; i++)
		interval_clear(&writer->rollups[i]);
}

/* If the end of a compressed file cannot be written, its lines are still all there. */
static void file_end(struct writer *writer)
{
	if (writer->packer)
		text_write(writer, "", 0, true);
	packer_end(writer);
	if (writer->file.fd >= 0 && !file_is_standard(writer->path))
		close(writer->file.fd);
	writer->file.fd = -1;
	writer->bytes = writer->index = 0;
	rollups_clear(writer);
}

static int header_write(struct writer *writer)
{
	json_t *header = json_pack("{ss si ss}", "format", RECORDING_FORMAT, "schema",
				   RECORDING_SCHEMA, "pgstall", PGSTALL_VERSION);

	object_put(header, "server",
		   fields_store(json_object(), origin_fields, &writer->options.origin));
	return line_write(writer, header);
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
	if (file_is_standard(writer->path)) {
		writer->file.fd = STDOUT_FILENO;
		return header_write(writer) ? write_failed(writer, error) : 0;
	}
	if (file_create(&writer->file, writer->path, writer->options.replace && !writer->files,
			FILE_PRIVATE, error))
		return -1;
	if (keep && writer->files >= keep) {
		path_of(writer, writer->kept[writer->files % keep], oldest, sizeof(oldest));
		unlink(oldest);
	}
	if (keep)
		writer->kept[writer->files % keep] = writer->number;
	writer->files++;
	if (writer->compression)
		writer->packer = writer->compression->packer_open();
	return header_write(writer) ? file_fail(&writer->file, error)
				    : file_keep(&writer->file, error);
}

struct writer *writer_open(const struct writer_options *options, struct error *error)
{
	struct writer *writer = xcalloc(1, sizeof(*writer));

	writer->options = *options;
	writer->file.fd = -1;
	writer->compression = compression_of_path(options->path);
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
		snapshot_shorten(&sum->snapshot);
		if (line_write(writer, interval_encode(sum, writer->index - sum->span)) < 0)
			return write_failed(writer, error);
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
	result = line_write(writer, interval_encode(interval, writer->index));
	if (result > 0) {
		struct interval brief = { 0 };

		/* The same totals, without the stacks and queries that made it so long. */
		interval_add_by(&brief, interval, BY_CLASS);
		brief.snapshot.conditions.by = interval->snapshot.conditions.by;
		result = line_write(writer, interval_encode(&brief, writer->index));
		interval_clear(&brief);
	}
	if (result > 0)
		return error_set(error,
				 "an interval is too large for a line of %s; give a shorter -i",
				 writer->path);
	if (result)
		return write_failed(writer, error);
	writer->index++;
	/* No roll-up spans a gap, so that every line covers the time from its start on. */
	if (interval->snapshot.gaps.count)
		rollups_clear(writer);
	return rollups_write(writer, interval, error);
}

void writer_close(struct writer *writer)
{
	file_end(writer);
	free(writer->kept);
	free(writer);
}
