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
#else
#error "oncpu knows only the registers of x86-64"
#endif

#undef AT

#endif
