// SPDX-License-Identifier: MIT
/* Splits a recording into lines, and tells it from every other kind of file. */
#include "pgstall/model/recording/lines.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/model/recording/codec.h"

#define READ_BYTES (256 << 10)
#define BUFFER_BYTES (RECORDING_LINE_LIMIT + READ_BYTES + 1) /* only what is used is resident */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

int lines_open(struct lines *lines, const char *path, off_t size, struct error *error)
{
	struct stat status;

	/* Opening a FIFO would wait for its writer. */
	*lines =
		(struct lines){ .path = path, .fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) };
	if (lines->fd < 0 || fstat(lines->fd, &status))
		return error_set(
			error, "cannot open %s: %s%s", path, strerror(errno),
			errno == EACCES
				? "; a recording belongs to whoever made it, so chown it to yourself"
				: "");
	if (!S_ISREG(status.st_mode))
		return error_set(error,
				 "%s is not a regular file; give a file that pgstall record wrote",
				 path);
	lines->size = size ?: status.st_size;
	lines->buffer = xcalloc(1, MIN(lines->size + 1, BUFFER_BYTES));
	return 0;
}

void lines_close(struct lines *lines)
{
	if (lines->fd >= 0)
		close(lines->fd);
	free(lines->buffer);
}

static int read_failed(const struct lines *lines, ssize_t got, struct error *error)
{
	return error_set(error, "cannot read %s: %s", lines->path,
			 got < 0 ? strerror(errno) : "it has shrunk");
}

/* `text` is the start of the first line. */
static int refuse_file(const struct lines *lines, const char *text, struct error *error)
{
	const char *remedy = "make one with pgstall record";

	if (!strncmp(text, "\x1f\x8b", 2) || !strncmp(text, "\x28\xb5\x2f\xfd", 4) ||
	    !strncmp(text,
		     "\xfd"
		     "7zXZ",
		     5))
		remedy = "it is compressed, so unpack it first";
	else if (!strncmp(text, "\xff\xfe", 2) || !strncmp(text, "\xfe\xff", 2))
		remedy = "it is in UTF-16, so convert it to UTF-8 first";
	else if (!strncmp(text, "{\"schema\":", 10))
		remedy = "it looks like the output of pgstall trace; make one with pgstall record";
	else if (!strncmp(text, "{\"index\":", 9))
		remedy = "its first line, which names the format, is missing";
	else if (strstr(text, RECORDING_FORMAT))
		remedy = "it must have one JSON object on each line, and a line feed after each";
	return error_set(error, "%s is not a pgstall recording; %s", lines->path, remedy);
}

/* Finds the next line in the buffer, reading as needed. `whole`: it ends with a line feed. */
static int line_split(struct lines *lines, char **text, size_t *length, bool *whole,
		      struct error *error)
{
	size_t searched = 0;

	for (;;) {
		size_t waiting = lines->filled - lines->used;
		off_t position = lines->offset + (off_t)lines->filled;
		char *end;
		ssize_t got;

		*text = lines->buffer + lines->used;
		end = memchr(*text + searched, '\n', waiting - searched);
		*whole = end;
		*length = end ? (size_t)(end - *text) : waiting;
		if (*length > RECORDING_LINE_LIMIT)
			return lines->has_header
				       ? error_set(
						 error,
						 "%s: line %zu is over the limit of %d MiB; delete that line",
						 lines->path, lines->number + 1,
						 RECORDING_LINE_LIMIT >> 20)
				       : refuse_file(lines, *text, error);
		if (end || position >= lines->size) {
			(*text)[*length] = '\0';
			lines->used += *length + *whole;
			return end || waiting;
		}
		memmove(lines->buffer, *text, waiting);
		lines->offset += (off_t)lines->used;
		lines->used = 0;
		searched = waiting;
		got = pread(lines->fd, lines->buffer + waiting,
			    MIN(READ_BYTES, lines->size - position), position);
		if (got <= 0)
			return read_failed(lines, got, error);
		lines->filled = waiting + got;
	}
}

static bool number_scan(const char **text, const char *key, uint64_t *value)
{
	size_t length = strlen(key);
	char *end;

	if (strncmp(*text, key, length) != 0 || !isdigit((unsigned char)(*text)[length]))
		return false;
	*value = strtoull(*text + length, &end, 10);
	*text = end;
	return *value <= INT64_MAX && (*end == ',' || *end == '}');
}

/* The recorder starts each line in this way, so that most lines need no parser. */
static bool extent_scan(const char *text, struct line *line)
{
	return number_scan(&text, "{\"index\":", &line->index) &&
	       number_scan(&text, ",\"span\":", &line->span) && line->span &&
	       number_scan(&text, ",\"start_ns\":", &line->start_ns) &&
	       number_scan(&text, ",\"length_ns\":", &line->length_ns);
}

static int refuse_line(const struct lines *lines, size_t number, const char *what,
		       const char *detail, struct error *error)
{
	return error_set(error, "%s: line %zu is damaged: %s (%s); delete that line", lines->path,
			 number, what, detail);
}

static int header_check(struct lines *lines, const json_t *object, struct error *error)
{
	json_int_t schema = json_integer_value(json_object_get(object, "schema"));

	if (schema > RECORDING_SCHEMA)
		return error_set(
			error,
			"%s has schema %lld, and this pgstall reads up to %d; use a newer pgstall",
			lines->path, schema, RECORDING_SCHEMA);
	if (schema < 1)
		return error_set(
			error,
			"%s: line %zu names no valid schema; restore it from another recording",
			lines->path, lines->number);
	lines->has_header = true;
	return 1;
}

static int extent_load(const struct lines *lines, const json_t *object, struct line *line,
		       struct error *error)
{
	const char *const keys[] = { "index", "span", "start_ns", "length_ns" };
	uint64_t *values[] = { &line->index, &line->span, &line->start_ns, &line->length_ns };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const json_t *value = json_object_get(object, keys[i]);

		*values[i] = json_integer_value(value);
		if (!json_is_integer(value) ||
		    json_integer_value(value) < (values[i] == &line->span))
			return refuse_line(lines, line->number, "a field is missing or not valid",
					   keys[i], error);
	}
	return 1;
}

/* Uses the JSON parser, for headers, last lines and lines that other programs have rewritten. */
static int line_parse(struct lines *lines, const char *text, bool whole, struct line *line,
		      struct error *error)
{
	json_error_t problem;
	json_t *object = json_loadb(text, line->length, JSON_ALLOW_NUL, &problem);
	const char *format = json_string_value(json_object_get(object, "format"));
	int result = 0;

	line->span = 0;
	if (format && !strcmp(format, RECORDING_FORMAT))
		result = header_check(lines, object, error);
	else if (!lines->has_header)
		result = refuse_file(lines, text, error);
	else if (object)
		result = extent_load(lines, object, line, error);
	else if (whole)
		result = refuse_line(lines, line->number, "it is not JSON", problem.text, error);
	else
		lines->cut = line->number;
	json_decref(object);
	return result;
}

int lines_next(struct lines *lines, struct line *line, struct error *error)
{
	size_t length, blank;
	char *text;
	bool whole;

	do {
		int found = line_split(lines, &text, &length, &whole, error);

		if (found <= 0)
			return found;
		lines->number++;
		blank = strncmp(text, BYTE_ORDER_MARK, 3) ? 0 : 3;
		blank += strspn(text + blank, " \t\r");
	} while (blank == length);
	text += blank;
	*line = (struct line){ .number = lines->number,
			       .offset = lines->offset + (text - lines->buffer),
			       .length = length - blank };
	if (lines->has_header && whole && extent_scan(text, line))
		return 1;
	return line_parse(lines, text, whole, line, error);
}

int lines_decode(const struct lines *lines, const struct line *line, struct interval *interval,
		 struct error *error)
{
	char *text = xcalloc(1, line->length);
	ssize_t got = pread(lines->fd, text, line->length, line->offset);
	json_error_t problem;
	json_t *object = json_loadb(text, line->length, JSON_ALLOW_NUL, &problem);
	const char *field = interval_decode(object, interval);
	int result = 0;

	if (got != (ssize_t)line->length)
		result = read_failed(lines, got, error);
	else if (!object)
		result = refuse_line(lines, line->number, "it is not JSON", problem.text, error);
	else if (field)
		result = refuse_line(lines, line->number, "a field is not valid", field, error);
	else if (interval->span != line->span)
		result = refuse_line(lines, line->number, "a field is given twice", "span", error);
	json_decref(object);
	free(text);
	return result;
}
