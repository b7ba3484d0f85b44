/* SPDX-License-Identifier: MIT */
/* Chooses the instructions at which to observe a function, and the parts of a plan. */
#ifndef BINARY_PROBE_H
#define BINARY_PROBE_H

#include "binary/flow.h"
#include "binary/locate.h"

/* Whether a state offers all that the probe must read; it may note where in `context`. */
typedef bool (*probe_test)(struct function *function, struct state *state, void *context);

struct probe_wish {
	int target;	    /* the probe is to count once each time that control comes here, */
	int again;	    /* as it may do again from this instruction; else NO_NODE */
	bool before_target; /* never on the target itself */
	probe_test test;
	void *context;
};

/* The nearest instruction that grants a wish, an emulated one if there is any; or NO_NODE. */
int probe_before(struct function *function, const struct probe_wish *wish,
		 struct probe_point *point);

/* An instruction that runs once a call, before the argument registers in the mask change. */
int probe_entry(struct function *function, unsigned int arguments, struct probe_point *point);

struct probe_point probe_at(const struct insn *insn);

/* These return the problem, or NULL. */
const char *plan_spin(struct program *program, struct spin_plan *spin);
const char *plan_sleeps(struct program *program, struct sleep_plan *sleeps);

#endif
