/* SPDX-License-Identifier: MIT */
/* Which server and which times the parts of a recording cover, so that none is summed wrongly. */
#ifndef MODEL_RECORDING_COVERAGE_H
#define MODEL_RECORDING_COVERAGE_H

#include "base/error.h"
#include "pgstall/model/snapshot.h"

/* A longer pause between two intervals is a gap in the recording, and not jitter of the clock. */
#define RECORDING_GAP_NS NS_PER_S

/* What follows one header: a file, or one of several that were joined. */
struct part {
	const char *path;
	struct origin origin; /* empty in the first release's recordings */
	pid_t pid;	      /* these two are of its first interval */
	char version[sizeof(((struct conditions *)0)->version)];
};

/* Start with zeroes, and `mix`. */
struct coverage {
	bool mix;		    /* different servers may follow one another */
	struct part first, current; /* `first.path` is NULL until a part has begun */
	uint64_t lead_ns;	    /* a gap that the current part's first interval tells of */
	void *stretches;	    /* for tsearch() */
	struct stretch *open;	    /* the current part's latest, which is not among those yet */

	uint64_t repeated_ns; /* left out, since another part had covered it */
	struct error doubt;   /* why the sum may be of several servers, or empty */
};

/* Comes before a part's intervals, with the first of them. It fails for another server. */
int coverage_begin(struct coverage *coverage, const char *path, const struct snapshot *first,
		   struct error *error);

/* 1 if an interval is new, 0 if its time is covered, -1 if another server's part covers it. */
int coverage_add(struct coverage *coverage, uint64_t start_ns, uint64_t length_ns,
		 struct error *error);

/* Gives a sum of all that was new its true start, and the gaps between the parts. */
void coverage_mark(struct coverage *coverage, struct snapshot *sum);

void coverage_free(struct coverage *coverage);

#endif
