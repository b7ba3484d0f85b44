/* SPDX-License-Identifier: MIT */
/* The arm64 variant of code_is_probed(). */
#ifndef PG_ONCPU_ARCH_AARCH64_BREAKPOINT_H
#define PG_ONCPU_ARCH_AARCH64_BREAKPOINT_H

#include <stdbool.h>
#include <stdint.h>

#define UPROBE_BREAKPOINT 0xd42000a0 /* brk #5 */

static inline bool code_is_probed(uintptr_t instruction)
{
	return *(const volatile uint32_t *)instruction == UPROBE_BREAKPOINT;
}

#endif
