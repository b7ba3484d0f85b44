/* SPDX-License-Identifier: MIT */
/* One pass over a server that may be running, and what the finders of each kind of lock share. */
#ifndef BLOCKERS_SCAN_H
#define BLOCKERS_SCAN_H

#include "binary/plan.h"
#include "pgstall/blockers/blockers.h"
#include "pgstall/server/symbols/symbols.h"

struct scan {
	struct spaces *spaces;
	const struct spin_plan *spin; /* NULL if there is none */
	struct symbols *symbols;      /* NULL unless spinlocks' sites are named by them */
	struct blockers *found;
};

struct contended_lock *contended_lock_find(const struct blockers *blockers, enum lock_kind kind,
					   struct place place);
struct contended_lock *contended_lock_add(struct blockers *blockers, const struct lock_key *key,
					  struct place place);

struct locker *locker_add(struct lockers *lockers, struct backend *backend, uint64_t address,
			  enum wait_mode mode);
const struct locker *locker_find(const struct lockers *lockers, pid_t pid);

/* `proc` may be NULL. */
bool sleeps_for_lwlock(const struct server_proc *proc);

/* Each adds the locks of its kinds with their waiters and holders. The second needs the first. */
void scan_lwlocks(struct scan *scan);
void scan_spinlocks(struct scan *scan);

/* Reads the graph of heavyweight locks, once the others are settled, and joins it to them. */
void scan_heavy_locks(struct scan *scan);

/* Reads who a process is, once. */
void backend_identify(const struct server *server, struct backend *backend);

/* Reads an LWLock and its holders again, drops those that have let go, and sets its status. */
void lwlock_confirm(struct scan *scan, struct contended_lock *lock);

#endif
