/* SPDX-License-Identifier: MIT */
/* Puts a sample's whole stack into words, for flame graphs. */
#ifndef TRACE_SOURCES_PROFILE_STACKS_H
#define TRACE_SOURCES_PROFILE_STACKS_H

#include "pgstall/trace/sources/profile/places.h"

/* The row of a record that has a stack. A function of the kernel comes last, and ends in "_[k]". */
struct cpu_stack_row *stack_row_find(struct places *places, const struct sample_record *record,
				     bool frame_pointers, struct snapshot *snapshot);

#endif
