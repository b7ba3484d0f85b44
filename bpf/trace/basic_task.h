/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the basic tracer knows of each process. That tracer is for kernels without task storage,
 * attach cookies, compare-and-swap, or pointers as arguments of global functions. It fills the same
 * rows as the full one, with waits and wait events but no holders.
 *
 * With no way to take something over atomically, each field has one writer. A process's own hooks
 * and probes write most, and a listing works from a copy that it takes between two of their runs.
 * Nor is there a barrier for a weakly ordered processor, so this tracer runs on no such one.
 */
#ifndef BPF_TRACE_BASIC_TASK_H
#define BPF_TRACE_BASIC_TASK_H

#include "bpf/lib/sched.h"
#include "bpf/lib/task_registers.h"
#include "bpf/trace/awaited_lock.h"

#define BASIC_PROCESSES 16384

/* How a process stood at a cut. If it was asleep, that was from `asleep_from` to `asleep_until`. */
struct basic_moment {
	struct task_clocks clocks;
	__u64 asleep_from, woken, asleep_until;
	__u32 event;
};

struct basic_wait {
	struct wait_key key;
	struct task_clocks begin, end; /* alive_ns is the time itself; 0: no wait, or no end yet */
	__u64 earlier_spins, spins;
	__u32 sleeps, sleeps_unseen;
	__u32 event;
	__u8 mode;
	__u8 lower_bound;
	__u8 dozing; /* it has met the probe before a sleep, and has yet to sleep */
};

struct basic_task {
	__u64 writers, writes; /* under way, and finished */
	__u64 born, switches;
	__u64 on_since, off_since; /* the first is 0 while it is off a CPU */
	__u64 cpu_ns, runqueue_ns;
	__u64 run_delay, runtime; /* the scheduler's totals, as it last left a CPU */
	__u64 posted_at;	  /* by whoever posts its semaphore */
	__u32 pid, inner_pid;
	__u32 event;
	__u8 asleep, event_known, in_io_call, exited;
	struct io_call io_call;
	struct basic_wait wait;
	__u64 event_address, entry, application;

	/* The first hook after a cut keeps what it is about to change. */
	__u64 kept_cut_ns;
	struct basic_moment kept;

	/* The listing writes these. */
	__u64 counted_cut_ns, fences;
	struct task_clocks counted;
	__u8 auxiliary;
};

HASH_MAP(basic_tasks, __u64, struct basic_task, BASIC_PROCESSES);

/* A hook can interrupt a probe or a listing, so each kind of program has a room of its own. */
enum basic_user {
	BASIC_HOOK,
	BASIC_PROBE,
	BASIC_LISTING,
	BASIC_USERS,
};

/* Room to work in, and to pass what a global function cannot take as an argument. */
struct basic_room {
	struct pt_regs regs, others_regs;
	struct lock_search search;
	struct wait_key key;
	struct basic_wait wait;
	struct task_state state; /* for what we share with the full tracer */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, BASIC_USERS);
	__type(key, __u32);
	__type(value, struct basic_room);
} basic_rooms SEC(".maps");

/* When the trace began, or 0 if it has yet to. */
__u64 basic_began_ns;

static __always_inline struct basic_room *basic_room_of(__u32 user)
{
	return bpf_map_lookup_elem(&basic_rooms, &user);
}

static __always_inline struct basic_task *basic_find(const void *task)
{
	return bpf_map_lookup_elem(&basic_tasks, &task);
}

/* The atomic addition keeps whatever follows, such as a look at the cut, from coming before it. */
static __always_inline void basic_write_begin(struct basic_task *state)
{
	atomic_add(state->writers, 1);
	barrier_compiler();
}

static __always_inline void basic_write_end(struct basic_task *state)
{
	barrier_compiler();
	state->writes++;
	atomic_add(state->writers, -1);
}

static __always_inline struct basic_task *basic_adopt(struct task_struct *task, __u64 flags)
{
	struct task_struct *key = task;
	struct basic_task *state;

	if (bpf_map_update_elem(&basic_tasks, &key, zeroes, flags) || !(state = basic_find(task))) {
		lose(LOST_TASK_STATE);
		return NULL;
	}
	state->pid = task_pid(task);
	state->inner_pid = task_inner_pid(task);
	state->run_delay = task_runqueue_ns(task);
	state->runtime = task->se.sum_exec_runtime;
	state->off_since = bpf_ktime_get_ns();
	if (task_on_cpu(task))
		state->on_since = state->off_since;
	else
		state->asleep = task_sched_state(task) != TASK_RUNNING && task->se.sum_exec_runtime;
	barrier_compiler();
	WRITE_ONCE(state->born, state->off_since);
	return state;
}

_Static_assert(sizeof(struct basic_task) <= sizeof(zeroes), "new entries are copied from zeroes");

static __always_inline struct basic_task *basic_followed(const void *task)
{
	struct basic_task *state = basic_find(task);

	return state && READ_ONCE(state->born) ? state : NULL;
}

#endif
