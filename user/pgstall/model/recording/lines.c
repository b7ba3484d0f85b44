// SPDX-License-Identifier: MIT
/* Splits a recording into lines, and tells it from every other kind of file. */
#include "pgstall/model/recording/lines.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/model/json_build.h"
#include "pgstall/model/recording/codec.h"

#define READ_BYTES (256 << 10)
#define LINE_PASSED_OVER 2
#define MESSAGE_PREFIX "pgstall: "
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

int lines_open(struct lines *lines, struct stored *stored, struct error *error)
{
	int result;

	*lines = (struct lines){ .buffer = xcalloc(1, 1), .room = 1 };
	result = input_open(&lines->input, stored, error);
	lines->path = stored->path;
	return result;
}

void lines_close(struct lines *lines)
{
	input_close(&lines->input);
	free(lines->buffer);
}

/* `text` is the start of the first line. */
static int refuse_file(const struct lines *lines, const char *text, struct error *error)
{
	const char *remedy = "make one with pgstall record";

	if (!strncmp(text, "\3757zXZ", 5) || !strncmp(text, "BZh", 3) ||
	    !strncmp(text, "PK\3\4", 4) || !strncmp(text, "\4\"M\30", 4))
		remedy = "it is compressed, but not with gzip or zstd, so unpack it first";
	else if (!strncmp(text, "\xff\xfe", 2) || !strncmp(text, "\xfe\xff", 2))
		remedy = "it is in UTF-16, so convert it to UTF-8 first";
	else if (!strncmp(text, "{\"schema\":", 10))
		remedy = "it looks like the output of pgstall trace; make one with pgstall record";
	else if (!strncmp(text, "{\"index\":", 9))
		remedy = "its first line, which names the format, is missing";
	else if (strstr(text, RECORDING_FORMAT))
		remedy = "it must have one JSON object on each line, and a line feed after each";
	else if (memmem(lines->buffer, lines->filled, RECORDING_FORMAT, strlen(RECORDING_FORMAT)))
		remedy = "it must begin with its header, and have one JSON object on each line";
	return error_set(error, "%s is not a pgstall recording; %s", lines->path, remedy);
}

static int refuse_length(const struct lines *lines, size_t number, const char *text,
			 struct error *error)
{
	if (!lines->has_header)
		return refuse_file(lines, text, error);
	return error_set(error,
			 "%s: line %zu is over the limit of %d MiB or %d values; delete that line",
			 lines->path, number, RECORDING_LINE_BYTES >> 20, RECORDING_LINE_VALUES);
}

/* Reads on, behind what is still unused. Returns how many bytes came, or -1. */
static ssize_t buffer_fill(struct lines *lines, struct error *error)
{
	size_t waiting = lines->filled - lines->used;
	ssize_t got;

	if (lines->used)
		memmove(lines->buffer, lines->buffer + lines->used, waiting);
	lines->offset += (off_t)lines->used;
	lines->used = 0;
	if (lines->room <= waiting + READ_BYTES) {
		lines->room = 2 * waiting + READ_BYTES + 1;
		lines->buffer = realloc(lines->buffer, lines->room);
		if (!lines->buffer)
			out_of_memory();
	}
	got = input_read(&lines->input, lines->buffer + waiting, READ_BYTES, error);
	lines->filled = waiting + MAX(got, 0);
	lines->buffer[lines->filled] = '\0';
	return got;
}

/* Finds the next line in the buffer, reading as needed. `whole`: it ends with a line feed. */
static int line_split(struct lines *lines, char **text, size_t *length, bool *whole,
		      struct error *error)
{
	size_t searched = 0;
	ssize_t got = 1;

	while (got >= 0) {
		size_t waiting = lines->filled - lines->used;
		char *end;

		*text = lines->buffer + lines->used;
		end = memchr(*text + searched, '\n', waiting - searched);
		*whole = end;
		*length = end ? (size_t)(end - *text) : waiting;
		if (*length > RECORDING_ROLLUP_BYTES)
			return refuse_length(lines, lines->number + 1, *text, error);
		if (end || !got) {
			(*text)[*length] = '\0';
			lines->used += *length + *whole;
			return end || waiting;
		}
		searched = waiting;
		got = buffer_fill(lines, error);
	}
	return -1;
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
	const char *field;

	if (schema > RECORDING_SCHEMA)
		return error_set(
			error,
			"%s has schema %lld, and this pgstall reads up to %d; use a newer pgstall",
			lines->path, schema, RECORDING_SCHEMA);
	if (schema < 1)
		return error_set(
			error,
			"%s: line %zu has no schema that is a plain whole number; use the file as it was recorded",
			lines->path, lines->number);
	lines->origin = (struct origin){ 0 };
	field = fields_load(json_object_get(object, "server"), origin_fields, &lines->origin);
	if (field)
		return error_set(error,
				 "%s: line %zu has a %s that is not valid; delete that field",
				 lines->path, lines->number, field);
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

/* As lines_next(), but a line that no reader needs gives LINE_PASSED_OVER. */
static int line_next(struct lines *lines, struct line *line, struct error *error)
{
	size_t length, blank;
	char *text;
	bool whole, scanned;
	int found = line_split(lines, &text, &length, &whole, error);

	if (found <= 0)
		return found;
	lines->number++;
	blank = strncmp(text, BYTE_ORDER_MARK, 3) ? 0 : 3;
	blank += strspn(text + blank, " \t\r");
	/* A recording on standard output can have been saved with the recorder's messages in it. */
	if (blank == length || !strncmp(text + blank, MESSAGE_PREFIX, strlen(MESSAGE_PREFIX)))
		return LINE_PASSED_OVER;
	text += blank;
	*line = (struct line){ .number = lines->number,
			       .offset = lines->offset + (text - lines->buffer),
			       .length = length - blank };
	scanned = lines->has_header && whole && extent_scan(text, line);
	/* The lines that a roll-up sums say the same. */
	if (!line_fits(text, line->length))
		return scanned && line->span > 1 ? LINE_PASSED_OVER
						 : refuse_length(lines, lines->number, text, error);
	return scanned ? 1 : line_parse(lines, text, whole, line, error);
}

int lines_next(struct lines *lines, struct line *line, struct error *error)
{
	int result;

	do
		result = line_next(lines, line, error);
	while (result == LINE_PASSED_OVER);
	return result;
}

void lines_keep(const struct lines *lines, struct line *line)
{
	if (lines->input.packed)
		line->copy = memcpy(xcalloc(1, line->length),
				    lines->buffer + (line->offset - lines->offset), line->length);
}

static int text_decode(const struct lines *lines, const struct line *line, const char *text,
		       struct interval *interval, struct error *error)
{
	json_error_t problem;
	json_t *object = json_loadb(text, line->length, JSON_ALLOW_NUL, &problem);
	const char *field = interval_decode(object, interval);
	int result = 0;

	if (!object)
		result = refuse_line(lines, line->number, "it is not JSON", problem.text, error);
	else if (field)
		result = refuse_line(lines, line->number, "a field is not valid", field, error);
	else if (interval->span != line->span)
		result = refuse_line(lines, line->number, "a field is given twice", "span", error);
	json_decref(object);
	return result;
}

/*
 * Parses the value of a member of any depth, wherever it is in a line. No string can hold
 * `"name":`, since its quotes would be escaped.
 */
static bool member_skim(const char *text, size_t length, const char *name, json_t *object)
{
	char key[32];
	size_t key_length = snprintf(key, sizeof(key), "\"%s\":", name);
	const char *value = memmem(text, length, key, key_length);

	if (!value)
		return true;
	value += key_length;
	return !json_object_set_new(
		object, name,
		json_loadb(value, text + length - value,
			   JSON_ALLOW_NUL | JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL));
}

static int text_skim(const struct lines *lines, const struct line *line, const char *text,
		     struct interval *interval, struct error *error)
{
	static const char *const members[] = { "vitals", "gaps", "crash_restarts", "actors",
					       "sessions" };
	json_t *object = json_checked(json_pack("{s{}}", "activity"));
	bool valid =
		member_skim(text, line->length, "tallies", json_object_get(object, "activity"));

	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		valid &= member_skim(text, line->length, members[i], object);
	valid &= !interval_decode(object, interval);
	json_decref(object);
	if (!valid) {
		/* Only the whole parser can say what is wrong. */
		interval_clear(interval);
		return text_decode(lines, line, text, interval, error);
	}
	interval->span = line->span;
	interval->snapshot.start_ns = line->start_ns;
	interval->snapshot.length_ns = line->length_ns;
	return 0;
}

static int line_load(const struct lines *lines, const struct line *line,
		     typeof(text_decode) *decode, struct interval *interval, struct error *error)
{
	char *text;
	int result;

	*interval = (struct interval){ 0 };
	if (line->copy)
		return decode(lines, line, line->copy, interval, error);
	text = xcalloc(1, line->length);
	result = stored_read(lines->input.stored, text, line->length, line->offset, error) < 0
			 ? -1
			 : decode(lines, line, text, interval, error);
	free(text);
	return result;
}

int lines_decode(const struct lines *lines, const struct line *line, struct interval *interval,
		 struct error *error)
{
	return line_load(lines, line, text_decode, interval, error);
}

int lines_skim(const struct lines *lines, const struct line *line, struct interval *interval,
	       struct error *error)
{
	return line_load(lines, line, text_skim, interval, error);
}
