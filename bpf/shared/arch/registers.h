/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The register numbers and counts on which the BPF programs and user space must agree. */
#ifndef BPF_SHARED_ARCH_REGISTERS_H
#define BPF_SHARED_ARCH_REGISTERS_H

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#include "bpf/shared/arch/x86_64/registers.h"
#elif defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#include "bpf/shared/arch/aarch64/registers.h"
#else
#error "this instruction set has no port: add its variant of this header"
#endif

#endif
