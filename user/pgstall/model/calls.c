// SPDX-License-Identifier: MIT
/* Adds up and scales counts of calls. */
#include "pgstall/model/calls.h"

#include "pgstall/model/field_list.h"

#define OWNER struct count
static const struct field count_fields[] = {
	FIELD(FIELD_REAL, "value", value),
	FIELD(FIELD_REAL, "enabled", enabled),
	FIELD(FIELD_REAL, "running", running),
	{ 0 },
};
const struct field count_element = { .type = FIELD_STRUCT,
				     .size = sizeof(OWNER),
				     .fields = count_fields };
#undef OWNER

#define OWNER struct calls
const struct field calls_fields[] = {
	FIELD(FIELD_REAL, "count", count),
	FIELD(FIELD_REAL, "blocked", blocked),
	FIELD(FIELD_REAL, "ns", usage.ns),
	ARRAY("counters", usage.counters, count_element, counter_names),
	{ 0 },
};
#undef OWNER

static void counts_add(struct count *to, const struct count *from, double scale)
{
	for (int i = 0; i < COUNTER_COUNT; i++) {
		to[i].value += from[i].value * scale;
		to[i].enabled += from[i].enabled * scale;
		to[i].running += from[i].running * scale;
	}
}

void calls_add(struct calls *to, const struct calls *from, double scale)
{
	to->count += from->count * scale;
	to->blocked += from->blocked * scale;
	to->usage.ns += from->usage.ns * scale;
	counts_add(to->usage.counters, from->usage.counters, scale);
}

void calls_scale(struct calls *calls, double scale)
{
	struct calls scaled = { 0 };

	calls_add(&scaled, calls, scale);
	*calls = scaled;
}
