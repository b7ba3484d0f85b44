/* SPDX-License-Identifier: MIT */
/* RETURN_PROBE_SYSCALL, if the instruction set has one, is how a return probe enters the kernel. */
#ifndef KERNEL_ARCH_RETURN_PROBES_H
#define KERNEL_ARCH_RETURN_PROBES_H

#ifdef __x86_64__
#define RETURN_PROBE_SYSCALL 335 /* uretprobe */
#endif

#endif
