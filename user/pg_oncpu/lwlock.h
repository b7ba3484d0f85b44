/* SPDX-License-Identifier: MIT */
/* Has the server spin before it queues for an LWLock, or for a content lock of 19. */
#ifndef PG_ONCPU_LWLOCK_H
#define PG_ONCPU_LWLOCK_H

#include "pg_oncpu/scan.h"

/* In the postmaster, once. It changes nothing if it fails. */
int lwlock_hooks_install(struct scan *scan, struct error *error);

#endif
