/* SPDX-License-Identifier: MIT */
/* The stretches of a timeline in which the server did much worse than just before. */
#ifndef REPORT_HTML_EPISODES_H
#define REPORT_HTML_EPISODES_H

#include "pgstall/report/html/timeline.h"

#define MOST_EPISODES 20

/* Commits a second, and active sessions. Either may be NAN. */
struct load {
	double commits, sessions;
};

struct episode {
	uint64_t start_ns, end_ns;
	struct load during, calm;
	uint32_t wait;	  /* that grew most, among the timeline's names; or 0 */
	bool is_collapse; /* these are the worst; then come those of most weight */
	double weight;
};

struct episodes {
	/* The `count` worst, the earliest first, and then the rest. The caller frees it. */
	struct episode *worst;
	size_t count, found;
};

struct episodes episodes_find(const struct timeline *timeline);

#endif
