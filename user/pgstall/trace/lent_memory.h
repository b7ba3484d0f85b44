/* SPDX-License-Identifier: MIT */
/* Reads the server's memory for the task iterators, on a kernel where they cannot. */
#ifndef TRACE_LENT_MEMORY_H
#define TRACE_LENT_MEMORY_H

#include "pgstall/trace/probes.h"

/*
 * The search for holders runs again while it asks for more, up to this often. The longest
 * chain of reads is the unwinding of a spinlock's holder.
 */
#define LENT_ROUNDS 12

/* How many more listings it takes to learn the wait events of those that sleep. */
int lent_memory_listings(void);

/* After a listing: reads what it has asked for. Returns whether there was anything. */
bool lent_memory_serve(const struct probes *probes, const struct server *server);

#endif
