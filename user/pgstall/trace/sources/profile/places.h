/* SPDX-License-Identifier: MIT */
/* Names the code that a sample found running, and unwinds the part of the stack that it copied. */
#ifndef TRACE_SOURCES_PROFILE_PLACES_H
#define TRACE_SOURCES_PROFILE_PLACES_H

#include "bpf/shared/profile.h"
#include "pgstall/server/symbols/symbols.h"
#include "pgstall/trace/probes.h"

struct places;

/* One frame of a sampled stack. */
struct sample_frame {
	const struct sample_record *record; /* it must have a stack */
	uint64_t regs[USER_REG_COUNT];
	/* 0 for the interrupted function. Any other has only its callee-saved registers right. */
	unsigned int depth;
};

/* Both must outlive it. */
struct places *places_open(struct trace_bpf *bpf, struct symbols *symbols);
void places_close(struct places *places);

/* For an address of the kernel, or of the process `pid`. False if it lies in no known code. */
bool places_name(struct places *places, pid_t pid, uint64_t address, struct profile_key *key);

struct sample_frame frame_innermost(const struct sample_record *record);

/* Turns a frame into its caller's. False if that lies beyond the copy, or has no unwind rule. */
bool frame_step(struct places *places, struct sample_frame *frame);

/* A word of the copied stack. */
bool frame_read(const struct sample_frame *frame, uint64_t address, uint64_t *word);

#endif
