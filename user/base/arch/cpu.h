/* SPDX-License-Identifier: MIT */
/* What waiting and timing code needs to know of the processor. */
#ifndef BASE_ARCH_CPU_H
#define BASE_ARCH_CPU_H

#if defined(__x86_64__)
#include "base/arch/x86_64/cpu.h"
#elif defined(__aarch64__)
#include "base/arch/aarch64/cpu.h"
#else
#error "this instruction set has no port: add its variant of this header"
#endif

#endif
