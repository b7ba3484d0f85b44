/* SPDX-License-Identifier: GPL-2.0 */
/* The uprobes on LWLockAcquire and hash_search_with_hash_value. */
#ifndef BPF_TRACE_HOT_PROBES_H
#define BPF_TRACE_HOT_PROBES_H

#include "bpf/shared/hot.h"
#include "bpf/trace/meter.h"
#include "bpf/trace/identity.h"

const volatile struct hot_settings hot_settings;

/* User space sizes this by hot_settings.rows. */
HASH_MAP(hot_calls, struct hot_key, struct hot_row, 1);

/* The backends that have the probes, from before they are attached until after they are gone. */
__u32 window_probed[WINDOW_BACKENDS];

#define NOT_COUNTED (~0ULL)
#define TABLE_TAIL_SIZE 87

static __always_inline __u64 hot_epoch(const struct task_state *state)
{
	if (control.hot_exact || state->calibrating)
		return READ_ONCE(control.epoch);
#pragma unroll
	for (int i = 0; i < WINDOW_BACKENDS; i++)
		if (READ_ONCE(control.window[i]) == state->pid)
			return EPOCHS + i;
	return NOT_COUNTED;
}

/* Drops the frames at or below `stack`: an error jumped out of them. */
static __always_inline void hot_unwind(struct task_state *state, __u64 stack)
{
#pragma unroll
	for (__u64 depth = HOT_DEPTH; depth > 0; depth--) {
		if (state->hot_depth == depth && state->hot[depth - 1].stack <= stack) {
			state->hot_depth = depth - 1;
			lose(LOST_HOT_UNMATCHED);
		}
	}
}

static __always_inline struct hot_frame *hot_frame_at(struct task_state *state, __u64 depth)
{
	barrier_var(depth);
	if (depth >= HOT_DEPTH)
		return NULL;
	barrier_var(depth);
	return &state->hot[depth];
}

/* An HTAB from its name pointer on. Its flag comes next, and soon after that the name itself. */
struct table_tail {
	__u64 name;
	bool shared;
	char rest[TABLE_TAIL_SIZE];
};

/* A read of the server's memory costs more than all else here, so this tries to need only one. */
static __always_inline bool table_read(struct hot_key *key, __u64 table)
{
	__u64 start = table + settings.table_name_offset, offset;
	struct table_tail tail;

	if (settings.table_shared_offset == settings.table_name_offset + sizeof(tail.name) &&
	    user_read(&tail, sizeof(tail), start, NULL)) {
		key->shared = tail.shared;
		offset = tail.name - start;
		barrier_var(offset);
		if (offset <= sizeof(tail) - sizeof(key->name))
			return bpf_probe_read_kernel_str(key->name, sizeof(key->name),
							 (char *)&tail + offset) > 0;
	}
	return user_read(&tail.name, sizeof(tail.name), start, NULL) &&
	       user_read(&key->shared, sizeof(bool), table + settings.table_shared_offset, NULL) &&
	       bpf_probe_read_user_str(key->name, sizeof(key->name), (const void *)tail.name) > 0;
}

/* At the entry, this fails for a page of shared memory that the backend is about to fault in. */
static __always_inline bool hot_key_complete(struct hot_key *key)
{
	__u64 address = key->address;

	if (key->function == HOT_HASH_SEARCH) {
		key->address = 0;
		return table_read(key, address);
	}
	if (!user_read(&key->tranche, sizeof(key->tranche), address, NULL))
		return false;
	if (key->tranche == settings.buffer_tranche)
		content_page_read(&key->acquire.page, address);
	return true;
}

/* The stack pointer as it was at the function's first instruction. */
static __always_inline __u64 hot_stack(const struct point_setting *point,
				       const struct pt_regs *regs)
{
	const struct oncpu_rule *rule = &point->detail;
	__u64 stack = REGS_SP(regs);

	if (rule->base == USER_REG_SP && rule->index == ONCPU_REG_NONE && !rule->flags)
		return stack + rule->displacement + rule->offset;
	return rule_apply(rule, regs, NULL);
}

static __always_inline struct hot_row *hot_row_get(struct hot_key *key)
{
	struct hot_row *row = bpf_map_lookup_elem(&hot_calls, key);
	__u64 epoch = key->epoch;
	__u32 used, room = hot_settings.rows;

	barrier_var(epoch);
	if (row || epoch >= EPOCHS + WINDOW_BACKENDS)
		return row;
	used = control.hot_rows[epoch];
	/* Buffers are many, and must not crowd out other locks. */
	if (key->function == HOT_ACQUIRE &&
	    used >= (key->tranche == settings.buffer_tranche ? room - room / 4 : room)) {
		key->address = 0;
		key->acquire.page = (struct buffer_tag){};
		key->folded = true;
		if (used >= room + IDENTITY_ROWS && !bpf_map_lookup_elem(&hot_calls, key))
			key->acquire.identity = (struct identity){ .others = true };
		row = bpf_map_lookup_elem(&hot_calls, key);
		if (row)
			return row;
	}
	atomic_add(control.hot_rows[epoch], 1);
	return row_get(&hot_calls, key);
}

/* Counts a call in its row, which it returns. `key` has its epoch, and is changed. */
static __always_inline struct hot_row *hot_count(const struct task_state *state,
						 struct hot_key *key)
{
	struct hot_row *row;

	if (!hot_key_complete(key)) {
		/* At a call's entry, the backend may have yet to touch the page that has its lock.
		 */
		lose(hot_settings.timed ? LOST_MEMORY_READS : LOST_HOT_UNMATCHED);
		return NULL;
	}
	row = hot_row_get(key);
	if (!row) {
		lose(LOST_HOT_TABLE);
		return NULL;
	}
	atomic_add(row->calls, 1);
	row->pid = state->pid;
	return row;
}

SEC("uprobe")
int BPF_KPROBE(hot_entry, __u64 argument)
{
	const struct point_setting *point = probe_setting(ctx);
	struct task_state *state = probe_enter();
	struct hot_frame *frame;
	__u64 stack, epoch;

	meter_count(point->meter);
	if (!state)
		return 0;
	epoch = hot_epoch(state);
	if (epoch == NOT_COUNTED) {
		state->hot_depth = 0;
		return probe_leave(state);
	}
	stack = hot_stack(point, ctx);
	hot_unwind(state, stack);
	frame = hot_frame_at(state, state->hot_depth);
	if (!frame) {
		lose(LOST_HOT_UNMATCHED);
		return probe_leave(state);
	}
	__builtin_memset(&frame->key, 0, sizeof(frame->key));
	frame->key.address = argument;
	frame->key.function = point->function;
	if (point->function == HOT_ACQUIRE)
		waiter_identity_read(state, &frame->key.acquire.identity, ctx, point);
	if (!hot_settings.timed) {
		frame->key.epoch = epoch;
		hot_count(state, &frame->key);
		return probe_leave(state);
	}
	frame->stack = stack;
	frame->blocked = false;
	state->hot_depth++;
	mark_take(state, &frame->begin);
	return probe_leave(state);
}

/* Runs on a return instruction or, as a return probe, just after one. */
SEC("uprobe")
int hot_return(struct pt_regs *regs)
{
	const struct point_setting *point = probe_setting(regs);
	struct task_state *state = probe_enter();
	struct mark end = {};
	struct hot_frame *frame;
	struct hot_row *row;
	__u64 stack;

	if (!state)
		return 0;
	mark_take(state, &end);
	stack = hot_stack(point, regs);
	hot_unwind(state, stack - 1);
	frame = hot_frame_at(state, state->hot_depth - 1);
	if (!frame || frame->stack != stack)
		return probe_leave(state);
	state->hot_depth--;
	frame->key.epoch = hot_epoch(state);
	if (frame->key.epoch == NOT_COUNTED)
		return probe_leave(state);
	row = hot_count(state, &frame->key);
	if (!row)
		return probe_leave(state);
	atomic_add(row->cpu_ns, end.cpu_ns - frame->begin.cpu_ns);
	if (frame->blocked)
		atomic_add(row->blocked, 1);
	counters_record(row->counters, &frame->begin, &end);
	return probe_leave(state);
}

#endif
