/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Orders accesses to memory that other CPUs share.
 *
 * Linux 6.1's BPF has no fence, and no load or store that acquires or releases. Its one ordered
 * operation is an atomic one that returns a value, so a weakly ordered processor gets an exchange
 * on the stack for each barrier. On any other, only the compiler has to be held back.
 *
 * arm64's JIT compiler makes that exchange `swpal`, or an exclusive pair and then `dmb ish`. Each
 * keeps all earlier accesses ahead of all later ones, whatever their addresses. So does a
 * compare-and-swap, but only if it succeeds.
 */
#ifndef BPF_LIB_BARRIER_H
#define BPF_LIB_BARRIER_H

#include "bpf/lib/kernel.h"

#define READ_ONCE(x) (*(volatile typeof(x) *)&(x))
#define WRITE_ONCE(x, value) (*(volatile typeof(x) *)&(x) = (value))

/* Enough against a hook that interrupts the program on its own CPU. */
#define barrier_compiler() asm volatile("" ::: "memory")

static __always_inline void barrier_if_weakly_ordered(void)
{
	barrier_compiler();
	if (ARCH_WEAKLY_ORDERED) {
		volatile __u32 word = 0;

		__sync_lock_test_and_set(&word, 0);
		barrier_compiler();
	}
}

/* Keeps earlier loads ahead of later loads and stores. */
#define barrier_acquire() barrier_if_weakly_ordered()

/* Keeps earlier loads and stores ahead of later stores. */
#define barrier_release() barrier_if_weakly_ordered()

/* Keeps an atomic operation whose result is unused, and which is thus unordered, ahead of all. */
#define barrier_after_atomic() barrier_if_weakly_ordered()

#define load_acquire(x)                                                                            \
	({                                                                                         \
		typeof(x) loaded_ = READ_ONCE(x);                                                  \
		barrier_acquire();                                                                 \
		loaded_;                                                                           \
	})

#define store_release(x, value)                                                                    \
	do {                                                                                       \
		typeof(x) stored_ = (value);                                                       \
		barrier_release();                                                                 \
		WRITE_ONCE(x, stored_);                                                            \
	} while (0)

#endif
