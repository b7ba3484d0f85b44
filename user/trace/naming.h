/* SPDX-License-Identifier: MIT */
/* Turns the addresses and numbers that the probes saw into a snapshot's keys. */
#ifndef TRACE_NAMING_H
#define TRACE_NAMING_H

#include "symbols/symbols.h"
#include "trace/probes.h"

/* `pid` is a process that used the lock. */
void name_wait(const struct probes *probes, struct server *server, struct symbols *symbols,
	       const struct wait_key *wait, pid_t pid, struct lock_key *key);
void name_lwlock(struct server *server, enum lock_kind kind, uint64_t address, uint16_t tranche,
		 pid_t pid, struct lock_key *key);
void name_address(struct server *server, enum lock_kind kind, uint64_t address, pid_t pid,
		  struct lock_key *key);

/*
 * If a spinlock's site is only PostgreSQL's wrapper, puts in its place the function that has the
 * return address `caller`, which may be 0. `symbols` may be NULL.
 */
void name_site_by_caller(struct symbols *symbols, pid_t pid, uint64_t caller, struct lock_key *key);

/* The end of the path at an address, if that can be read. */
void name_source_file(struct server *server, pid_t pid, uint64_t address, char file[SITE_SIZE]);

struct page page_of(const struct buffer_tag *tag);

#endif
