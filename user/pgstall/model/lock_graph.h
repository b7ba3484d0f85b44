/* SPDX-License-Identifier: MIT */
/* Who waits for whom among heavyweight locks at one instant, by the rules of pg_blocking_pids(). */
#ifndef MODEL_LOCK_GRAPH_H
#define MODEL_LOCK_GRAPH_H

#include <uthash.h>

#include "pgstall/model/heavy_lock.h"

struct graph_procs {
	struct graph_proc **list;
	size_t count;
};

struct graph_hold {
	struct graph_proc *proc;
	struct graph_lock *lock;
	uint32_t modes;	  /* a bit for each enum heavy_mode */
	uint64_t address; /* of the PROCLOCK */
};

struct graph_holds {
	struct graph_hold *list;
	size_t count;
};

/* A lock that somebody waits for. */
struct graph_lock {
	UT_hash_handle hh;
	uint64_t address;
	struct lock_tag tag;	  /* it has no fields if the lock was gone when it was read */
	struct graph_holds holds; /* only those that conflict with some waiter's mode */
	struct graph_procs queue;
	bool unnamed;			      /* its relation's name has been sought in vain */
	size_t walked_from[HEAVY_MODE_COUNT]; /* private to lock_graph.c */
};

/* A process or a prepared transaction that holds such a lock, waits for one, or leads one that
 * does. */
struct graph_proc {
	UT_hash_handle hh;
	uint64_t address; /* of its PGPROC */
	pid_t server_pid; /* as the server knows it; 0 for a prepared transaction */
	uint32_t wait_event;
	struct heavy_locker who; /* its mode is the one that it waits for */
	uint64_t state_ns;	 /* for how long it has been in who.state */
	bool described;		 /* `who` has more than its pids and mode */
	uint32_t prepared_xid;
	char *gid;

	/* The members of a parallel group do not block each other, and block others as one. */
	struct graph_proc *leader; /* itself if it is in no group */
	struct graph_holds group_holds;
	struct graph_procs group_waiters;

	struct graph_lock *awaited;	   /* NULL unless it waits */
	size_t position;		   /* in that lock's queue */
	uint64_t next_link, previous_link; /* of the queue, as the server has them */
	uint64_t wait_start;		   /* the server's time stamp; 0 in 13 */
	uint64_t wait_ns;		   /* 0 if that is not known */
	enum heavy_cause cause;
	struct lock_tag object; /* as in struct lock_root_key */

	/* Set by lock_graph_link() in each waiter. Of several ways to a root, these follow one. */
	struct graph_proc *root;    /* a leader; NULL if the lock changed hands as it was read */
	struct graph_proc *blocker; /* the leader next on the way; NULL if there is none */
	struct graph_proc *first;   /* the waiter on the way that waits for the root itself */
	size_t behind;		    /* waiters whose `first` this is, itself included */
	bool in_cycle, is_blocker;  /* these are set in leaders */
	size_t visit;		    /* private to lock_graph.c */
};

/* Zeroed, it is empty. */
struct lock_graph {
	struct graph_lock *locks; /* by address */
	struct graph_proc *procs; /* likewise */
	struct graph_procs waiters;
	/* Leaders that block somebody and wait for nobody, and then one of each cycle. */
	struct graph_procs roots;
	size_t visit; /* private to lock_graph.c */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `each` is a name being declared. */
#define for_each_proc(each, procs)                                                                 \
	for (struct graph_proc **each##_at = (procs).list, *each;                                  \
	     each##_at && each##_at != (procs).list + (procs).count && ((each) = *each##_at);      \
	     each##_at++)

#define for_each_hold(each, holds)                                                                 \
	for (struct graph_hold *each = (holds).list;                                               \
	     (each) && (each) != (holds).list + (holds).count; (each)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The modes that cannot be granted together with `mode`, as bits. */
uint32_t heavy_conflicts(enum heavy_mode mode);

/* The strongest of some modes, given as bits. */
enum heavy_mode heavy_strongest(uint32_t modes);

void graph_procs_add(struct graph_procs *procs, struct graph_proc *proc);

/* Each finds what is at an address, or adds it. */
struct graph_lock *lock_graph_lock(struct lock_graph *graph, uint64_t address);
struct graph_proc *lock_graph_proc(struct lock_graph *graph, uint64_t address);

/* Leaders must be set first. A queue is built from its head. */
void lock_graph_add_waiter(struct lock_graph *graph, struct graph_lock *lock,
			   struct graph_proc *proc);
void lock_graph_add_hold(struct graph_hold hold);

/* Lists the roots that wait for nobody. Give them their transactions' ages before linking. */
void lock_graph_find_roots(struct lock_graph *graph);

/* Puts each waiter down to the root with the oldest transaction among those that it is behind. */
void lock_graph_link(struct lock_graph *graph);

/* How many wait behind any of some leaders, directly or not, apart from their own groups. */
size_t lock_graph_count_behind(struct lock_graph *graph, const struct graph_procs *leaders);

/*
 * The leaders in a waiter's way, each once: the holders, and then those ahead in the queue. It
 * stops at `most`. The caller frees the list.
 */
struct graph_procs graph_blockers_of(const struct graph_proc *waiter, size_t most);

/* A hold of that leader's group which conflicts with the waiter, or NULL. NULL is any other group.
 */
const struct graph_hold *graph_hold_against(const struct graph_proc *waiter,
					    const struct graph_proc *leader);

/* The first waiter of another group that conflicts with a hold, or else the first of all. */
struct graph_proc *graph_waiter_against(const struct graph_hold *hold);

void lock_graph_free(struct lock_graph *graph);

#endif
