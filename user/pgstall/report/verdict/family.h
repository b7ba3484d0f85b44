/* SPDX-License-Identifier: MIT */
/* Sums the waits that have a common cause, whatever the snapshot's grouping. */
#ifndef REPORT_VERDICT_FAMILY_H
#define REPORT_VERDICT_FAMILY_H

#include "pgstall/report/verdict/waits.h"

/* Some time of one wait, or of all the waits for one name, object, relation or root. */
struct member {
	struct wait *wait; /* the largest of them; NULL if there is no such thing */
	double ns, waits;
};

struct family {
	struct member *members;
	size_t count;

	double ns, ended, open, max_ns;
	double part_ns[PART_COUNT];
	double modes[MODE_COUNT];
	double holder_ns[HOLDER_STATE_COUNT]; /* that of HOLDER_UNKNOWN means nothing */
	double doing_ns[ROOT_DOING_COUNT];
	struct member name, object, relation, root; /* those with the most time */
	size_t object_count, root_count;
	double anonymous_ns; /* in rows that stand for several objects */
	double tags, relation_tags;
	const struct tag_count *top_tag;
};

/* Adds `ns` of a wait to a family that began zeroed. */
void family_add(struct family *family, struct wait *wait, double ns);

/* Finds what stands out, once all of the waits have been added. */
void family_finish(struct family *family);

/* Takes the family's time from its waits, so that no later finding explains it again. */
void family_claim(const struct family *family);

void family_free(struct family *family);

/* The sum of the members that are among some names. */
struct member family_among(const struct family *family, const char *names);

/*
 * Whether one object has most of the waits and most of their time. Time alone is not enough: one
 * long hold does not make its lock a hot one.
 */
static inline bool family_is_concentrated(const struct family *family)
{
	return family->object.wait && family->object.ns >= MOST * family->ns &&
	       family->object.waits >= MOST * (family->ended + family->open);
}

static inline bool family_is_anonymous(const struct family *family)
{
	return family->anonymous_ns > MOST * family->ns;
}

#endif
