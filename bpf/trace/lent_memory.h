/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Reads other tasks' memory on a kernel without bpf_copy_from_user_task. The iterator asks for a
 * piece, user space reads it, and a later listing gets it. What we read of a task is changed only
 * by that task, so a piece is true for as long as the task stays off the CPUs.
 */
#ifndef BPF_TRACE_LENT_MEMORY_H
#define BPF_TRACE_LENT_MEMORY_H

#include "bpf/lib/sched.h"
#include "bpf/shared/lent_memory.h"
#include "bpf/trace/task.h"

/* User space enlarges this where it is needed. */
HASH_MAP(lent_pieces, struct lent_key, struct lent_piece, 1);

/* User space raises this between listings, and drops the pieces that nobody uses any more. */
__u32 lent_round;

/* Only one listing runs at a time, and the stack is too small for these. */
static struct lent_key lent_key;
static struct lent_piece lent_piece;

/* The pid of the latest task for which a read could not be answered yet. */
__u32 lent_deferred_pid;

/* Puts the piece for `lent_key` into `lent_piece`, or else asks for it and gives zeroes. */
__verified_once int lent_piece_fetch(bool is_running)
{
	struct lent_piece *piece = is_running ? NULL : row_get(&lent_pieces, &lent_key);

	if (!piece && !is_running)
		lose(LOST_MEMORY_READS);
	if (piece)
		piece->last_used = lent_round;
	bpf_probe_read_kernel(&lent_piece, sizeof(lent_piece), piece);
	if (lent_piece.state == LENT_WANTED)
		lent_deferred_pid = lent_key.pid;
	return lent_piece.state == LENT_READ;
}

#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wstatic-in-inline"
extern inline __attribute__((always_inline, gnu_inline)) bool
lent_read(void *to, __u32 size, __u64 from, struct task_struct *remote)
{
	bool is_read;

	lent_key.start_time = remote->start_time;
	lent_key.pid = task_pid(remote);
	lent_key.address = from;
	lent_key.size = size;
	/* A task counts its switch before it leaves the CPU, so this order cannot miss a run. */
	is_read = task_on_cpu(remote);
	barrier_acquire();
	lent_key.switches = remote->nvcsw + remote->nivcsw;
	is_read = lent_piece_fetch(is_read);
	return !bpf_probe_read_kernel(to, size, size <= LENT_BYTES ? lent_piece.bytes : NULL) &&
	       is_read;
}
#pragma clang diagnostic pop

/* Whether a read of this task has failed in this listing only because its answer is yet to come. */
static __always_inline bool user_read_deferred(const struct task_state *state)
{
	return !kernel_has(KERNEL_REMOTE_READS) && lent_deferred_pid == state->pid;
}

#endif
