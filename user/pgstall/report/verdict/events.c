// SPDX-License-Identifier: MIT
/* Names, matches and classifies wait events. */
#include "pgstall/report/verdict/events.h"

#include <stdio.h>
#include <strings.h>

#include "pgstall/report/verdict/measures.h"

struct wait_name wait_name_of(const char *type, const char *name)
{
	struct wait_name result;
	bool is_bare = !strcmp(type, "LWLock") || !strcmp(type, name) ||
		       name_is_among(name, "ProcArrayGroupUpdate|XactGroupUpdate");

	/* 19 has an event for each mode of a page's content lock. */
	if (!strcmp(type, "Buffer") && strcmp(name, "BufferCleanup") != 0)
		return (struct wait_name){ "BufferContent" };
	snprintf(result.text, sizeof(result.text), "%.15s%s%.79s", is_bare ? "" : type,
		 is_bare ? "" : ":", name);
	return result;
}

bool name_is_among(const char *name, const char *names)
{
	while (*names) {
		size_t length = strcspn(names, "|*");

		if (!strncasecmp(name, names, length) && (names[length] == '*' || !name[length]))
			return true;
		names += length + strspn(names + length, "|*");
	}
	return false;
}

static double asleep_share(const struct wait_event_row *row)
{
	return fmax(1 - ratio((double)row->runqueue_ns, (double)row->ns), 0);
}

double event_backend_ns(const struct wait_event_row *row)
{
	return fmax((double)row->ns - (double)row->background_ns, 0) * asleep_share(row);
}

enum time_part event_part(const struct wait_event_row *row)
{
	struct wait_name name = wait_name_of(row->key.type, row->key.name);

	if (wait_event_is_idle(&row->key))
		return PART_CLIENT;
	if (name_is_among(name.text, "Lock:*"))
		return PART_HEAVYWEIGHT;
	if (name_is_among(name.text, "IO:*|IPC:BufferIO"))
		return PART_IO;
	if (!strcmp(row->key.type, "LWLock") ||
	    name_is_among(name.text,
			  "BufferContent|ProcArrayGroupUpdate|XactGroupUpdate|Timeout:SpinDelay"))
		return PART_LOCKS;
	return PART_OTHER;
}

struct event_sum events_sum(const struct snapshot *snapshot, const char *names)
{
	const struct wait_event_row *row;
	struct event_sum sum = { 0 };

	for_each_row(row, snapshot->wait_events) {
		if (!name_is_among(wait_name_of(row->key.type, row->key.name).text, names))
			continue;
		sum.ns += (double)row->ns * asleep_share(row);
		sum.background_ns += (double)row->background_ns * asleep_share(row);
		sum.waits += (double)row->waits;
		sum.max_ns = fmax(sum.max_ns, (double)row->max_ns);
	}
	return sum;
}
