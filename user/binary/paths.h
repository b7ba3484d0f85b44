/* SPDX-License-Identifier: MIT */
/* The paths from each exchange of one function to the release of its lock, grouped in sections. */
#ifndef BINARY_PATHS_H
#define BINARY_PATHS_H

#include "binary/flow.h"

enum phase {
	PHASE_NONE,
	PHASE_TRIED, /* the exchange's outcome has not been looked at */
	PHASE_LOST,  /* on the way to s_lock */
	PHASE_HELD,
};

struct step {
	int parent; /* in the union-find forest of sections */
	uint8_t phase;
	bool releases;
	bool ends_well; /* a release can follow */
	bool guarded;	/* of an exchange: it is to be followed under its guard */

	/* Of a section's root. */
	bool broken, has_guard, has_gap;
};

struct search {
	struct flow flow; /* first, for the hooks */
	struct function *function;
	struct step *steps;
	struct value *samples; /* by instruction: where it stores a lock word, on one path */
	bool *unlocked;	       /* by instruction: it can be reached without a lock */
	bool acquires;
};

/* `acquires` is as for held_analyse. It must be freed whether or not this succeeds. */
bool search_run(struct search *search, struct function *function, bool acquires);
void search_free(struct search *search);

/* The step that stands for an instruction's whole section. */
struct step *section_of(const struct search *search, int node);

/* Whether an instruction is an exchange whose section is understood. */
bool starts_section(const struct search *search, int node);

/* The state just after an exchange; false for any other instruction. */
bool section_start(struct search *search, int node, struct state *state);

/* Like flow_state and flow_step, on the paths through sections. */
bool section_state(struct search *search, int node, struct state *state);
bool section_step(struct search *search, int node, struct state *state);

#endif
