/* SPDX-License-Identifier: MIT */
/* Turns the addresses and numbers that the probes saw into a snapshot's keys. */
#ifndef TRACE_NAMING_H
#define TRACE_NAMING_H

#include "pgstall/server/symbols/lock_names.h"
#include "pgstall/trace/probes.h"

/* `pid` is a process that used the lock. */
void name_wait(const struct probes *probes, struct server *server, struct symbols *symbols,
	       const struct wait_key *wait, pid_t pid, struct lock_key *key);

struct page page_of(const struct buffer_tag *tag);

#endif
