/* SPDX-License-Identifier: GPL-2.0 */
/* Tells from a task's registers which spinlock it holds. */
#ifndef BPF_TRACE_SECTIONS_H
#define BPF_TRACE_SECTIONS_H

#include "bpf/trace/task.h"

/* From the vDSO through libc and the server to an extension is five. */
#define UNWIND_DEPTH 6

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, CODE_ENTRIES);
	__type(key, __u32);
	__type(value, struct code_entry);
} code SEC(".maps");

struct code_mappings shared_mappings;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, struct code_mappings);
} private_mappings SEC(".maps");

__verified_once int mapping_find(const struct code_mappings *all, __u64 ip,
				 struct code_mapping *found)
{
	if (!all || !found)
		return false;
	for (__u32 i = 0; i < MAX_MAPPINGS && i < all->count; i++) {
		if (ip >= all->mappings[i].start && ip < all->mappings[i].end) {
			*found = all->mappings[i];
			return true;
		}
	}
	return false;
}

__verified_once int code_search(__u32 first, __u32 count, __u64 address, struct code_entry *found)
{
	if (!found)
		return false;
	for (int step = 0; step < CODE_SEARCH_STEPS && count; step++) {
		__u32 half = count / 2, middle = first + half;
		const struct code_entry *entry = bpf_map_lookup_elem(&code, &middle);
		__u64 above;

		if (!entry)
			return false;
		if (address - entry->start < entry->end - entry->start) {
			*found = *entry;
			return true;
		}
		/* Without a branch, or the verifier would follow every path of the search. */
		above = (entry->start - address) >> 63;
		barrier_var(above);
		first += above * (half + 1);
		count = (count - above) / 2;
	}
	return false;
}

/* The entry of one kind for `ip`, with its rule moved to where the file is loaded. */
__verified_once int code_find(__u32 pid, __u64 ip, __u32 kind, struct code_entry *found)
{
	struct code_mapping mapping = {};
	__u32 first = 0, count = 0;

	if (!found)
		return false;
	if (!mapping_find(&shared_mappings, ip, &mapping)) {
		const struct code_mappings *own =
			control.private_mappings ? bpf_map_lookup_elem(&private_mappings, &pid)
						 : NULL;

		if (!own || !mapping_find(own, ip, &mapping))
			return false;
	}
#pragma unroll
	for (__u32 i = 0; i < CODE_KIND_COUNT; i++) {
		__u32 chosen = -((((__u64)kind ^ i) - 1) >> 63);

		barrier_var(chosen);
		first |= mapping.first[i] & chosen;
		count |= mapping.count[i] & chosen;
	}
	if (!code_search(first, count, ip - mapping.bias, found))
		return false;
	if (kind != CODE_FRAME && found->lock.base == ONCPU_REG_NONE)
		found->lock.displacement += mapping.bias;
	return true;
}

/* Turns `regs` into what the caller will see when the function returns. */
static __always_inline bool frame_unwind(const struct code_entry *entry, struct pt_regs *regs,
					 struct task_struct *remote)
{
	__u64 cfa = register_read(regs, entry->reg) + entry->frame.cfa_offset;

	/* Or a caller's loop keeps the address of each saved register on the stack. */
	barrier_var(regs);
#pragma unroll
	for (int i = 0; i < SAVED_REGISTERS; i++)
		if (entry->frame.saved[i])
			user_read(&REGS_SAVED(regs, i), sizeof(long), cfa + entry->frame.saved[i],
				  remote);
	REGS_SP(regs) = cfa;
	return link_follow(regs) ||
	       user_read(&REGS_IP(regs), sizeof(long), return_address_slot(cfa), remote);
}

/* The lock that a rule points at, or 0 if it is not even locked. */
static __always_inline __u64 lock_locate(const struct oncpu_rule *rule, const struct pt_regs *regs,
					 struct task_struct *remote)
{
	__u64 lock = rule_apply(rule, regs, remote);
	spinlock_word word;

	return user_read(&word, sizeof(word), lock, remote) && word ? lock : 0;
}

/*
 * The spinlock that a task holds, or 0. The stack is unwound and not searched, since it keeps the
 * return addresses of calls that ended long ago. `regs` is room to work in.
 */
static __always_inline __u64 spinlock_held(__u32 pid, const struct pt_regs *user,
					   struct pt_regs *regs, struct task_struct *remote)
{
	struct code_entry entry = {};

	if (!regs_in_syscall(user) && code_find(pid, REGS_IP(user), CODE_SECTION, &entry)) {
		if ((spinlock_word)register_read(user, entry.reg))
			return 0;
		return lock_locate(&entry.lock, user, remote);
	}
	if (!code_find(pid, REGS_IP(user), CODE_FRAME, &entry))
		return 0;
	bpf_probe_read_kernel(regs, sizeof(*regs), user);
	for (int depth = 0; depth < UNWIND_DEPTH; depth++) {
		if (!frame_unwind(&entry, regs, remote))
			return 0;
		if (code_find(pid, REGS_IP(regs), CODE_CALL, &entry))
			return lock_locate(&entry.lock, regs, remote);
		if (!code_find(pid, REGS_IP(regs) - 1, CODE_FRAME, &entry))
			return 0;
	}
	return 0;
}

__verified_once __u64 spinlock_held_here(struct task_state *state)
{
	if (!state)
		return 0;
	return spinlock_held(state->pid, task_regs(bpf_get_current_task_btf()),
			     (struct pt_regs *)state->unwinders[0].regs, NULL);
}

#endif
