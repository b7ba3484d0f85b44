/* SPDX-License-Identifier: MIT */
/* The capabilities that looking at another user's server takes on this kernel. */
#ifndef TRACE_PRIVILEGES_H
#define TRACE_PRIVILEGES_H

#include "base/error.h"

/* For a command that sets no probe, and so never needs CAP_SYS_ADMIN. */
void privileges_forgo_probes(void);

/* Why this kernel lets only CAP_SYS_ADMIN set the probes, or NULL. It asks as CAP_PERFMON. */
const char *privileges_admin_reason(void);

/* Claims them, or names those that are lacking. */
int privileges_claim(struct error *error);

#endif
