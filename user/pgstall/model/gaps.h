/* SPDX-License-Identifier: MIT */
/* Stretches between two snapshots in which nothing was traced. */
#ifndef MODEL_GAPS_H
#define MODEL_GAPS_H

#include <stdint.h>

/*
 * A gap belongs to the snapshot that follows it, and is no part of that snapshot's length. It runs
 * from the end of one trace to the start of the next, so the server may have been up for some of
 * it.
 */
struct gaps {
	uint64_t count, ns;
	uint64_t restarts; /* those of them that are known to be a restart of the postmaster */
	uint64_t longest_ns, longest_start_ns; /* the start is since 1970 */
};

struct gaps_text {
	char text[192];
};

/* One gap between two times since 1970. Its length is 0 if the clock was set back meanwhile. */
struct gaps gap_between(uint64_t start_ns, uint64_t end_ns);

void gaps_add(struct gaps *to, const struct gaps *from);

/* A sentence, or "" if there is no gap. */
struct gaps_text gaps_describe(const struct gaps *gaps);

#endif
