/* SPDX-License-Identifier: MIT */
/* Shares out among an LWLock's waits what its holders were charged: see bpf/trace/queues.h. */
#ifndef TRACE_CHARGES_H
#define TRACE_CHARGES_H

#include "pgstall/trace/source.h"

/* What has been charged for waits that have not ended yet. It starts as zeroes. */
struct charges {
	struct account *accounts;
};

/* Takes an epoch's charges, and gives holders to the epoch's waits. */
void charges_collect(struct charges *charges, struct trace *trace, const struct epoch *epoch);
void charges_free(struct charges *charges);

#endif
