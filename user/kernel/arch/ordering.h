/* SPDX-License-Identifier: MIT */
/* Whether BPF programs need an atomic exchange as their barrier: see bpf/lib/barrier.h. */
#ifndef KERNEL_ARCH_ORDERING_H
#define KERNEL_ARCH_ORDERING_H

#ifdef __x86_64__
#define BARRIERS_NEED_ATOMICS 0
#else
#define BARRIERS_NEED_ATOMICS 1
#endif

#endif
