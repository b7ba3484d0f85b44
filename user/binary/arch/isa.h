/* SPDX-License-Identifier: MIT */
/* The instruction set's registers and conventions. Its folder implements insn.h and epilogue.h. */
#ifndef BINARY_ARCH_ISA_H
#define BINARY_ARCH_ISA_H

#if defined(__x86_64__)
#include "binary/arch/x86_64/isa.h"
#else
#error "this instruction set has no port: add its variant of this header"
#endif

#endif
