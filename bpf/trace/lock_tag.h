/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the heavyweight lock for which a backend wants a LockManager partition. */
#ifndef BPF_TRACE_LOCK_TAG_H
#define BPF_TRACE_LOCK_TAG_H

#include "bpf/shared/lock_tags.h"
#include "bpf/trace/task.h"

#define LOCK_LIST_STEPS 64

const volatile struct lock_tag_settings lock_tag_settings;

struct tag_search {
	struct raw_lock_tag tag;
	__u32 partition;
	__u32 distinct; /* 0, 1, or more if the candidates disagree */
};

static __always_inline __u32 rotate_left(__u32 word, int bits)
{
	return word << bits | word >> (32 - bits);
}

/* What PostgreSQL's hash_bytes(), a variant of lookup3, gives for 16 bytes. */
static __always_inline __u32 lock_tag_hash(const struct raw_lock_tag *tag)
{
	const int mixing[] = { 4, 6, 8, 16, 19, 4 }, closing[] = { 14, 11, 25, 16, 4, 14, 24 };
	const __u32 seed = 0x9e3779b9 + sizeof(*tag) + 3923095;
	__u32 state[3] = { seed + tag->words[0], seed + tag->words[1], seed + tag->words[2] };

#pragma unroll
	for (int i = 0; i < 6; i++) {
		__u32 *last = &state[(i + 2) % 3];

		state[i % 3] = (state[i % 3] - *last) ^ rotate_left(*last, mixing[i]);
		*last += state[(i + 1) % 3];
	}
	state[0] += tag->words[3];
#pragma unroll
	for (int i = 0; i < 7; i++) {
		__u32 last = state[(i + 1) % 3];

		state[(i + 2) % 3] = (state[(i + 2) % 3] ^ last) - rotate_left(last, closing[i]);
	}
	return state[2];
}

/* Counts `address` if it holds a tag of the partition and then its hash, as a LOCALLOCK does. */
__verified_once int local_lock_consider(struct tag_search *search, __u64 address)
{
	struct {
		struct raw_lock_tag tag;
		__u32 mode, hash;
	} local;
	__u32 differences = 0;

	_Static_assert(sizeof(local) == LOCAL_LOCK_HASH_OFFSET + sizeof(local.hash), "LOCALLOCK");
	if (!search || address % sizeof(long) || address < LOWEST_POINTER ||
	    address >= HIGHEST_POINTER || !user_read(&local, sizeof(local), address, NULL) ||
	    local.hash % lock_tag_settings.partition_count != search->partition ||
	    local.hash != lock_tag_hash(&local.tag))
		return 0;
#pragma unroll
	for (int i = 0; i < LOCK_TAG_WORDS; i++)
		differences |= local.tag.words[i] ^ search->tag.words[i];
	search->distinct += !search->distinct || differences;
	search->tag = local.tag;
	return 0;
}

/*
 * The caller needs its LOCALLOCK after the call, so a saved register or its frame has the address.
 * The frame comes second, since its unused slots keep the addresses of earlier locks.
 */
static __always_inline bool local_lock_find(struct tag_search *search, const struct pt_regs *caller,
					    __u64 frame_size)
{
	__u64 word;

#pragma unroll
	for (int i = 0; i < SAVED_REGISTERS; i++)
		local_lock_consider(search, REGS_SAVED(caller, i));
	if (search->distinct)
		return search->distinct == 1;

	frame_size = frame_size ?: REGS_FRAME(caller) - REGS_SP(caller);
	/* With part of the frame unseen, an old address could pass for the only one. */
	if (frame_size > LOCK_TAG_FRAME_WORDS * sizeof(word))
		return false;
	for (__u64 i = 0; i < LOCK_TAG_FRAME_WORDS && i * sizeof(word) < frame_size; i++) {
		if (!user_read(&word, sizeof(word), REGS_SP(caller) + i * sizeof(word), NULL))
			return false;
		local_lock_consider(search, word);
	}
	return search->distinct == 1;
}

/*
 * LockReleaseAll takes a partition once for all of the backend's locks in it, so each is equally
 * the cause. Drawing one by lot shares the waits among them and keeps the sum exact.
 */
__verified_once int listed_lock_draw(struct tag_search *search)
{
	__u64 head, link, next, drawn = 0;

	if (!search || !user_read(&head, sizeof(head), lock_tag_settings.proc_pointer, NULL))
		return false;
	head += lock_tag_settings.lock_lists_offset + search->partition * LOCK_LIST_HEAD_SIZE;
	link = head;
	for (__u32 seen = 1; seen <= LOCK_LIST_STEPS; seen++) {
		__u64 chosen;

		if (!user_read(&next, sizeof(next), link + sizeof(link), NULL) || next == head)
			break;
		link = next;
		/* Without a branch, or the verifier would follow every outcome. */
		chosen = -(((__u64)(bpf_get_prandom_u32() % seen) - 1) >> 63);
		barrier_var(chosen);
		drawn ^= (drawn ^ link) & chosen;
	}
	/* Another backend may be adding to the list, but what is on it stays until we release it.
	 */
	return drawn && user_read(&next, sizeof(next), drawn - PROC_LOCK_LINK_OFFSET, NULL) &&
	       user_read(&search->tag, sizeof(search->tag), next, NULL) &&
	       lock_tag_hash(&search->tag) % lock_tag_settings.partition_count == search->partition;
}

static __always_inline bool caller_holds(const volatile struct lock_tag_caller *function, __u64 ip)
{
	return ip - function->start < function->size;
}

/* The verifier takes a bare pt_regs in a global function's arguments for the probe's context. */
struct caller_regs {
	struct pt_regs regs;
};

__verified_once int lock_tag_search(const struct caller_regs *wrapped, __u64 lock,
				    struct raw_lock_tag *tag)
{
	const struct pt_regs *caller = (const void *)wrapped;
	struct tag_search search = {};
	__u64 first, frame_size = 0;
	bool found = false;

	if (!caller || !tag ||
	    !user_read(&first, sizeof(first), lock_tag_settings.lwlocks_pointer, NULL))
		return false;
	lock = (lock - first - lock_tag_settings.partitions_offset) / LOCK_PARTITION_STRIDE;
	if (lock >= lock_tag_settings.partition_count)
		return false;
	search.partition = lock;

#pragma unroll
	for (int i = 0; i < LOCK_TAG_CALLERS; i++) {
		if (caller_holds(&lock_tag_settings.with_local_lock[i], REGS_IP(caller))) {
			frame_size = lock_tag_settings.with_local_lock[i].frame_size;
			found = true;
		}
	}
	if (found)
		found = local_lock_find(&search, caller, frame_size);
	else if (caller_holds(&lock_tag_settings.release_all, REGS_IP(caller)))
		found = listed_lock_draw(&search);
	if (found)
		*tag = search.tag;
	return found;
}

/*
 * For the current task, which waits for the partition at `lock`. `caller` has ip, sp and the saved
 * registers as they will be when LWLockAcquire returns. False if the tag is not certain.
 */
static __always_inline bool lock_tag_find(const struct pt_regs *caller, __u64 lock,
					  struct raw_lock_tag *tag)
{
	return lock_tag_search((const void *)caller, lock, tag);
}

#endif
