/* SPDX-License-Identifier: MIT */
/* Keeps each of the server's processes in the table of whichever provider is running. */
#ifndef PG_ONCPU_PROVIDER_H
#define PG_ONCPU_PROVIDER_H

#include "oncpu/lib/oncpu.h"
#include "pg_oncpu/scan.h"

/* The table knows a content lock of 19 by this plus its buffer. No LWLock lies so high. */
#define CONTENT_LOCK_BASE (1ULL << 63)

/* In the postmaster, once. Only the second changes what the server does. `scan` must last. */
int provider_init(const struct scan *scan, struct error *error);
void provider_start(void);

/* In the postmaster, whenever shared memory is new: warns if hints are wanted and not to be had. */
void provider_check(void);

/*
 * Joins a provider that is new, without blocking or logging. False, with nothing done, while the
 * process holds an LWLock or is in a critical section.
 */
bool provider_tend(void);

/* The table, or NULL unless the process is in it. It makes no system call. */
const struct oncpu *provider_table(void);

/* "module", "bpf" or "none", for this backend. It may wait briefly for an answer. */
const char *provider_name(void);

#endif
