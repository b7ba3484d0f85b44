// SPDX-License-Identifier: MIT
/* Compares the servers of a recording's parts, and keeps a tree of the stretches that they cover.
 */
#include "pgstall/model/recording/coverage.h"

#include <inttypes.h>
#include <search.h>

#include "base/alloc.h"
#include "base/units.h"
#include "base/util.h"

/* Two recorders cut their intervals at different times, so an interval is where its middle is. */
struct stretch {
	uint64_t middle_ns; /* of its first interval */
	uint64_t start_ns, end_ns, lead_ns;
	struct part part;
};

enum likeness {
	SAME_SERVER,
	PERHAPS_SAME_SERVER,
	OTHER_SERVER,
};

static enum likeness likeness_of(const struct part *a, const struct part *b)
{
	if (a->origin.data_dir[0] && b->origin.data_dir[0])
		return memcmp(&a->origin, &b->origin, sizeof(a->origin)) ? OTHER_SERVER
									 : SAME_SERVER;
	if (strtol(a->version, NULL, 10) != strtol(b->version, NULL, 10))
		return OTHER_SERVER;
	return a->pid == b->pid && !strcmp(a->version, b->version) ? SAME_SERVER
								   : PERHAPS_SAME_SERVER;
}

struct part_text {
	char text[400];
};

static struct part_text part_describe(const struct part *part)
{
	const struct origin *origin = &part->origin;
	struct part_text words;
	int length = snprintf(words.text, sizeof(words.text), "%.120s has PostgreSQL %s, pid %d",
			      part->path, part->version, part->pid);

	if (origin->data_dir[0])
		snprintf(words.text + length, sizeof(words.text) - length,
			 " (%.64s:%.100s, system identifier %" PRIu64 ")", origin->host,
			 origin->data_dir, origin->system_id);
	return words;
}

static int stretch_compare(const void *sought, const void *known)
{
	uint64_t middle_ns = *(const uint64_t *)sought;
	const struct stretch *stretch = known;

	return (middle_ns >= stretch->end_ns) - (middle_ns < stretch->start_ns);
}

static void stretch_end(struct coverage *coverage)
{
	struct stretch *stretch = coverage->open, **node;

	if (!stretch)
		return;
	node = tsearch(stretch, &coverage->stretches, stretch_compare);
	if (!node)
		out_of_memory();
	if (*node != stretch)
		free(stretch);
	coverage->open = NULL;
}

int coverage_begin(struct coverage *coverage, const char *path, const struct snapshot *first,
		   struct error *error)
{
	struct part *part = &coverage->current;
	enum likeness likeness;

	stretch_end(coverage);
	*part = (struct part){ path, first->conditions.origin, first->conditions.pid, "" };
	memcpy(part->version, first->conditions.version, sizeof(part->version));
	coverage->lead_ns = first->gaps.ns;
	if (!coverage->first.path)
		coverage->first = *part;
	likeness = likeness_of(&coverage->first, part);
	if (likeness == OTHER_SERVER && !coverage->mix)
		return error_set(
			error,
			"these recordings are of different servers: %s, and %s; report on each alone, or give --mix to sum them",
			part_describe(&coverage->first).text, part_describe(part).text);
	if (likeness != SAME_SERVER)
		error_set(
			&coverage->doubt, "%s, and %s; %s", part_describe(&coverage->first).text,
			part_describe(part).text,
			likeness == OTHER_SERVER
				? "these different servers are summed"
				: "they are summed, but may be different servers and not a restart");
	return 0;
}

int coverage_add(struct coverage *coverage, uint64_t start_ns, uint64_t length_ns,
		 struct error *error)
{
	uint64_t middle_ns = start_ns + length_ns / 2, lead_ns = coverage->lead_ns;
	struct stretch **known = tfind(&middle_ns, &coverage->stretches, stretch_compare);

	coverage->lead_ns = 0;
	if (known && likeness_of(&(*known)->part, &coverage->current) != SAME_SERVER)
		return error_set(
			error,
			"these recordings are of different servers that both ran at %s: %s, and %s; report on each alone",
			format_instant(middle_ns).text, part_describe(&(*known)->part).text,
			part_describe(&coverage->current).text);
	if (known) {
		coverage->repeated_ns += length_ns;
		stretch_end(coverage);
		return 0;
	}
	if (!coverage->open) {
		coverage->open = xcalloc(1, sizeof(*coverage->open));
		*coverage->open =
			(struct stretch){ middle_ns, start_ns, 0, lead_ns, coverage->current };
	}
	coverage->open->end_ns = MAX(coverage->open->end_ns, start_ns + MAX(length_ns, 1));
	return 1;
}

struct marking {
	struct snapshot *sum;
	uint64_t end_ns;
};

static void stretch_mark(const void *node, VISIT visit, void *context)
{
	const struct stretch *stretch = *(struct stretch *const *)node;
	uint64_t told_ns = stretch->start_ns - MIN(stretch->lead_ns, stretch->start_ns);
	struct marking *marking = context;

	if (visit != postorder && visit != leaf)
		return;
	if (!marking->end_ns) {
		marking->sum->start_ns = stretch->start_ns;
	} else if (told_ns > marking->end_ns + RECORDING_GAP_NS) {
		struct gaps gap = gap_between(marking->end_ns, told_ns);

		gaps_add(&marking->sum->gaps, &gap);
	}
	marking->end_ns = MAX(marking->end_ns, stretch->end_ns);
}

void coverage_mark(struct coverage *coverage, struct snapshot *sum)
{
	stretch_end(coverage);
	twalk_r(coverage->stretches, stretch_mark, &(struct marking){ .sum = sum });
}

void coverage_free(struct coverage *coverage)
{
	free(coverage->open);
	tdestroy(coverage->stretches, free);
}
