// SPDX-License-Identifier: MIT
/*
 * Names wait events. Their numbers and spellings change even between minor releases, so there is
 * no table: the server's own two functions that name them are followed on paper.
 */
#include "pgstall/server/wait_events.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/util.h"
#include "binary/evaluate.h"
#include "pgstall/model/rows/wait_events.h"
#include "pgstall/server/state.h"

#define CLASSES 16
#define MOST_EVENTS_OF_CLASS 512
#define MOST_CUSTOM_EVENTS 1024

/* A class is taken to end after this many numbers in a row without a name. */
#define LONGEST_GAP 4

#define PAGE_BYTES 4096
#define CACHED_PAGES 32

struct named_event {
	uint32_t info;
	char name[sizeof(((struct wait_event_name *)0)->name)];
	UT_hash_handle hh;
};

struct wait_event_map {
	char types[CLASSES][sizeof(((struct wait_event_name *)0)->type)];
	struct named_event *built_in;

	/* Extensions get their numbers afresh after a crash. */
	struct named_event *custom;
	uint64_t custom_restarts;
	int64_t custom_entries; /* that their table had when it was last read */
};

/* The postmaster's code and constants, as its loader has relocated them. */
struct page_cache {
	const struct remote *postmaster;
	uint64_t starts[CACHED_PAGES];
	uint8_t pages[CACHED_PAGES][PAGE_BYTES];
};

static bool cache_read(void *context, uint64_t address, void *to, size_t size)
{
	struct page_cache *cache = context;
	uint64_t offset = address % PAGE_BYTES, start = address - offset;
	size_t index = start / PAGE_BYTES % CACHED_PAGES;

	if (!start || offset + size > PAGE_BYTES)
		return remote_read(cache->postmaster, address, to, size);
	if (cache->starts[index] != start) {
		cache->starts[index] = 0;
		if (!remote_read(cache->postmaster, start, cache->pages[index], PAGE_BYTES))
			return false;
		cache->starts[index] = start;
	}
	memcpy(to, cache->pages[index] + offset, size);
	return true;
}

static void event_add(struct named_event **events, uint32_t info, const char *name)
{
	struct named_event *event = xcalloc(1, sizeof(*event));

	event->info = info;
	snprintf(event->name, sizeof(event->name), "%s", name);
	HASH_ADD(hh, *events, info, sizeof(info), event);
}

static const char *event_find(struct named_event *events, uint32_t info)
{
	struct named_event *event;

	HASH_FIND(hh, events, &info, sizeof(info), event);
	return event ? event->name : NULL;
}

/* The string that a function returns, unless that is the server's way to say "unknown". */
static bool name_evaluate(const struct server *server, struct evaluator *evaluator,
			  uint64_t function, uint32_t info, char *name, size_t size)
{
	uint64_t text;

	if (function && evaluator_call(evaluator, function, info, &text) &&
	    remote_string(&server->postmaster, text, name, size) && strcmp(name, "???") != 0 &&
	    strcmp(name, "unknown wait event") != 0)
		return true;
	name[0] = '\0';
	return false;
}

static void built_in_read(struct server *server, struct evaluator *evaluator)
{
	uint64_t type_function = server_symbol(server, "pgstat_get_wait_event_type");
	uint64_t name_function = server_symbol(server, "pgstat_get_wait_event");
	struct wait_event_map *map = server->wait_events;
	struct wait_event_name name;

	for (uint32_t class = 1; class < CLASSES; class ++) {
		uint32_t end = LONGEST_GAP;

		if (!name_evaluate(server, evaluator, type_function, PG_WAIT_EVENT(class, 0),
				   map->types[class], sizeof(name.type)) ||
		    class == WAIT_CLASS_LWLOCK || class == WAIT_CLASS_LOCK)
			continue;
		for (uint32_t number = 0; number < MIN(end, MOST_EVENTS_OF_CLASS); number++) {
			if (!name_evaluate(server, evaluator, name_function,
					   PG_WAIT_EVENT(class, number), name.name,
					   sizeof(name.name)))
				continue;
			event_add(&map->built_in, PG_WAIT_EVENT(class, number), name.name);
			end = number + 1 + LONGEST_GAP;
		}
	}
}

const char *wait_events_open(struct server *server)
{
	struct page_cache *cache = xcalloc(1, sizeof(*cache));
	struct evaluator *evaluator = evaluator_open(cache_read, cache);
	const char *known;

	if (!evaluator)
		out_of_memory();
	cache->postmaster = &server->postmaster;
	server->wait_events = xcalloc(1, sizeof(*server->wait_events));
	built_in_read(server, evaluator);
	evaluator_close(evaluator);
	free(cache);
	known = event_find(server->wait_events->built_in, PG_WAIT_EVENT(WAIT_CLASS_CLIENT, 0));
	return known && !strcmp(known, "ClientRead")
		       ? NULL
		       : "pgstat_get_wait_event could not be followed in the executable";
}

void wait_events_close(struct server *server)
{
	if (!server->wait_events)
		return;
	rows_free(server->wait_events->built_in, free);
	rows_free(server->wait_events->custom, free);
	free(server->wait_events);
}

/* From 17, extensions and injection points list their events in a shared hash table. */
static void custom_read(struct server *server)
{
	const struct segment *segment = &server->current->segment;
	const struct region *region =
		segment_region(segment, "WaitEventCustom hash by wait event information");
	uint64_t elements[MOST_CUSTOM_EVENTS];
	struct dynahash_walk walk = { .elements = elements, .max = ARRAY_SIZE(elements) };
	struct named_event **custom = &server->wait_events->custom;
	struct dynahash table;

	if (!region ||
	    !dynahash_open(&table, &server->postmaster, segment->span, region->span.start) ||
	    table.header.free_lists[0].entries == server->wait_events->custom_entries)
		return;
	server->wait_events->custom_entries = table.header.free_lists[0].entries;
	dynahash_walk(&table, &walk);
	for (size_t i = 0; i < walk.count && HASH_COUNT(*custom) < MOST_CUSTOM_EVENTS; i++) {
		uint64_t entry = elements[i] + sizeof(struct pg_hash_element);
		struct wait_event_name name;
		uint32_t info;

		if (remote_read(&server->postmaster, entry, &info, sizeof(info)) &&
		    !event_find(*custom, info) &&
		    remote_string(&server->postmaster, entry + sizeof(info), name.name,
				  sizeof(name.name)))
			event_add(custom, info, name.name);
	}
}

static const char *custom_find(struct server *server, uint32_t info)
{
	struct wait_event_map *map = server->wait_events;

	if (map->custom_restarts != server->crash_restarts) {
		rows_free(map->custom, free);
		map->custom_restarts = server->crash_restarts;
		map->custom_entries = 0;
	}
	if (!event_find(map->custom, info))
		custom_read(server);
	return event_find(map->custom, info);
}

void server_wait_event(struct server *server, uint32_t wait_event_info,
		       struct wait_event_name *name)
{
	const struct wait_event_map *map = server->wait_events;
	uint32_t class = wait_event_info >> 24, number = wait_event_info & 0xffffff;
	struct lwlock_name lock;
	const char *text = NULL;

	*name = (struct wait_event_name){ 0 };
	if (!wait_event_info) {
		*name = (struct wait_event_name){ WAIT_EVENT_NONE, WAIT_EVENT_NONE };
		return;
	}
	if (class < CLASSES && map->types[class][0])
		memcpy(name->type, map->types[class], sizeof(name->type));
	else
		snprintf(name->type, sizeof(name->type), "class %u", class);

	if (class == WAIT_CLASS_LWLOCK && number < CONTENT_LOCK_TRANCHE) {
		server_name_lwlock(server, server->postmaster.pid, 0, number, &lock);
		text = lock.name;
	} else if (class == WAIT_CLASS_LOCK) {
		text = number < MAX_LOCK_TYPES ? server->lock_types[number] : NULL;
	} else {
		text = event_find(map->built_in, wait_event_info)
			       ?: custom_find(server, wait_event_info);
	}
	if (text && text[0])
		text_clean(name->name, sizeof(name->name), text, strlen(text));
	else
		snprintf(name->name, sizeof(name->name), "event %u", number);
}
