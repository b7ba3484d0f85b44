/* SPDX-License-Identifier: GPL-2.0 */
/* Times every sleep of the server's processes by its wait event. */
#ifndef BPF_TRACE_EVENTS_H
#define BPF_TRACE_EVENTS_H

#include "bpf/trace/task.h"

#define PG_WAIT_CLIENT_READ 0x06000000

/* A prime, so that no rhythm of switches escapes the check. */
#define SLEEPS_PER_CLIENT_CHECK 31

#define CPU_EVENT_TRIES 4
#define SHARED_EVENT_TRIES 16

/* Until a process has a PGPROC, its wait event is a variable that lies this near its pointer. */
#define EXECUTABLE_REACH (64 << 20)

/* With an epoch: the caller can be preempted, so it must keep off its CPU's own rows. */
#define USE_SHARED_ROWS EPOCHS

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); /* user space sets it */
	__type(key, __u32);
	__type(value, struct event_row);
} events SEC(".maps");

static __always_inline __u64 wait_event_locate(struct task_struct *remote)
{
	__u64 address = 0;

	if (settings.sleeps.event_pointer)
		user_read(&address, sizeof(address), settings.sleeps.event_pointer, remote);
	return address ? address + settings.sleeps.event_offset : 0;
}

static __always_inline __u32 wait_event_read(struct task_struct *remote)
{
	__u64 address = wait_event_locate(remote);
	__u32 event = 0;

	if (address)
		user_read(&event, sizeof(event), address, remote);
	return event;
}

/* The same for the current task, in one read: a process keeps its PGPROC for life. */
static __always_inline __u32 wait_event_here(struct task_state *state)
{
	__u64 address = state->event_address;
	__u32 event = 0;

	if (!address) {
		address = wait_event_locate(NULL);
		if (address - settings.sleeps.event_pointer + EXECUTABLE_REACH >
		    2 * EXECUTABLE_REACH)
			state->event_address = address;
	}
	if (address)
		user_read(&event, sizeof(event), address, NULL);
	return event;
}

/* `stack` is 0 unless the task sleeps in the call in which it would await its client. */
__verified_once __u32 sleep_event_read(struct task_state *state, __u64 stack)
{
	__u32 event;

	if (!state)
		return 0;
	event = wait_event_here(state);
	if (stack && event == PG_WAIT_CLIENT_READ)
		state->client_stack = stack;
	else if (stack && stack == state->client_stack)
		control.stacks_mislead = true;
	return event;
}

/*
 * The wait event with which the current task goes to sleep. Reading it is a third of the hook's
 * cost, and most sleeps await the client, always at one depth of the stack. A build could wait for
 * something else at that depth, so some of those sleeps are read, and so is each that a listing
 * meets.
 */
static __always_inline __u32 sleep_event(struct task_state *state, const struct pt_regs *regs)
{
	__u64 stack = regs_syscall(regs) == SYS_EPOLL_WAIT ? REGS_SP(regs) : 0;

	state->event_assumed = stack && stack == state->client_stack && !control.stacks_mislead &&
			       state->switches % SLEEPS_PER_CLIENT_CHECK;
	return state->event_assumed ? PG_WAIT_CLIENT_READ : sleep_event_read(state, stack);
}

static __always_inline struct event_row *event_row_at(__u32 epoch, __u32 index)
{
	index = index * EPOCHS + epoch % EPOCHS;
	return bpf_map_lookup_elem(&events, &index);
}

static __always_inline __u32 event_hash(__u64 key)
{
	return key * 0x9e3779b97f4a7c15ULL >> 40;
}

/* Takes a shared row for a key, unless another key has it. Returns whether it is that key's. */
__verified_once int event_row_claim(__u64 key, __u32 epoch, __u32 index)
{
	struct event_row *row = event_row_at(epoch, index);

	if (!row)
		return false;
	if (!READ_ONCE(row->key))
		__sync_val_compare_and_swap(&row->key, 0, key);
	return READ_ONCE(row->key) == key;
}

/* The index of a key's shared row, or -1 if there is no room. */
__verified_once int event_row_find(__u64 key, __u32 epoch)
{
	for (__u32 i = 0; i < SHARED_EVENT_TRIES; i++)
		if (event_row_claim(key, epoch, (event_hash(key) + i) % SHARED_EVENT_ROWS))
			return (event_hash(key) + i) % SHARED_EVENT_ROWS;
	return -1;
}

__verified_once int event_add_shared(__u64 key, __u64 ns, __u64 queued, __u64 whole, __u32 epoch)
{
	int index = event_row_find(key, epoch);
	struct event_row *row = index < 0 ? NULL : event_row_at(epoch, index);
	__u64 bucket;

	if (!row) {
		lose(LOST_EVENT_TABLE);
		return 0;
	}
	atomic_add(row->ns, ns);
	atomic_add(row->runqueue_ns, queued);
	if (!whole)
		return 0;
	bucket = histogram_bucket(whole);
	barrier_var(bucket);
	if (bucket < HISTOGRAM_BUCKETS)
		atomic_add(row->buckets[bucket], 1);
	return peak_raise(&row->max_ns, whole);
}

/* Adds time to an event's row and, unless `whole` is 0, a wait of that length that has ended. */
__verified_once int event_add(__u64 key, __u64 ns, __u64 queued, __u64 whole, __u32 epoch)
{
	__u32 first = SHARED_EVENT_ROWS + bpf_get_smp_processor_id() * CPU_EVENT_ROWS;

	for (__u32 i = 0; epoch < USE_SHARED_ROWS && i < CPU_EVENT_TRIES; i++) {
		struct event_row *row =
			event_row_at(epoch, first + (event_hash(key) + i) % CPU_EVENT_ROWS);
		__u64 bucket;

		if (!row || (row->key && row->key != key))
			continue;
		row->key = key;
		row->ns += ns;
		row->runqueue_ns += queued;
		row->max_ns = later_of(row->max_ns, whole);
		bucket = histogram_bucket(whole);
		barrier_var(bucket);
		if (whole && bucket < HISTOGRAM_BUCKETS)
			row->buckets[bucket]++;
		return 0;
	}
	return event_add_shared(key, ns, queued, whole, epoch);
}

static __always_inline __u64 event_key(const struct task_state *state, __u32 event)
{
	return event | EVENT_ROW_USED | state->auxiliary * EVENT_OF_AUXILIARY;
}

/*
 * A number that differs from one system call on a file to the next. The kernel counts finished
 * reads and writes but not syncs, and the checkpointer syncs many files through one descriptor.
 */
static __always_inline __u64 io_call_signature(struct task_struct *task, const struct pt_regs *regs)
{
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	__u64 fd = regs_syscall_first_argument(regs), calls = 0;
	struct file *file = NULL;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(long), BPF_CORE_READ(table, fd) + fd);
	if (bpf_core_field_exists(task->ioac.syscr))
		calls = task->ioac.syscr + task->ioac.syscw;
	return (__u64)BPF_CORE_READ(file, f_inode) + (calls << 10) + regs_syscall(regs);
}

static __always_inline void io_call_count(struct task_state *state, __u32 rows)
{
	const struct io_call *call = &state->io_call;

	if (state->in_io_call && control.armed && call->ended > call->began)
		event_add(event_key(state, call->event), 0, 0, call->ended - call->began,
			  READ_ONCE(control.epoch) | rows);
	state->in_io_call = false;
}

/* The current task is leaving its CPU. Ends its last call for I/O, or goes on with it, or begins
 * one. */
__verified_once int io_call_follow(struct task_state *state, bool for_io, __u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 signature = io_call_signature(task, task_regs(task));

	if (!state)
		return 0;
	if (state->io_call.signature != signature)
		io_call_count(state, 0);
	if (for_io && !state->in_io_call) {
		state->io_call = (struct io_call){ .signature = signature,
						   .began = now,
						   .event = state->event };
		state->in_io_call = true;
	}
	return 0;
}

static __always_inline __u64 event_began(const struct task_state *state)
{
	return state->in_io_call ? state->io_call.began : state->off_since;
}

#endif
