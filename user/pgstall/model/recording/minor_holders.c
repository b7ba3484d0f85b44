// SPDX-License-Identifier: MIT
/* Finds the time that sets a snapshot's greatest holders apart, and sums those below it. */
#include "pgstall/model/recording/minor_holders.h"

#include "base/alloc.h"

static int by_time(const void *first, const void *second)
{
	return DESCENDING(*(const uint64_t *)first, *(const uint64_t *)second);
}

/* That of the greatest holder for which there is no room, or 0 if there is room for all. */
static uint64_t minor_time(const struct snapshot *snapshot, size_t room)
{
	uint64_t *times = NULL, minor_ns = 0;
	const struct lock_row *row;
	size_t count = 0;

	for_each_row(row, snapshot->locks)
		for (size_t i = 0; i < row->holder_count; i++)
			if (row->holders[i].pid)
				*ARRAY_APPEND(times, count) = row->holders[i].wait_ns;
	if (count > room) {
		qsort(times, count, sizeof(*times), by_time);
		minor_ns = times[room];
	}
	free(times);
	return minor_ns;
}

static void pids_forget(struct lock_row *row, uint64_t minor_ns)
{
	struct holder *holders = row->holders;
	bool named[HOLDER_STATE_COUNT] = { false };
	size_t count = row->holder_count;

	row->holders = NULL;
	row->holder_count = 0;
	for (struct holder *holder = holders; count--; holder++) {
		if (holder->wait_ns <= minor_ns && named[holder->state])
			holder->pid = holder->inner_pid = 0;
		named[holder->state] |= holder->pid;
		lock_add_holding(row, *holder);
	}
	free(holders);
	lock_parts_rank(row);
}

void snapshot_keep_holder_pids(struct snapshot *snapshot, size_t room)
{
	uint64_t minor_ns = minor_time(snapshot, room);
	struct lock_row *row;

	if (minor_ns)
		for_each_row(row, snapshot->locks)
			pids_forget(row, minor_ns);
}
