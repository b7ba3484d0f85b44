/* SPDX-License-Identifier: GPL-2.0 */
/* All that the module knows of an instruction set: where pt_regs has each DWARF register. */
#ifndef ONCPU_ARCH_H
#define ONCPU_ARCH_H

#include <linux/ptrace.h>

#include "oncpu_uapi.h"

#define AT(name) offsetof(struct pt_regs, name)

#ifdef CONFIG_X86_64
static const u16 register_offsets[ONCPU_REG_COUNT] = {
	AT(ax), AT(dx), AT(cx),	 AT(bx),  AT(si),  AT(di),  AT(bp),  AT(sp),
	AT(r8), AT(r9), AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15),
};
#elif defined(CONFIG_ARM64)
#define FOUR(n) AT(regs[n]), AT(regs[(n) + 1]), AT(regs[(n) + 2]), AT(regs[(n) + 3])
static const u16 register_offsets[ONCPU_REG_COUNT] = {
	FOUR(0),  FOUR(4),	FOUR(8),      FOUR(12),	    FOUR(16), FOUR(20),
	FOUR(24), AT(regs[28]), AT(regs[29]), AT(regs[30]), AT(sp),
};
#undef FOUR
#else
#error "oncpu knows only the registers of x86-64 and arm64"
#endif

#undef AT

#endif
