/* SPDX-License-Identifier: MIT */
/* Recovers the registers of each frame of a process's stack. */
#ifndef BLOCKERS_UNWIND_H
#define BLOCKERS_UNWIND_H

#include "bpf/shared/blockers.h"
#include "pgstall/blockers/space.h"

/* Code that holds a spinlock is not supposed to call anything, let alone this deep. */
#define UNWIND_FRAMES 64

struct frame {
	uint64_t regs[USER_REG_COUNT];
	/* If not, the frame is at a call, and only its callee-saved registers are right. */
	bool interrupted;
	struct module *module;
	uint64_t bias;
};

/* Innermost first. It ends at the first frame that is in no file. Returns how many it found. */
size_t unwind(struct spaces *spaces, const struct task_sample *task,
	      struct frame frames[UNWIND_FRAMES]);

/* The link-time address of its next instruction. */
static inline uint64_t frame_address(const struct frame *frame)
{
	return frame->regs[USER_REG_IP] - frame->bias;
}

#endif
