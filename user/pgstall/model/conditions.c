// SPDX-License-Identifier: MIT
/* Names the conditions of a trace, and lists what it lacks. */
#include "pgstall/model/conditions.h"

#include <stdio.h>

const char *const hot_mode_names[HOT_MODE_COUNT] = {
	[HOT_SAMPLED] = "sampled",
	[HOT_EXACT] = "exact",
	[HOT_OFF] = "off",
};

const char *const wait_counting_names[WAIT_COUNTING_COUNT] = {
	[WAITS_EXACT] = "exact",
	[WAITS_SLEEPS] = "sleeps",
};

const char *const grouping_names[GROUPING_COUNT] = {
	[BY_LOCK] = "lock",
	[BY_CLASS] = "class",
	[BY_QUERY] = "query",
	[BY_DATABASE] = "database",
	[BY_USER] = "user",
	[BY_BACKEND] = "backend",
	[BY_APPLICATION] = "application",
	[BY_CLIENT] = "client",
	[BY_CALLER] = "caller",
};

void conditions_lack(struct conditions *conditions, const char *what, const char *reason)
{
	struct unavailable *entry = &conditions->unavailable[conditions->unavailable_count];

	if (conditions->unavailable_count == MAX_UNAVAILABLE)
		return;
	snprintf(entry->what, sizeof(entry->what), "%s", what);
	snprintf(entry->reason, sizeof(entry->reason), "%s", reason);
	conditions->unavailable_count++;
}
