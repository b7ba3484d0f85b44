/* SPDX-License-Identifier: MIT */
/* What sessions were doing during one stretch of time, in the few bytes that a chart needs. */
#ifndef REPORT_HTML_WAIT_MIX_H
#define REPORT_HTML_WAIT_MIX_H

#include <stdio.h>

#include "pgstall/model/snapshot.h"

#define MIX_WAITS 8

/* Each figure is an average number of sessions. */
struct wait_mix {
	float total; /* NAN: not known */
	struct {
		uint32_t name; /* for snapshot_text() of `names`; 0 after the last */
		float sessions;
	} waits[MIX_WAITS]; /* the greatest, in order */
};

/* Each puts the waits' names, such as "Lock:tuple", among the labels of `names`. */
struct wait_mix mix_of_sessions(const struct snapshot *snapshot, struct snapshot *names);
struct wait_mix mix_of_light_locks(const struct snapshot *snapshot, struct snapshot *names);

/* The verdict's working time, for a recording that sampled no sessions. */
struct wait_mix mix_of_working_time(const struct snapshot *snapshot, struct snapshot *names);

/* As a JSON array: the total, and then a name and its sessions for each wait. */
void mix_write(FILE *out, const struct wait_mix *mix);

#endif
