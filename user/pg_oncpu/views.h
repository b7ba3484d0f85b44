/* SPDX-License-Identifier: MIT */
/* What the views show, beside shared memory. */
#ifndef PG_ONCPU_VIEWS_H
#define PG_ONCPU_VIEWS_H

#include "utils/guc.h"

#include "pg_oncpu/scan.h"

/* Settled in the postmaster, once: it outlasts a restart after a crash, as the hooks do. */
struct installation {
	struct scan *scan;	 /* NULL if the analysis failed */
	bool spinlocks, lwlocks; /* are hooked; the second needs the first */
	struct error problem;	 /* why not */
};

extern struct installation installed;
extern const struct config_enum_entry policies[];

#endif
