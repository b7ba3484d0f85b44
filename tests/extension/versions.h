/* SPDX-License-Identifier: MIT */
/* What the tests' extensions need of PostgreSQL, where its versions spell that differently. */
#ifndef TESTS_VERSIONS_H
#define TESTS_VERSIONS_H

#include "postgres.h"

#include "storage/buf_internals.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "storage/spin.h"
#if PG_VERSION_NUM >= 140000
#include "utils/wait_event.h"
#else
#include "pgstat.h"
#endif

#if PG_VERSION_NUM >= 190000
#define tranche_new(name) LWLockNewTrancheId(name)
#define tranche_register(tranche, name) ((void)(tranche))
#define shared_table_init(name, first, most, options, flags)                                       \
	ShmemInitHash(name, most, options, flags)
#define buffer_header_unlock(buffer, state) ((void)(state), UnlockBufHdr(buffer))
#define buffer_content_lock(buffer) (&(buffer)->state)
#else
#define tranche_new(name) LWLockNewTrancheId()
#define tranche_register(tranche, name) LWLockRegisterTranche(tranche, name)
#define shared_table_init(name, first, most, options, flags)                                       \
	ShmemInitHash(name, first, most, options, flags)
#define buffer_header_unlock(buffer, state) UnlockBufHdr(buffer, state)
#define buffer_content_lock(buffer) (&(buffer)->content_lock)
#endif

#endif
