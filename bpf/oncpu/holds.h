/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Publishes the locks that a member holds while it is off its CPU.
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

/* The array of the member that this CPU is switching out. It is too large for the stack. */
struct array_reading {
	struct array_copy copy;
	__u32 held[ONCPU_MAX_ARRAY_LENGTH]; /* the numbers of the locks that it holds */
	__u32 count;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct array_reading);
} array_readings SEC(".maps");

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

/* Makes the lock the slot's entry `index`, and lists it. */
__noinline int hold_publish(struct oncpu_holds *holds, __u32 slot, __u32 index, __u64 lock)
{
	if (!holds)
		return 0;
	holds->locks[slot % ONCPU_SLOTS][index % ONCPU_MAX_HOLDS] = lock;
	return hold_add(&holds->buckets[ONCPU_HOLD_BUCKET(lock)], ONCPU_HOLD_TAG(lock) | slot);
}

/* The same for the lock whose address is at `from`. Returns 1 if there is one. */
__noinline int listed_publish(struct oncpu_holds *holds, __u32 slot, __u32 index, __u64 from)
{
	__u64 lock;

	if (!user_read(&lock, sizeof(lock), from, NULL) || !lock)
		return 0;
	hold_publish(holds, slot, index, lock);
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

static __always_inline struct array_reading *array_reading(void)
{
	return bpf_map_lookup_elem(&array_readings, &(__u32){ 0 });
}

/* Adds an entry's lock to the reading, if it is held. */
__noinline int array_entry_note(struct array_reading *reading, const struct oncpu_hold_array *array,
				__u32 index)
{
	__u32 number;

	if (!reading || !array)
		return 0;
	number = oncpu_hold_array_number(array, &reading->copy, index);
	if (number)
		reading->held[reading->count++ % ONCPU_MAX_ARRAY_LENGTH] = number;
	return 0;
}

static __always_inline __u32 array_count(const struct oncpu_hold_array *array)
{
	struct array_reading *reading = array->entries ? array_reading() : NULL;
	__u64 bytes = oncpu_hold_array_bytes(array);

	if (!reading)
		return 0;
	reading->count = 0;
	/* The compiler must not check one copy of the size, and pass another. */
	barrier_var(bytes);
	if (bytes > sizeof(reading->copy) ||
	    !user_read(&reading->copy, bytes, array->entries, NULL))
		return 0;
	for (__u32 index = 0; index < ONCPU_MAX_ARRAY_LENGTH && index < array->length; index++)
		array_entry_note(reading, array, index);
	return reading->count;
}

static __always_inline __u32 list_count(const struct oncpu_hold_list *list)
{
	__u32 count;

	if (!list->count || !user_read(&count, sizeof(count), list->count, NULL))
		return 0;
	return count <= list->capacity ? count : 0;
}

/* How many locks the current task holds. For most switches, one read of each record is all. */
static __always_inline __u32 holds_count(const struct hold_records *records)
{
	return array_count(&records->array) + list_count(&records->list);
}

/* Publishes what array_count() has just found, and returns how many locks that is. */
__noinline int array_publish(struct oncpu_holds *holds, __u32 slot, __u64 base)
{
	const struct array_reading *reading = array_reading();

	if (!reading)
		return 0;
	for (__u32 i = 0; i < ONCPU_MAX_ARRAY_LENGTH && i < reading->count; i++)
		hold_publish(holds, slot, i, base + reading->held[i]);
	return reading->count;
}

/* `count` is what holds_count() has just returned. */
static __always_inline void holds_publish(struct oncpu_mapping *mapping, __u32 slot,
					  const struct hold_records *records, __u32 count)
{
	__u32 published = 0, room, listed;

	if (count > ONCPU_MAX_HOLDS)
		__sync_fetch_and_add(&mapping->table.dropped, count - ONCPU_MAX_HOLDS);
	if (records->array.entries)
		published = array_publish(&mapping->holds, slot, records->array.base);
	room = ONCPU_MAX_HOLDS - published;
	listed = count - published;
	for (__u32 age = 0; age < ONCPU_MAX_HOLDS && age < room && age < listed; age++)
		published += listed_publish(&mapping->holds, slot, published,
					    oncpu_hold_list_entry(&records->list, listed, age));
	/* An exchange, so that the caller's next look at the slot comes after this is visible. */
	__sync_lock_test_and_set(&mapping->table.slots[slot].holds, published);
}

#endif
