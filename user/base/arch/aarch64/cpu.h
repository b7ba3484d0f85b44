/* SPDX-License-Identifier: MIT */
/* The arm64 variant of base/arch/cpu.h. */
#ifndef BASE_ARCH_AARCH64_CPU_H
#define BASE_ARCH_AARCH64_CPU_H

#include <stdint.h>

/* PostgreSQL's slock_t, which is 0 while the lock is free. */
typedef uint32_t spinlock_word;

/* As much of an instruction as a breakpoint replaces. */
typedef uint32_t breakpoint_word;

/* One turn of a spin loop, as in PostgreSQL. On most cores, `yield` would take no time. */
static inline void cpu_relax(void)
{
	__asm__ volatile("isb" ::: "memory");
}

/* A counter that runs at a constant rate, whatever the processor's clock does. */
static inline uint64_t cpu_ticks(void)
{
	uint64_t ticks;

	__asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
}

/* That rate is the system timer's, anything from 25 MHz to 1 GHz. */
#define CPU_TICKS_ARE_CYCLES 0

/*
 * Keeps a sequentially consistent store or update ahead of the loads that follow it, even if those
 * only acquire. A compiler may make such a load an ldapr, which can pass the store.
 */
static inline void barrier_after_atomic(void)
{
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
}

#endif
