/* SPDX-License-Identifier: MIT */
/* One turn of the server's spin loops. */
#ifndef PG_ONCPU_WAIT_H
#define PG_ONCPU_WAIT_H

#include "storage/s_lock.h"

/* What the loops call in place of perform_spin_delay. `lock` is NULL outside s_lock. */
void wait_hook(SpinDelayStatus *status, const volatile slock_t *lock);

/*
 * The same for a loop that counts its own spins, as link-time optimisation makes them. It calls
 * only from its turn number spins_per_delay on, and has already counted the turn.
 */
void wait_hook_counted(SpinDelayStatus *status, const volatile slock_t *lock);

/* The server's static variable of that name, which the second hook needs. */
extern const volatile int *server_spins_per_delay;

/* The hooks' bodies. True if perform_spin_delay is to take this turn after all. */
bool wait_turn(SpinDelayStatus *status, const volatile slock_t *lock);
bool wait_turn_counted(SpinDelayStatus *status, const volatile slock_t *lock);

#endif
