/* SPDX-License-Identifier: MIT */
/* The worst moments of two runs. A stall is rare, so an average cannot tell it from noise. */
#ifndef REPORT_DIFF_STALLS_H
#define REPORT_DIFF_STALLS_H

#include "pgstall/model/recording/reader.h"
#include "pgstall/report/describe.h"

enum {
	BEFORE,
	AFTER,
	SIDES
};

enum stall_measure {
	STALL_LONGEST_WAIT,
	STALL_P99,
	STALL_NO_COMMITS,
	STALL_MEASURE_COUNT,
};

struct run_stalls {
	double ns[STALL_MEASURE_COUNT]; /* NAN: not known */
	struct label longest_for;	/* the lock or wait event; empty without waits */
	double waits, length_ns;
};

struct stalls {
	/* Both runs timed wait events. Otherwise the waits compared are those for locks alone. */
	bool of_wait_events;
	struct run_stalls runs[SIDES];
};

int stalls_gather(struct stalls *stalls, struct recording recordings[SIDES], struct error *error);

/* Whether, by one measure, a side has a stall that is worse than the other's by over `share`. */
bool stall_is_worse(const struct stalls *stalls, enum stall_measure measure, int side,
		    double share);

/* Whether the later run is worse by any measure. It is false if `share` is NAN. */
bool stall_is_new(const struct stalls *stalls, double share);

#endif
