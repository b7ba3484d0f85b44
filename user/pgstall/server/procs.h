/* SPDX-License-Identifier: MIT */
/* The PGPROC array, which says what each process waits for. Any thread may call these. */
#ifndef SERVER_PROCS_H
#define SERVER_PROCS_H

#include "pgstall/server/layout.h"
#include "pgstall/server/remote.h"
#include "pgstall/server/server.h"

/* A process's place in a group update. */
struct proc_group {
	bool member;
	int32_t next; /* -1: none */
};

/* One PGPROC. It is read without locks, so its fields may be from different moments. */
struct server_proc {
	uint64_t address;
	int32_t pid; /* in the server's PID namespace. It may outlive the process. */
	uint32_t wait_event;
	int32_t awaited_tranche; /* by its wait event; -1 if that is for no LWLock or content lock
				  */
	bool in_group_update, in_spin_delay; /* likewise; the second is known from 16 */
	uint8_t lwlock_waiting; /* 0: no; 1: on a list of waiters; 2: about to be woken */
	uint8_t lwlock_mode;	/* enum wait_mode */
	int32_t next_waiter, previous_waiter; /* -1 at the ends of a list; both 0 off any list */
	struct proc_group proc_array_group, xact_group;
};

/*
 * The array as it is now, in its own order, so that waiters' numbers index it. The caller frees
 * it. NULL if it cannot be read or CHECK_PROCS failed.
 */
struct server_proc *server_read_procs(const struct server *server, size_t *count);

/* The address of the PGPROC of a process, or 0. */
uint64_t server_proc_of(const struct server *server, pid_t pid);

struct lwlock_state {
	uint16_t tranche;
	bool exclusive;
	uint32_t shared;		   /* holders, a share-exclusive one among them */
	int32_t first_waiter, last_waiter; /* -1: none */
};

/* From 19, the content lock of the buffer whose descriptor holds an address; otherwise 0. */
uint64_t server_content_lock_near(const struct server *server, uint64_t address);

/* Through `pid`, since a lock in dynamic shared memory has another address in each process. */
bool server_read_lwlock(const struct server *server, pid_t pid, uint64_t address,
			struct lwlock_state *lock);

/* MAX_SIMUL_LWLOCKS, and the content locks. */
#define MOST_HELD (200 + PINNED_BUFFERS)

struct held_lock {
	uint64_t address;
	enum wait_mode mode;
};

/* The LWLocks and content locks that a process lists as its own. Returns how many. */
size_t server_read_holds(const struct server *server, pid_t pid, struct held_lock held[MOST_HELD]);

/* For remote_read() of any memory of a process of the server. */
struct remote server_process(const struct server *server, pid_t pid);

#endif
