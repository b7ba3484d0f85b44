/* SPDX-License-Identifier: MIT */
/* Limits how many processes spin for one lock at once. */
#ifndef PG_ONCPU_SEATS_H
#define PG_ONCPU_SEATS_H

#include "port/atomics.h"

struct seat {
	pg_atomic_uint64 *place; /* NULL until one is taken */
	uint64 until_ns;
};

/* False if pg_oncpu.max_lwlock_spinners others have one. It is free again after `length_ns`. */
bool seat_take(struct seat *seat, const void *lock, uint64 now, uint64 length_ns);

/* It does nothing for a seat that was not taken. */
void seat_leave(struct seat *seat);

#endif
