/* SPDX-License-Identifier: MIT */
/* The x86-64 variant of base/arch/cpu.h. */
#ifndef BASE_ARCH_X86_64_CPU_H
#define BASE_ARCH_X86_64_CPU_H

#include <stdint.h>

/* PostgreSQL's slock_t, which is 0 while the lock is free. */
typedef uint8_t spinlock_word;

/* As much of an instruction as a breakpoint replaces. */
typedef uint8_t breakpoint_word;

/* One turn of a spin loop. */
static inline void cpu_relax(void)
{
	__builtin_ia32_pause();
}

/* A counter that runs at a constant rate, whatever the processor's clock does. */
static inline uint64_t cpu_ticks(void)
{
	return __builtin_ia32_rdtsc();
}

/* That rate is the nominal clock rate, so ticks can stand in for cycles where there is no PMU. */
#define CPU_TICKS_ARE_CYCLES 1

/*
 * Keeps a sequentially consistent store or update ahead of the loads that follow it, even if those
 * only acquire. Here the instruction is a full barrier, so only the compiler needs telling.
 */
static inline void barrier_after_atomic(void)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

#endif
