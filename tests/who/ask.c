// SPDX-License-Identifier: MIT
/*
 * Puts questions to libsymbols and libnames for the tests. `ask PID [DSN]` answers each line of its
 * input with one line. Numbers are decimal.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "pgstall/server/names/names.h"
#include "pgstall/server/symbols/symbols.h"
#include "binary/unwind.h"

struct parts {
	struct cluster cluster;
	struct symbols *symbols;
	struct names *names;
};

static void print_rule(const struct image *image, uint64_t address)
{
	struct frame_range rule;

	if (!frame_at(image, address, &rule))
		return;
	printf("%u %d", rule.cfa_register, rule.cfa_offset);
	for (size_t i = 0; i < FRAME_SAVED_COUNT; i++)
		printf(" %d", rule.saved[i]);
}

/* How many of that many query ids, each new, have a name. */
static size_t flood(struct names *names, uint64_t count)
{
	char text[NAMES_TEXT_SIZE];
	size_t known = 0;

	for (struct name_key key = { .kind = NAME_QUERY }; key.id < count; key.id++)
		known += names_get(names, &key, text, sizeof(text));
	return known;
}

static void answer(const struct parts *parts, const char *verb, const uint64_t *numbers)
{
	struct name_key key = { numbers[1], numbers[0], numbers[2], numbers[3] };
	char text[NAMES_TEXT_SIZE] = "";

	if (!strcmp(verb, "frame"))
		symbols_name(parts->symbols, numbers[0], numbers[1], text);
	else if (!strcmp(verb, "bias"))
		printf("%" PRIu64, parts->cluster.bias);
	else if (!strcmp(verb, "rule"))
		print_rule(parts->cluster.image, numbers[0]);
	else if (!strcmp(verb, "frame_pointers"))
		printf("%d", keeps_frame_pointers(parts->cluster.image));
	else if (!strcmp(verb, "name"))
		names_get(parts->names, &key, text, sizeof(text));
	else if (!strcmp(verb, "flood"))
		printf("%zu", flood(parts->names, numbers[0]));
	else if (!strcmp(verb, "wait"))
		names_wait(parts->names, numbers[0] * NS_PER_MS);
	else if (!strcmp(verb, "problem"))
		names_problem(parts->names, text, sizeof(text));
	else
		abort();
	puts(text);
}

int main(int argc, char **argv)
{
	struct error error = { .text = "usage: ask PID [DSN]" };
	struct server *server = NULL;
	struct parts parts = {};
	struct channel channel;
	char line[256];

	setlinebuf(stdout);
	if (argc < 2 || cluster_find(strtol(argv[1], NULL, 10), NULL, &parts.cluster, &error) ||
	    !(server = server_open(&parts.cluster, &error)) ||
	    (argc > 2 && (channel_open(&channel, argv[2], parts.cluster.pid, &error) ||
			  !(parts.names = names_open(&channel, server, &error))))) {
		fprintf(stderr, "%s\n", error.text);
		return 1;
	}
	parts.symbols = symbols_open(&parts.cluster, server);
	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line;
		const char *verb = strsep(&rest, " \n");
		uint64_t numbers[4] = {};

		for (size_t i = 0; rest && i < ARRAY_SIZE(numbers); i++)
			numbers[i] = strtoull(rest, &rest, 10);
		answer(&parts, verb, numbers);
	}
	names_close(parts.names);
	symbols_close(parts.symbols);
	server_close(server);
	cluster_close(&parts.cluster);
	return 0;
}
