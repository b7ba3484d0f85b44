// SPDX-License-Identifier: MIT
/* Knows the variable behind each setting, and how pg_settings would show it. */
#include "pgstall/server/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/server/state.h"

#define WINDOW_BYTES 65536
#define MOST_FREE_STATEMENTS (1 << 20)
#define MOST_TRIES 16

static const char *const io_methods[] = { "sync", "worker", "io_uring", NULL };
static const char *const commit_levels[] = { "off", "local",	    "remote_write",
					     "on",  "remote_apply", NULL };

static const struct {
	const char *symbols[2];	  /* the first that exists counts */
	const char *const *words; /* of an enum */
	bool is_text;
} variables[SETTING_COUNT] = {
	[SETTING_CHECKPOINT_TIMEOUT] = { .symbols = { "CheckPointTimeout" } },
	[SETTING_COMMIT_DELAY] = { .symbols = { "CommitDelay" } },
	[SETTING_IO_METHOD] = { .symbols = { "io_method" }, .words = io_methods },
	[SETTING_IO_WORKERS] = { .symbols = { "io_max_workers", "io_workers" } },
	[SETTING_MAX_PARALLEL_WORKERS_PER_GATHER] = { .symbols = { "max_parallel_workers_per_gather" } },
	[SETTING_MAX_WAL_SIZE] = { .symbols = { "max_wal_size_mb" } },
	[SETTING_SYNCHRONOUS_COMMIT] = { .symbols = { "synchronous_commit" },
					 .words = commit_levels },
	[SETTING_SYNCHRONOUS_STANDBY_NAMES] = { .symbols = { "SyncRepStandbyNames" },
						.is_text = true },
	[SETTING_WAL_BUFFERS] = { .symbols = { "XLOGbuffers" } },
	[SETTING_WORK_MEM] = { .symbols = { "work_mem" } },
};

void settings_reader_open(struct settings_reader *reader, const struct server *server)
{
	*reader = (struct settings_reader){ .server = server };
	for (int i = 0; i < SETTING_COUNT && server_fits(server, CHECK_VERSION); i++)
		for (size_t n = 0; n < ARRAY_SIZE(variables[i].symbols); n++)
			if (variables[i].symbols[n] && !reader->addresses[i])
				reader->addresses[i] =
					server_symbol(server, variables[i].symbols[n]);
}

/* The entries of a table, used or free; or 0. Free ones lie together, so few reads find them. */
static uint64_t capacity_count(const struct dynahash *table)
{
	uint64_t *window = xcalloc(1, WINDOW_BYTES), element = table->header.free_lists[0].first;
	struct span read = { 0 };
	uint64_t count = 0;

	for (; element && count < MOST_FREE_STATEMENTS; count++) {
		if (element % 8 || !span_holds(table->bounds, element, table->stride))
			break;
		/* The list runs downwards, and an element starts with the address of the next. */
		if (!span_holds(read, element, sizeof(element))) {
			read.end = element + sizeof(element);
			read.start = read.end - MIN(WINDOW_BYTES, read.end - table->bounds.start);
			if (read.start % 8 ||
			    !remote_read(table->remote, read.start, window, read.end - read.start))
				break;
		}
		element = window[(element - read.start) / sizeof(element)];
	}
	free(window);
	return element ? 0 : count + MAX(table->header.free_lists[0].entries, 0);
}

/*
 * The extension's variable has no symbol, but its table is made with just that many entries. They
 * are counted without a lock, so the count stands once it has come out the same twice in a row.
 */
static uint64_t statements_max(struct settings_reader *reader)
{
	const struct server *server = reader->server;
	const struct segment *segment = &server->current->segment;
	const struct region *hash = segment_region(segment, "pg_stat_statements hash");

	for (int i = 0; i < 2 && hash && !reader->statements_max; i++) {
		uint64_t before = reader->statements_counted;
		struct dynahash table;

		if (reader->statements_tries == MOST_TRIES ||
		    !dynahash_open(&table, &server->postmaster, segment->span, hash->span.start))
			break;
		reader->statements_tries++;
		reader->statements_counted = capacity_count(&table);
		if (reader->statements_counted == before)
			reader->statements_max = before;
	}
	return reader->statements_max;
}

static void setting_read(const struct remote *postmaster, uint64_t address, enum setting setting,
			 char text[SETTING_SIZE])
{
	const char *const *word = variables[setting].words;
	int32_t value;
	char first;

	if (variables[setting].is_text) {
		address = remote_pointer(postmaster, address);
		if (remote_read(postmaster, address, &first, sizeof(first)) && !first)
			snprintf(text, SETTING_SIZE, SETTING_EMPTY);
		else
			remote_string(postmaster, address, text, SETTING_SIZE);
	} else if (remote_read(postmaster, address, &value, sizeof(value))) {
		for (int32_t i = 0; word && *word && i != value; i++)
			word++;
		if (word && *word)
			snprintf(text, SETTING_SIZE, "%s", *word);
		else
			snprintf(text, SETTING_SIZE, "%d", value);
	}
}

void settings_read(struct settings_reader *reader, char settings[SETTING_COUNT][SETTING_SIZE])
{
	for (int i = 0; i < SETTING_COUNT; i++)
		if (reader->addresses[i])
			setting_read(&reader->server->postmaster, reader->addresses[i], i,
				     settings[i]);
	if (statements_max(reader))
		snprintf(settings[SETTING_STATEMENTS_MAX], SETTING_SIZE, "%" PRIu64,
			 reader->statements_max);
}
