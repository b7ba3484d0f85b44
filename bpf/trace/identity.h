/* SPDX-License-Identifier: GPL-2.0 */
/* Who the current task is, how it got where it is, and which page a buffer's lock stands for. */
#ifndef BPF_TRACE_IDENTITY_H
#define BPF_TRACE_IDENTITY_H

#include "bpf/trace/sections.h"

/* A frame pointer further than this above the stack pointer is some other number. */
#define LARGEST_FRAME (1 << 20)

#define LAST_FORK 3

#define HASH_MULTIPLIER 0x9e3779b97f4a7c15ULL

/* User space shrinks this when no stacks are wanted. */
HASH_MAP(stacks, __u32, struct stack, STACKS);

/* What the hashes in identities stand for. User space shrinks this when none are wanted. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, CONNECTIONS);
	__type(key, __u64);
	__type(value, struct connection);
} connections SEC(".maps");

static __always_inline __u64 hash_add(__u64 hash, __u64 word)
{
	return (hash ^ word ^ hash >> 29) * HASH_MULTIPLIER;
}

/* Goes up one frame. */
__verified_once int stack_step(struct unwinder *unwinder, __u32 pid)
{
	struct code_entry entry = {};
	struct pt_regs *regs;
	struct frame_record record;

	if (!unwinder)
		return false;
	regs = (struct pt_regs *)unwinder->regs;
	if (regs_have_stack_pointer(regs) && code_find(pid, REGS_IP(regs) - 1, CODE_FRAME, &entry))
		return frame_unwind(&entry, regs, NULL);
	if (!settings.frame_pointers || REGS_FRAME(regs) - REGS_SP(regs) > LARGEST_FRAME ||
	    !user_read(&record, sizeof(record), REGS_FRAME(regs), NULL))
		return false;
	frame_record_follow(regs, &record);
	return true;
}

__verified_once int stack_store(struct task_state *state, __u64 in_probe, __u64 hash)
{
	__u32 id = hash >> 32 | 1;
	struct stack *stored;

	if (!state)
		return 0;
	stored = row_get(&stacks, &id);
	if (stored && !stored->hash) {
		bpf_probe_read_kernel(stored, sizeof(*stored),
				      in_probe ? &state->unwinders[1].stack
					       : &state->unwinders[0].stack);
		stored->pid = state->pid;
		/* Another CPU that sees this hash gives out the id, so the row must be whole. */
		store_release(stored->hash, hash);
	}
	if (stored && stored->hash == hash)
		return id;
	lose(LOST_STACK_TABLE);
	return 0;
}

/* Follows the return address in the unwinder's registers outwards. Returns the stack's id. */
__verified_once int stack_walk(struct task_state *state, struct unwinder *unwinder, __u64 in_probe)
{
	__u64 hash = 1;

	if (!state || !unwinder)
		return 0;
	__builtin_memset(&unwinder->stack, 0, sizeof(unwinder->stack));
	for (int depth = 0; depth < STACK_DEPTH; depth++) {
		__u64 ip = REGS_IP((struct pt_regs *)unwinder->regs);

		unwinder->stack.frames[depth] = ip;
		hash = hash_add(hash, ip);
		if (!stack_step(unwinder, state->pid))
			break;
	}
	return stack_store(state, in_probe, hash | 1);
}

/* Bytes after the end of a name can give one connection two hashes. Their rows merge later. */
static __always_inline __u64 connection_hash(const struct connection *connection)
{
	__u64 hash = 1;

	if (settings.database_offset)
		hash = hash_add(hash, connection->database);
	if (settings.user_offset)
		hash = hash_add(hash, connection->user);
	if (settings.backend_type_offset)
		hash = hash_add(hash, connection->backend_type);
	if (settings.client_offset) {
		hash = hash_add(hash, (__u64)connection->family << 32 | connection->ipv4);
		hash = hash_add(hash_add(hash, connection->ipv6[0]), connection->ipv6[1]);
	}
	if (settings.application_offset)
		for (int i = 0; i < 8; i++)
			hash = hash_add(hash, connection->application[i]);
	return hash | 1;
}

static __always_inline void connection_read(struct task_state *state, struct identity *identity)
{
	struct connection *connection = &state->connection;
	__u64 hash; /* Linux 6.1 refuses a key behind a global function's pointer */

	if (!user_read(connection, __builtin_offsetof(struct connection, application), state->entry,
		       NULL))
		return;
	if (settings.application_offset) {
		if (!state->application)
			user_read(&state->application, sizeof(__u64),
				  state->entry + settings.application_offset, NULL);
		if (!user_read(connection->application, sizeof(connection->application),
			       state->application, NULL))
			return;
	}
	identity->connection = hash = connection_hash(connection);
	if (!bpf_map_lookup_elem(&connections, &hash))
		bpf_map_update_elem(&connections, &hash, connection, BPF_NOEXIST);
}

static __always_inline void identity_read_with(struct task_state *state, struct identity *identity)
{
	/* A process keeps the entry that it gets as it starts. */
	if (!state->entry)
		user_read(&state->entry, sizeof(__u64), settings.backend_entry_pointer, NULL);
	if (!state->entry)
		return;
	if (settings.query_id_offset)
		user_read(&identity->query_id, sizeof(__u64),
			  state->entry + settings.query_id_offset, NULL);
	if (settings.database_offset | settings.user_offset | settings.backend_type_offset |
	    settings.application_offset | settings.client_offset)
		connection_read(state, identity);
}

/* The parts of the current backend's pg_stat_activity row that were asked for. */
__verified_once int identity_read(struct identity *identity)
{
	struct task_state *state;

	if (!identity)
		return 0;
	*identity = (struct identity){};
	if (!settings.backend_entry_pointer)
		return 0;
	state = task_find(bpf_get_current_task_btf());
	if (state)
		identity_read_with(state, identity);
	return 0;
}

/* Describes the current task from a scheduler or fault hook, as a holder. */
__verified_once int identity_read_holder(struct task_state *state, struct identity *identity)
{
	struct pt_regs *regs;

	if (!state || !identity)
		return 0;
	identity_read(identity);
	if (!settings.stacks)
		return 0;
	regs = (struct pt_regs *)state->unwinders[0].regs;
	bpf_probe_read_kernel(regs, sizeof(*regs), task_regs(bpf_get_current_task_btf()));
	REGS_IP(regs)++; /* like a return address, which lies just past its instruction */
	identity->stack = stack_walk(state, &state->unwinders[0], false);
	return 0;
}

/* Puts the registers of the probed function's caller into the probes' unwinder. */
static __always_inline struct pt_regs *
probe_caller(struct task_state *state, const struct pt_regs *at, const struct point_setting *point)
{
	struct pt_regs *regs = (struct pt_regs *)state->unwinders[1].regs;

	if (!point->frame.end)
		return NULL;
	bpf_probe_read_kernel(regs, sizeof(*regs), at);
	return frame_unwind(&point->frame, regs, NULL) ? regs : NULL;
}

/* Describes the current task from a uprobe. `identity` starts out as zeroes. */
static __always_inline void waiter_identity_read(struct task_state *state,
						 struct identity *identity,
						 const struct pt_regs *at,
						 const struct point_setting *point)
{
	if (settings.backend_entry_pointer)
		identity_read(identity);
	if (settings.stacks && probe_caller(state, at, point))
		identity->stack = stack_walk(state, &state->unwinders[1], true);
}

static __always_inline void buffer_tag_read(struct buffer_tag *page, __u64 descriptor)
{
	user_read(page, sizeof(*page), descriptor, NULL);
	/* An empty buffer has no relation, and no valid fork either. */
	if (page->relfilenode && page->fork > LAST_FORK) {
		*page = (struct buffer_tag){};
		lose(LOST_IMPOSSIBLE_VALUES);
	}
}

/* The page in the buffer whose descriptor holds `lock`. It is read now: buffers are reused. */
__verified_once int page_read(struct buffer_tag *page, __u64 lock)
{
	__u64 first = 0, size = settings.buffer_descriptor_size;
	__u64 all;

	if (!page || !size)
		return 0;
	all = buffers_locate(&first);
	if (lock - first < all)
		buffer_tag_read(page, lock - (lock - first) % size);
	return 0;
}

/* Like page_read() but with one read, for a lock that is known to be a buffer's content lock. */
static __always_inline void content_page_read(struct buffer_tag *page, __u64 lock)
{
	if (settings.buffer_descriptor_size)
		buffer_tag_read(page, lock - settings.content_lock_offset);
}

#endif
