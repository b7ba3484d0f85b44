// SPDX-License-Identifier: GPL-2.0
/* Publishes the locks on a member's list while the member is off its CPU. */
#include <linux/atomic.h>
#include <linux/kernel.h>
#include <linux/uaccess.h>

#include "hold_list.h"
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

/* The list is the current task's. For most switches, the read of its count is all. */
void oncpu_holds_publish(struct oncpu_mapping *mapping, u32 slot,
			 const struct oncpu_hold_list *list)
{
	struct oncpu_holds *holds = &mapping->holds;
	u32 count, published = 0;

	if (!list->count ||
	    copy_from_user_nofault(&count, u64_to_user_ptr(list->count), sizeof(count)) ||
	    count > list->capacity)
		return;
	if (count > ONCPU_MAX_HOLDS)
		atomic64_add(count - ONCPU_MAX_HOLDS, (atomic64_t *)&mapping->table.dropped);
	for (u32 age = 0; age < ONCPU_MAX_HOLDS && age < count; age++) {
		u64 from = oncpu_hold_list_entry(list, count, age), lock;

		if (copy_from_user_nofault(&lock, u64_to_user_ptr(from), sizeof(lock)) || !lock)
			continue;
		WRITE_ONCE(holds->locks[slot][published++], lock);
		hold_add(&holds->buckets[ONCPU_HOLD_BUCKET(lock)], ONCPU_HOLD_TAG(lock) | slot);
	}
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
