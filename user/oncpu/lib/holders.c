// SPDX-License-Identifier: MIT
/* Finds the members that left their CPUs with a lock on their lists. */
#include <sched.h>

#include "oncpu/lib/handle.h"

/* Tags are shared by many addresses, so a way only suggests a slot. */
static bool slot_holds(const struct oncpu *oncpu, uint32_t slot, uint64_t lock)
{
	uint32_t count = load(oncpu->table->slots[slot].holds);

	for (uint32_t i = 0; i < count && i < ONCPU_MAX_HOLDS; i++)
		if (load(oncpu->holds->locks[slot][i]) == lock)
			return true;
	return false;
}

/* A sleeper makes any help to the others useless. One that waits for our CPU can be helped. */
static bool matters_more(const struct oncpu_task *task, const struct oncpu_task *chosen)
{
	if (!chosen->id || task->state == ONCPU_SLEEPING)
		return true;
	return chosen->state != ONCPU_SLEEPING && task->cpu == (uint32_t)sched_getcpu();
}

static void holder_add(const struct oncpu *oncpu, uint32_t slot, uint64_t lock,
		       struct oncpu_holders *holders)
{
	uint64_t id = load(oncpu->table->slots[slot].word) & ~ONCPU_STATE_MASK;
	struct oncpu_task task;

	if (!oncpu_task(oncpu, id, &task) || task.state == ONCPU_RUNNING ||
	    !slot_holds(oncpu, slot, lock))
		return;
	if (task.state == ONCPU_SLEEPING)
		holders->sleeping++;
	else
		holders->preempted++;
	if (matters_more(&task, &holders->task))
		holders->task = task;
}

static bool is_among(uint32_t slot, const uint32_t *slots, int count)
{
	for (int i = 0; i < count; i++)
		if (slots[i] == slot)
			return true;
	return false;
}

bool oncpu_holders(const struct oncpu *oncpu, const volatile void *lock,
		   struct oncpu_holders *holders)
{
	uint64_t address = (uintptr_t)lock;
	const struct oncpu_hold_bucket *bucket;
	uint32_t seen[ONCPU_HOLD_WAYS];
	int seen_count = 0;

	*holders = (struct oncpu_holders){ 0 };
	if (!oncpu->holds)
		return false;
	bucket = &oncpu->holds->buckets[ONCPU_HOLD_BUCKET(address)];
	for (int way = 0; way < ONCPU_HOLD_WAYS; way++) {
		uint32_t slot = load(bucket->ways[way]) ^ ONCPU_HOLD_TAG(address);

		/* A member that holds a lock twice is in two ways. */
		if (slot >= ONCPU_SLOTS || is_among(slot, seen, seen_count))
			continue;
		seen[seen_count++] = slot;
		holder_add(oncpu, slot, address, holders);
	}
	holders->unlisted = load(bucket->unlisted);
	return holders->preempted || holders->sleeping || holders->unlisted;
}
