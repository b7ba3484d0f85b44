/* SPDX-License-Identifier: MIT */
/* Gets the tracer a CPU on a saturated host. Without CAP_SYS_NICE, these do nothing. */
#ifndef TRACE_PRIORITY_H
#define TRACE_PRIORITY_H

/* Lowers our niceness, unless the user has chosen one. */
void priority_raise(void);

/*
 * If tasks queue for the CPUs, reserves most of one for the main thread until priority_release().
 * Call it before capabilities are given up. Meanwhile the kernel refuses new threads and processes.
 */
void priority_reserve(void);
void priority_release(void);

#endif
