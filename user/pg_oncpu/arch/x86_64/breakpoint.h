/* SPDX-License-Identifier: MIT */
/* The x86-64 variant of code_is_probed(). */
#ifndef PG_ONCPU_ARCH_X86_64_BREAKPOINT_H
#define PG_ONCPU_ARCH_X86_64_BREAKPOINT_H

#include <stdbool.h>
#include <stdint.h>

#define OPCODE_INT3 0xcc

static inline bool code_is_probed(uintptr_t instruction)
{
	return *(const volatile uint8_t *)instruction == OPCODE_INT3;
}

#endif
