// SPDX-License-Identifier: MIT
/*
 * Makes a long recording, with roll-ups, from the intervals of a short one: page-replay FROM TO.
 * Standard input lists them by number, and each follows the last after one second.
 */
#include <stdio.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/model/recording/reader.h"
#include "pgstall/model/recording/writer.h"

#define START_NS (1767225600 * NS_PER_S) /* 2026-01-01 */

static struct interval *intervals;
static size_t count;

static void ignore(const char *format, ...)
{
	(void)format;
}

static void keep(const struct interval *interval, void *context)
{
	struct interval *copy = ARRAY_APPEND(intervals, count);

	(void)context;
	interval_add(copy, interval);
	snapshot_rank(&copy->snapshot);
}

static int replay(const char *path, struct error *error)
{
	struct writer *writer = writer_open(&(struct writer_options){ .path = path }, error);
	int result = writer ? 0 : -1;
	char line[32];

	for (uint64_t ns = START_NS; !result && fgets(line, sizeof(line), stdin); ns += NS_PER_S) {
		struct interval *interval = &intervals[strtoul(line, NULL, 10) % count];

		interval->snapshot.start_ns = ns;
		interval->snapshot.length_ns = NS_PER_S;
		result = writer_append(writer, interval, error);
	}
	if (writer)
		writer_close(writer);
	return result;
}

int main(int argc, char **argv)
{
	struct error error = { "usage: page-replay FROM TO <NUMBERS", true };
	struct recording recording = { 0 };
	bool failed = argc != 3 || recording_open(&recording, argv + 1, 1, ignore, &error) ||
		      recording_read(&recording, 1, keep, NULL, &error) || replay(argv[2], &error);

	recording_close(&recording);
	if (failed)
		fprintf(stderr, "%s\n", error.text);
	return failed;
}
