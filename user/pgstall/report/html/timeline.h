/* SPDX-License-Identifier: MIT */
/* A recording's course in time: a point for each second of a day, or else fewer. */
#ifndef REPORT_HTML_TIMELINE_H
#define REPORT_HTML_TIMELINE_H

#include <jansson.h>

#include "pgstall/model/recording/reader.h"
#include "pgstall/report/html/wait_mix.h"

/* A figure that is not known is NAN. */
struct point {
	uint64_t start_ns, end_ns;
	float commits; /* a second */
	float stalled, write, sync,
		autovacuum; /* shares of its time; `write` and `sync` are a checkpoint's */
	float cpu, iowait, dirty_bytes; /* of the host */
	float blocked;			/* sessions that waited for a heavyweight lock */
	bool follows_gap, restarted, crashed;
	struct wait_mix active;
};

struct timeline {
	struct point *points; /* the earliest first */
	size_t count;
	double cpus;	       /* that the server may use; NAN if not known */
	bool has_sessions;     /* or else `active` is the verdict's working time */
	struct snapshot names; /* of the waits; it has nothing but labels */
};

/* `sum` is that of the same range. Whatever it returns, the caller clears `timeline`. */
int timeline_read(struct timeline *timeline, struct recording *recording,
		  const struct interval *sum, struct error *error);
void timeline_clear(struct timeline *timeline);

/* Packed, with times from `origin_ns`. series.js has the layout. */
json_t *json_of_points(const struct timeline *timeline, uint64_t origin_ns);

/* The page's times are seconds from the recording's start. */
static inline double seconds_from(uint64_t origin_ns, uint64_t ns)
{
	return (double)(int64_t)(ns - origin_ns) / 1e9;
}

#endif
