// SPDX-License-Identifier: MIT
/*
 * Counts transactions by their local ids. Each backend numbers its own, and leaves the next number
 * in its slot of the invalidation queue for its successor. So a slot's count runs on through any
 * number of connections, and one that came and went between two readings is counted too.
 */
#include "pgstall/server/transactions.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "pgstall/server/state.h"

#define MAX_SLOTS (1 << 19)
#define MESSAGE_BYTES (4096 * 16)

/* SISeg and ProcState, which are private to sinvaladt.c. A ProcState starts with its pid. */
struct queue_layout {
	uint32_t first_slot, slot_size, next_id;
	uint32_t index_size; /* of an entry of pgprocnos, which follows the slots */
};

static const struct queue_layout until_16 = { 24 + MESSAGE_BYTES, 32, 24, 0 };
static const struct queue_layout from_17 = { 32 + MESSAGE_BYTES, 16, 12, 4 };

#define SLOT_COUNT_OFFSET 16 /* maxBackends, until 16 */

struct transaction_slot {
	uint32_t next_id;
	bool known;
};

/* The slots, if the queue's own account of their number agrees with its size. */
static uint8_t *slots_read(const struct server *server, const struct queue_layout *layout,
			   size_t *count)
{
	const struct region *queue = segment_region(&server->current->segment, "shmInvalBuffer");
	const struct remote *postmaster = &server->postmaster;
	uint64_t first, size;
	uint32_t claimed;
	uint8_t *slots;

	if (!queue || !server->variables.next_transaction)
		return NULL;
	first = queue->span.start + layout->first_slot;
	*count = (queue->span.end - first) / (layout->slot_size + layout->index_size);
	size = *count * layout->slot_size;
	if (!*count || *count > MAX_SLOTS)
		return NULL;
	if (layout->index_size) {
		if (remote_pointer(postmaster, first - sizeof(uint64_t)) != first + size)
			return NULL;
	} else if (!remote_read(postmaster, queue->span.start + SLOT_COUNT_OFFSET, &claimed,
				sizeof(claimed)) ||
		   claimed != *count) {
		return NULL;
	}
	slots = xcalloc(1, size);
	if (remote_read(postmaster, first, slots, size))
		return slots;
	free(slots);
	return NULL;
}

static int by_pid(const void *first, const void *second)
{
	const struct backend_count *a = first, *b = second;

	return (a->pid > b->pid) - (a->pid < b->pid);
}

static uint32_t slot_advance(struct transaction_slot *slot, uint32_t next_id)
{
	/* Ids wrap, and the first of all is 1. */
	int32_t step = (int32_t)((next_id ?: 1) - slot->next_id);
	bool was_known = slot->known;

	*slot = (struct transaction_slot){ .next_id = next_id ?: 1, .known = true };
	return was_known && step > 0 ? step : 0;
}

bool transactions_count(struct transaction_counter *counter, const struct server *server,
			struct backend_count *backends, size_t backend_count, uint64_t *begun)
{
	const struct queue_layout *layout = server->layout->major < 17 ? &until_16 : &from_17;
	size_t count;
	uint8_t *slots = slots_read(server, layout, &count);
	bool counted;

	*begun = 0;
	if (!slots) {
		transactions_close(counter);
		return false;
	}
	/* After a crash every slot starts again. */
	counted = counter->slot_count == count &&
		  counter->generation == server->current->id.dsm_control;
	if (!counted) {
		transactions_close(counter);
		*counter = (struct transaction_counter){ xcalloc(count, sizeof(*counter->slots)),
							 count, server->current->id.dsm_control };
	}
	qsort(backends, backend_count, sizeof(*backends), by_pid);
	for (size_t i = 0; i < count; i++) {
		struct backend_count slot;
		const struct backend_count *owner = &slot;

		memcpy(&slot.pid, slots + i * layout->slot_size, sizeof(slot.pid));
		memcpy(&slot.next_id, slots + i * layout->slot_size + layout->next_id,
		       sizeof(slot.next_id));
		if (slot.pid)
			owner = bsearch(&slot, backends, backend_count, sizeof(slot), by_pid);
		/* What an owner that has just gone did will show at the next reading. */
		if (owner)
			*begun += slot_advance(&counter->slots[i], owner->next_id);
	}
	free(slots);
	return counted;
}

void transactions_close(struct transaction_counter *counter)
{
	free(counter->slots);
	*counter = (struct transaction_counter){ 0 };
}
