/* SPDX-License-Identifier: MIT */
/* Who holds and who waits for each lock at one instant, down to the root blockers. */
#ifndef MODEL_BLOCKERS_H
#define MODEL_BLOCKERS_H

#include "bpf/shared/blockers.h"
#include "pgstall/model/lock_graph.h"
#include "pgstall/model/snapshot.h"

/* The 1001st sleep in one wait for a spinlock is a PANIC. */
#define SLEEPS_BEFORE_PANIC 1000

enum lock_status {
	STATUS_HELD,	  /* by the holders listed */
	STATUS_NO_HOLDER, /* it stays locked, and no process is seen to hold it */
	STATUS_FREE,	  /* its waiters have yet to run */
	STATUS_CHANGING,  /* it changes hands faster than it can be read */
	STATUS_UNKNOWN,	  /* its holders are out of sight */
	STATUS_COUNT,
};

/* Where a lock is. Unlike an address in dynamic shared memory, it is the same in every process. */
struct place {
	uint64_t object; /* 0: the postmaster's shared memory; else an inode, or a pid negated */
	uint64_t offset;
};

struct backend {
	struct task_sample task;
	pid_t inner_pid; /* 0 unless the server has a PID namespace of its own */
	bool still;	 /* it did not run while it was read, so what was read fits together */
	const struct server_proc *proc; /* may be NULL */
	bool identified;		/* the next three have been read */
	struct backend_identity identity;
	const char *wait_type;	  /* as in pg_stat_activity.wait_event_type, or NULL */
	char kernel_function[64]; /* where it sleeps, unless for a lock; may be empty */
	struct contended_lock *waits_for;
	bool stuck;		  /* it has been in that one wait since the scan before */
	struct graph_proc *heavy; /* NULL if it is no part of the graph of heavyweight locks */
};

/* One that holds what others want, and waits for no lock itself. */
struct root {
	struct backend *backend;  /* NULL for a prepared transaction */
	struct graph_proc *heavy; /* it says who this is; NULL if that cannot be read */
	size_t blocked;		  /* the processes behind it, directly or not */
	bool holds_light_lock;	  /* one of `locks` */
};

struct locker {
	struct backend *backend;
	uint64_t address; /* of the lock in a holder */
	enum wait_mode mode;
	int sleeps;    /* so far in a wait for a spinlock, or -1 */
	bool inferred; /* a holder that is known by its registers, not by its list of LWLocks */
	bool woken;    /* a holder that holds nothing yet, but has to run before the waiters can */
};

struct lockers {
	struct locker *list;
	size_t count;
};

/* A lock and those who hold it or wait for it. */
struct contended_lock {
	struct lock_key key;
	enum page_kind page_kind; /* of key.page */
	struct place place;
	pid_t witness; /* LWLocks: a process in which it lies at key.address */
	enum lock_status status;
	struct lockers holders, waiters;
	size_t unseen_holders; /* an LWLock counts this many holds beyond those listed */

	/* From a holder to the root blocker, each waiting for a lock that the next one holds. */
	struct backend **chain;
	size_t chain_length;
	bool deadlock; /* the last of the chain waits for a lock of an earlier one, or this lock */
};

struct blockers {
	uint64_t time_ns;	  /* since 1970 */
	struct backend *backends; /* by pid */
	size_t backend_count;
	struct server_proc *procs;
	size_t proc_count;
	struct contended_lock **locks; /* those with the most waiters first */
	size_t lock_count;
	struct lock_graph graph; /* of heavyweight locks */
	struct root *roots;	 /* those that block the most first */
	size_t root_count;
	struct snapshot context; /* without rows: the server, names, and what is unavailable */
};

/* The process that has a pid, or NULL. */
struct backend *backend_find(const struct blockers *blockers, pid_t pid);

/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is a name being declared. */
#define for_each_backend(each, blockers)                                                           \
	for (struct backend *each = (blockers)->backends;                                          \
	     (each) && (each) != (blockers)->backends + (blockers)->backend_count; (each)++)

#define for_each_locker(each, lockers)                                                             \
	for (struct locker *each = (lockers).list;                                                 \
	     (each) && (each) != (lockers).list + (lockers).count; (each)++)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
