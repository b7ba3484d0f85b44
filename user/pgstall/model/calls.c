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

#define OWNER struct sampled
const struct field sampled_fields[] = {
	COUNT(samples),
	FIELD(FIELD_REAL, "ns", usage.ns),
	ARRAY("counters", usage.counters, count_element, counter_names),
	{ 0 },
};
#undef OWNER

#define OWNER struct calls
const struct field calls_fields[] = {
	FIELD(FIELD_REAL, "count", count),
	FIELD(FIELD_REAL, "blocked", blocked),
	FIELD(FIELD_REAL, "ns", usage.ns),
	ARRAY("counters", usage.counters, count_element, counter_names),
	STRUCT("sampled", sampled, sampled_fields),
	{ 0 },
};
#undef OWNER

static void usage_add(struct usage *to, const struct usage *from, double scale)
{
	to->ns += from->ns * scale;
	for (int i = 0; i < COUNTER_COUNT; i++) {
		to->counters[i].value += from->counters[i].value * scale;
		to->counters[i].enabled += from->counters[i].enabled * scale;
		to->counters[i].running += from->counters[i].running * scale;
	}
}

void sampled_add(struct sampled *to, const struct sampled *from, double scale)
{
	to->samples += from->samples;
	usage_add(&to->usage, &from->usage, scale);
}

bool sampled_is_empty(const struct sampled *sampled)
{
	for (int i = 0; i < COUNTER_COUNT; i++)
		if (sampled->usage.counters[i].running > 0)
			return false;
	return !sampled->samples;
}

void calls_add(struct calls *to, const struct calls *from, double scale)
{
	to->count += from->count * scale;
	to->blocked += from->blocked * scale;
	usage_add(&to->usage, &from->usage, scale);
}

void calls_scale(struct calls *calls, double scale)
{
	struct calls scaled = { .sampled = calls->sampled };

	calls_add(&scaled, calls, scale);
	*calls = scaled;
}
