/* SPDX-License-Identifier: MIT */
/* Finds the rule by which a value can be computed from the registers. */
#ifndef BINARY_LOCATE_H
#define BINARY_LOCATE_H

#include "binary/machine.h"
#include "binary/plan.h"

/* Uses only the registers in the mask, and memory only where registers will not do. */
struct location locate(struct machine *machine, const struct state *state, struct value value,
		       unsigned int registers);

/* A rule for a value's low 32 bits; the rest of its result is undefined. */
struct location locate_int(struct machine *machine, const struct state *state, struct value value);

/* What a rule computes. */
struct value rule_value(struct machine *machine, struct state *state,
			const struct address_rule *rule);

#endif
