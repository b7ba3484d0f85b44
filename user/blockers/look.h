/* SPDX-License-Identifier: MIT */
/* One pass over a server that may be running, and what the finders of each kind of lock share. */
#ifndef BLOCKERS_LOOK_H
#define BLOCKERS_LOOK_H

#include "binary/plan.h"
#include "blockers/blockers.h"
#include "symbols/symbols.h"

struct look {
	struct spaces *spaces;
	const struct spin_plan *spin; /* NULL if there is none */
	struct symbols *symbols;      /* NULL unless spinlocks' sites are named by them */
	struct blockers *found;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is a name being declared. */
#define for_each_backend(each, blockers)                                                           \
	for (struct backend *each = (blockers)->backends;                                          \
	     (each) && (each) != (blockers)->backends + (blockers)->backend_count; (each)++)

#define for_each_party(each, parties)                                                              \
	for (struct party *each = (parties).list;                                                  \
	     (each) && (each) != (parties).list + (parties).count; (each)++)
/* NOLINTEND(bugprone-macro-parentheses) */

struct standoff *standoff_find(const struct blockers *blockers, enum lock_kind kind,
			       struct place place);
struct standoff *standoff_add(struct blockers *blockers, const struct lock_key *key,
			      struct place place);

struct party *party_add(struct parties *parties, struct backend *backend, uint64_t address,
			enum wait_mode mode);
const struct party *party_find(const struct parties *parties, pid_t pid);

/* `proc` may be NULL. */
bool sleeps_for_lwlock(const struct server_proc *proc);

/* Each adds the locks of its kinds with their waiters and holders. The second needs the first. */
void look_at_lwlocks(struct look *look);
void look_at_spinlocks(struct look *look);

/* Reads an LWLock and its holders again, drops those that have let go, and sets its status. */
void lwlock_confirm(struct look *look, struct standoff *lock);

#endif
