// SPDX-License-Identifier: MIT
/* Fuzzes the reader of recordings, and every output that follows it. An input is the file. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "fuzz.h"
#include "pgstall/report/html/page.h"
#include "pgstall/report/output.h"
#include "pgstall/report/diff/compare.h"

#define LONGEST_TOKEN 9000

static void ignore(const char *format, ...)
{
	(void)format;
}

static void write_reports(struct recording *recording, enum grouping by)
{
	struct output output;
	struct interval sum;
	struct output_options options = { .vitals = &sum.vitals };
	struct error error;

	if (!recording_sum(recording, by, &sum, &error)) {
		for (enum format format = 0; format < FORMAT_COUNT; format++) {
			options.format = (int)format;
			output_report(output_open(&output), &sum.snapshot, &options, true);
			output_check(&output, format == FORMAT_JSON);
		}
		options.verbose = true;
		output_text(output_open(&output), &sum.snapshot, &options);
		output_check(&output, false);
	}
	interval_clear(&sum);
}

/* Counts the "<" of a page, none of which may come from its data. */
static size_t tags_of_page(const json_t *data)
{
	struct output output;
	size_t count = 0;

	page_write(output_open(&output), data);
	fclose(output.stream);
	for (const char *at = output.text; (at = memchr(at, '<', output.text + output.size - at));
	     at++)
		count++;
	free(output.text);
	return count;
}

static void write_page(struct recording *recording, enum grouping by)
{
	static size_t own_tags;
	struct error error;
	json_t *data = page_data(recording, by, &error);

	if (!data)
		return;
	if (!own_tags) {
		json_t *empty = json_object();

		own_tags = tags_of_page(empty);
		json_decref(empty);
	}
	assert(json_object_get(data, "points") && json_object_get(data, "view"));
	assert(tags_of_page(data) == own_tags);
	json_decref(data);
}

/* Of the whole with its later part. */
static void write_diff(const struct recording *recording)
{
	struct recording sides[SIDES] = { *recording, *recording };
	struct comparison comparison = { 0 };
	struct output output;
	struct error error;

	if (!recording_narrow(&sides[AFTER], "100ms", NULL, &error) &&
	    !comparison_make(&comparison, sides, &error)) {
		comparison_write_text(output_open(&output), &comparison, 0.1, TEXT_DEFAULT_TOP);
		output_check(&output, false);
		comparison_write_json(output_open(&output), &comparison, 0.1);
		output_check(&output, true);
	}
	comparison_free(&comparison);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *path = input_file(data, size);
	enum grouping by = size % GROUPING_COUNT;
	struct recording recording;
	struct error error;

	if (!recording_open(&recording, &path, 1, ignore, &error)) {
		write_reports(&recording, by);
		write_page(&recording, by);
		write_diff(&recording);
	}
	recording_close(&recording);
	return 0;
}

static size_t number_make(char *token, unsigned int *seed)
{
	static const char *const edges[] = {
		"0",
		"-1",
		"2147483647",
		"2147483648",
		"4294967295",
		"1e18",
		"-1e18",
		"1e-18",
		"0.5",
		"9223372036854775807",
		"4611686018427387904",
		"null",
	};

	if (rand_r(seed) % 2)
		return sprintf(token, "%s", edges[rand_r(seed) % ARRAY_SIZE(edges)]);
	return sprintf(token, "%llu", (1ULL + rand_r(seed) % 16) << rand_r(seed) % 40 >> 2);
}

/* Long runs of wide characters find the buffers that cut one in two. */
static size_t text_make(char *token, unsigned int *seed)
{
	static const char *const pieces[] = { "a", "é", "€",	 "\\u001b", "\\u0000", "<",
					      " ", ";", "\\\",", "%s",	    "+",       "😀" };
	const char *piece = pieces[rand_r(seed) % ARRAY_SIZE(pieces)];
	size_t length = sprintf(token, "%.*s", rand_r(seed) % 4, "xxx");

	for (int left = rand_r(seed) % (rand_r(seed) % 8 ? 100 : 1400); left; left--)
		length += sprintf(token + length, "%s", piece);
	return length;
}

/* The first place from `at` on that follows `mark`, or `size`. */
static size_t after(const uint8_t *data, size_t size, size_t at, const char *mark)
{
	const uint8_t *found = memmem(data + at, size - at, mark, strlen(mark));

	return found ? found - data + strlen(mark) : size;
}

/* Changing bytes nearly always breaks the JSON, so most changes replace or repeat one value. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned int seed)
{
	size_t start = size ? rand_r(&seed) % size : 0, end, length;
	int choice = rand_r(&seed) % 16;
	static char token[LONGEST_TOKEN];

	if (choice < 8) {
		while (start < size &&
		       !(start && isdigit(data[start]) && strchr(":,[", data[start - 1])))
			start++;
		for (end = start; end < size && !strchr(",]}", data[end]);)
			end++;
		length = number_make(token, &seed);
	} else if (choice < 12) {
		start = after(data, size, start, "\":\"");
		end = after(data, size, start, "\"") - 1;
		length = text_make(token, &seed);
	} else if (choice < 15) {
		/* A member from elsewhere is added to an object, or to a line. */
		size_t from = after(data, size, size ? rand_r(&seed) % size : 0, ",\"");
		size_t to = MIN(after(data, size, from, ","), after(data, size, from, "}"));

		if (to == size || to - from >= LONGEST_TOKEN - 1)
			return LLVMFuzzerMutate(data, size, room);
		start = end =
			after(data, size, start, choice % 2 ? "}" : "}\n") - (choice % 2 ? 1 : 2);
		length = sprintf(token, ",\"%.*s", (int)(to - from - 1), data + from);
	} else {
		return LLVMFuzzerMutate(data, size, room);
	}
	if (start >= size || end < start || size - (end - start) + length > room)
		return LLVMFuzzerMutate(data, size, room);
	memmove(data + start + length, data + end, size - end);
	memcpy(data + start, token, length);
	return size - (end - start) + length;
}
