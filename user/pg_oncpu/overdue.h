/* SPDX-License-Identifier: MIT */
/* Keeps spinners from starving the processes in a lock's queue. */
#ifndef PG_ONCPU_OVERDUE_H
#define PG_ONCPU_OVERDUE_H

#include "storage/proclist_types.h"

/* The caller is about to queue. */
void overdue_note_queueing(const void *lock, uint64_t now);

/* Whether a process that has been at the head of the queue, out of patience, is still waiting. */
bool overdue_waiter_exists(const void *lock, const volatile proclist_head *waiters, uint64_t now);

#endif
