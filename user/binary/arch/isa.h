/* SPDX-License-Identifier: MIT */
/*
 * The instruction set's registers and conventions. Its folder implements insn.h, evaluate.h and
 * jump_table.h, and parts of epilogue.h and unwind.h.
 */
#ifndef BINARY_ARCH_ISA_H
#define BINARY_ARCH_ISA_H

#if defined(__x86_64__)
#include "binary/arch/x86_64/isa.h"
#elif defined(__aarch64__)
#include "binary/arch/aarch64/isa.h"
#else
#error "this instruction set has no port: add its variant of this header"
#endif

/* The registers that a frame_range tells where to find. */
#define REGS_IN_FRAMES ((REGS_PRESERVED | REGS_LINK) & ~(1U << REG_STACK))

#endif
