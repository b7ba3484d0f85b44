// SPDX-License-Identifier: GPL-2.0
/* Publishes the locks that a member holds while it is off its CPU. */
#include <linux/atomic.h>
#include <linux/kernel.h>
#include <linux/uaccess.h>

#include "holds.h"

static void hold_add(struct oncpu_hold_bucket *bucket, u32 entry)
{
	for (int way = 0; way < ONCPU_HOLD_WAYS; way++)
		if (!READ_ONCE(bucket->ways[way]) && !cmpxchg(&bucket->ways[way], 0, entry))
			return;
	atomic_inc((atomic_t *)&bucket->unlisted);
}

/* Nobody else changes a way that names our slot. A hold that is in no way was only counted. */
static void hold_remove(struct oncpu_hold_bucket *bucket, u32 entry)
{
	for (int way = 0; way < ONCPU_HOLD_WAYS; way++)
		if (READ_ONCE(bucket->ways[way]) == entry) {
			WRITE_ONCE(bucket->ways[way], 0);
			return;
		}
	atomic_dec((atomic_t *)&bucket->unlisted);
}

/* Lists a lock after the slot's first `published`. Returns how many there are now. */
static u32 hold_publish(struct oncpu_holds *holds, u32 slot, u32 published, u64 lock)
{
	WRITE_ONCE(holds->locks[slot][published], lock);
	hold_add(&holds->buckets[ONCPU_HOLD_BUCKET(lock)], ONCPU_HOLD_TAG(lock) | slot);
	return published + 1;
}

static u32 array_publish(struct oncpu_holds *holds, u32 slot, const struct oncpu_hold_array *array)
{
	struct array_copy copy;
	u32 published = 0;

	BUILD_BUG_ON(ONCPU_MAX_ARRAY_LENGTH > ONCPU_MAX_HOLDS);
	if (copy_from_user_nofault(&copy, u64_to_user_ptr(array->entries),
				   min_t(u32, oncpu_hold_array_bytes(array), sizeof(copy))))
		return 0;
	for (u32 index = 0; index < array->length; index++) {
		u32 number = oncpu_hold_array_number(array, &copy, index);

		if (number)
			published = hold_publish(holds, slot, published, array->base + number);
	}
	return published;
}

/* For most switches, the read of the list's count is all. */
static u32 list_publish(struct oncpu_mapping *mapping, u32 slot, u32 published,
			const struct oncpu_hold_list *list)
{
	u32 count, room = ONCPU_MAX_HOLDS - published;

	if (copy_from_user_nofault(&count, u64_to_user_ptr(list->count), sizeof(count)) ||
	    count > list->capacity)
		return published;
	if (count > room)
		atomic64_add(count - room, (atomic64_t *)&mapping->table.dropped);
	for (u32 age = 0; age < room && age < count; age++) {
		u64 from = oncpu_hold_list_entry(list, count, age), lock;

		if (!copy_from_user_nofault(&lock, u64_to_user_ptr(from), sizeof(lock)) && lock)
			published = hold_publish(&mapping->holds, slot, published, lock);
	}
	return published;
}

/* The records are the current task's. */
void oncpu_holds_publish(struct oncpu_mapping *mapping, u32 slot,
			 const struct hold_records *records)
{
	u32 published = 0;

	if (records->array.entries)
		published = array_publish(&mapping->holds, slot, &records->array);
	if (records->list.count)
		published = list_publish(mapping, slot, published, &records->list);
	/* Readers load the count before the locks. */
	smp_store_release(&mapping->table.slots[slot].holds, published);
}

void oncpu_holds_withdraw(struct oncpu_mapping *mapping, u32 slot)
{
	u32 count = mapping->table.slots[slot].holds;

	WRITE_ONCE(mapping->table.slots[slot].holds, 0);
	while (count--) {
		u64 lock = mapping->holds.locks[slot][count];

		hold_remove(&mapping->holds.buckets[ONCPU_HOLD_BUCKET(lock)],
			    ONCPU_HOLD_TAG(lock) | slot);
	}
}
