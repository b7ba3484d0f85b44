/* SPDX-License-Identifier: MIT */
/* What the tests' extensions need to know of the processor. */
#ifndef KNOWN_WAITS_PROCESSOR_H
#define KNOWN_WAITS_PROCESSOR_H

#include <stdint.h>

#if defined(__x86_64__)
#include "../../user/base/arch/x86_64/cpu.h"

#define STACK_POINTER_READ(to) __asm__ volatile("mov %%rsp, %0" : "=r"(to))

/* The last four bytes of a direct call, as they would be if it led to `target`. */
static inline int32_t call_tail(const char *tail, const char *target)
{
	return (int32_t)(target - (tail + sizeof(int32_t)));
}
#else
#include "../../user/base/arch/aarch64/cpu.h"

#define STACK_POINTER_READ(to) __asm__ volatile("mov %0, sp" : "=r"(to))

static inline int32_t call_tail(const char *tail, const char *target)
{
	return (int32_t)(0x94000000 | ((target - tail) / 4 & 0x3ffffff));
}
#endif

#endif
