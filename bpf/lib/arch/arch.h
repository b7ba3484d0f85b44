/* SPDX-License-Identifier: GPL-2.0 */
/* All that the BPF programs know of the instruction set. It must precede libbpf's bpf_tracing.h. */
#ifndef BPF_LIB_ARCH_ARCH_H
#define BPF_LIB_ARCH_ARCH_H

#if defined(__TARGET_ARCH_x86)
#include "bpf/lib/arch/x86_64/arch.h"
#elif defined(__TARGET_ARCH_arm64)
#include "bpf/lib/arch/aarch64/arch.h"
#else
#error "this instruction set has no port: add its variant of this header"
#endif

#endif
