/* SPDX-License-Identifier: MIT */
/* How a snapshot's figures were taken, and what could not be measured. */
#ifndef MODEL_CONDITIONS_H
#define MODEL_CONDITIONS_H

#include <sys/types.h>

#include "pgstall/model/lock_key.h"
#include "pgstall/model/origin.h"
#include "pgstall/model/terms.h"

enum hot_mode {
	HOT_SAMPLED,
	HOT_EXACT,
	HOT_OFF,
	HOT_MODE_COUNT,
};

/* Which waits for an LWLock or a group update are counted. */
enum wait_counting {
	WAITS_EXACT,  /* all; this is 0 because recordings that lack the field counted all */
	WAITS_SLEEPS, /* those in which the waiter left its CPU */
	WAIT_COUNTING_COUNT,
};

/* What the outputs and the options call each value. */
extern const char *const hot_mode_names[HOT_MODE_COUNT];
extern const char *const wait_counting_names[WAIT_COUNTING_COUNT];
extern const char *const grouping_names[GROUPING_COUNT];

struct counter_source {
	char name[NAME_SIZE]; /* empty: not counted */
	bool user_only;
};

struct unavailable {
	char what[NAME_SIZE];
	char reason[256];
};

#define MAX_UNAVAILABLE 24

/* These are the same in every snapshot of a trace. */
struct conditions {
	struct origin origin;
	pid_t pid, inner_pid;
	char version[32];
	double max_overhead; /* a share; 0: none */
	enum hot_mode hot;
	enum wait_counting waits;
	enum grouping by;
	bool has_acquires, has_lookups;
	bool has_wait_events, has_lock_roots, has_sessions, has_profile, has_hint_spins;
	bool own_content_locks; /* BufferContent is not taken through LWLockAcquire */
	bool basic_tracer;	/* the kernel let it seek no holders, lock tags or page faults */
	uint64_t floor_ns;
	double tsc_per_ns;
	struct counter_source counters[COUNTER_COUNT];
	struct unavailable unavailable[MAX_UNAVAILABLE];
	size_t unavailable_count;
};

/* Notes that `what` is unavailable. Past MAX_UNAVAILABLE entries, it does nothing. */
void conditions_lack(struct conditions *conditions, const char *what, const char *reason);

#endif
