/* SPDX-License-Identifier: MIT */
/* Turns the addresses of locks and call sites into a snapshot's keys. */
#ifndef SERVER_SYMBOLS_LOCK_NAMES_H
#define SERVER_SYMBOLS_LOCK_NAMES_H

#include "pgstall/model/snapshot.h"
#include "pgstall/server/symbols/symbols.h"

/* `pid` is a process that used the lock. */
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

#endif
