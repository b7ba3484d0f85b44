/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Publishes the locks on a member's list while the member is off its CPU.
 *
 * The functions for one bucket are global, so that the verifier follows each once rather than for
 * every entry of a list.
 */
#ifndef BPF_ONCPU_HOLDS_H
#define BPF_ONCPU_HOLDS_H

#include "bpf/oncpu/kernel.h"
#include "bpf/lib/barrier.h"
#include "bpf/lib/user_memory.h"
#include "kmod/hold_list.h"

__noinline int hold_add(struct oncpu_hold_bucket *bucket, __u32 entry)
{
	if (!bucket)
		return 0;
	for (int way = 0; way < ONCPU_HOLD_WAYS; way++)
		if (!bucket->ways[way] &&
		    !__sync_val_compare_and_swap(&bucket->ways[way], 0, entry))
			return 0;
	__sync_fetch_and_add(&bucket->unlisted, 1);
	return 0;
}

/* Nobody else changes a way that names our slot. A hold that is in no way was only counted. */
__noinline int hold_remove(struct oncpu_hold_bucket *bucket, __u32 entry)
{
	if (!bucket)
		return 0;
	for (int way = 0; way < ONCPU_HOLD_WAYS; way++)
		if (bucket->ways[way] == entry) {
			WRITE_ONCE(bucket->ways[way], 0);
			return 0;
		}
	__sync_fetch_and_add(&bucket->unlisted, -1);
	return 0;
}

/* Copies the lock's address at `from` to the slot's entry `index`, and lists it. 1 if it did. */
__noinline int hold_publish(struct oncpu_holds *holds, __u32 slot, __u32 index, __u64 from)
{
	__u64 lock;

	if (!holds || !user_read(&lock, sizeof(lock), from, NULL) || !lock)
		return 0;
	holds->locks[slot % ONCPU_SLOTS][index % ONCPU_MAX_HOLDS] = lock;
	hold_add(&holds->buckets[ONCPU_HOLD_BUCKET(lock)], ONCPU_HOLD_TAG(lock) | slot);
	return 1;
}

static __always_inline void holds_withdraw(struct oncpu_mapping *mapping, __u32 slot)
{
	__u32 *published = &mapping->table.slots[slot].holds, count;

	if (!READ_ONCE(*published))
		return;
	/* A member can be removed as it is switched in: only one of the two gets the count. */
	count = __sync_lock_test_and_set(published, 0);
	for (__u32 i = 0; i < ONCPU_MAX_HOLDS && i < count; i++) {
		__u64 lock = mapping->holds.locks[slot][i];

		hold_remove(&mapping->holds.buckets[ONCPU_HOLD_BUCKET(lock)],
			    ONCPU_HOLD_TAG(lock) | slot);
	}
}

/* How many locks the current task holds. For most switches this one read is all. */
static __always_inline __u32 holds_count(const struct oncpu_hold_list *list)
{
	__u32 count;

	if (!list->count || !user_read(&count, sizeof(count), list->count, NULL))
		return 0;
	return count <= list->capacity ? count : 0;
}

static __always_inline void holds_publish(struct oncpu_mapping *mapping, __u32 slot,
					  const struct oncpu_hold_list *list, __u32 count)
{
	__u32 published = 0;

	if (count > ONCPU_MAX_HOLDS)
		__sync_fetch_and_add(&mapping->table.dropped, count - ONCPU_MAX_HOLDS);
	for (__u32 age = 0; age < ONCPU_MAX_HOLDS && age < count; age++)
		published += hold_publish(&mapping->holds, slot, published,
					  oncpu_hold_list_entry(list, count, age));
	/* An exchange, so that the caller's next look at the slot comes after this is visible. */
	__sync_lock_test_and_set(&mapping->table.slots[slot].holds, published);
}

#endif
