/* SPDX-License-Identifier: MIT */
/* PostgreSQL's static variables, found through the operands of the functions that use them. */
#ifndef BINARY_STATICS_H
#define BINARY_STATICS_H

#include "binary/image.h"

/* Link-time addresses; 0 where not found or not in this version. */
struct statics {
	uint64_t individual_lwlock_names;   /* IndividualLWLockNames[], through 16 */
	uint64_t builtin_tranche_names;	    /* BuiltinTrancheNames[0] */
	uint32_t first_builtin_tranche;	    /* the tranche id of that element; 0 from 17 */
	uint32_t first_user_tranche;	    /* LWTRANCHE_FIRST_USER_DEFINED */
	uint64_t tranche_names;		    /* LWLockTrancheNames, or from 19 LWLockTranches */
	uint64_t tranche_names_allocated;   /* LWLockTrancheNamesAllocated, an int */
	uint64_t held_lwlocks;		    /* {LWLock *, mode}[200] */
	uint64_t num_held_lwlocks;	    /* an int */
	uint64_t spins_per_delay;	    /* an int */
	uint64_t next_local_transaction_id; /* nextLocalTransactionId, a uint32 */
	uint64_t shared_buffer_table;	    /* SharedBufHash, a pointer */
	uint64_t pinned_buffers;	    /* PrivateRefCountArray, from 19 */
};

void statics_find(const struct image *image, struct statics *statics);

#endif
