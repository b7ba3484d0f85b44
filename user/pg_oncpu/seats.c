// SPDX-License-Identifier: MIT
/*
 * Limits how many processes spin for one lock at once.
 *
 * A seat holds the time at which its spin must be over. With a count instead, spinners that had
 * lost their CPUs would go on keeping out those that have one.
 */
#include "postgres.h"

#include "pg_oncpu/seats.h"
#include "pg_oncpu/shared.h"

bool seat_take(struct seat *seat, const void *lock, uint64 now, uint64 length_ns)
{
	pg_atomic_uint64 *row = shared->seats[ONCPU_BUCKET((uintptr_t)lock)];
	int seats = shared->max_lwlock_spinners;

	seat->until_ns = now + length_ns;
	for (int i = 0; i < seats; i++) {
		uint64 until_ns = pg_atomic_read_u64(&row[i]);

		if (until_ns <= now &&
		    pg_atomic_compare_exchange_u64(&row[i], &until_ns, seat->until_ns)) {
			seat->place = &row[i];
			return true;
		}
	}
	return !seats;
}

void seat_leave(struct seat *seat)
{
	/* A seat whose time has run out may be somebody else's by now. */
	if (seat->place && pg_atomic_read_u64(seat->place) == seat->until_ns)
		pg_atomic_write_u64(seat->place, 0);
}
