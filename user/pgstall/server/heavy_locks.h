/* SPDX-License-Identifier: MIT */
/*
 * Reads from a live server who waits for heavyweight locks, and who holds those. It is for the
 * thread that names things.
 */
#ifndef SERVER_HEAVY_LOCKS_H
#define SERVER_HEAVY_LOCKS_H

#include "pgstall/model/lock_graph.h"
#include "pgstall/model/snapshot.h"
#include "pgstall/server/server.h"

/* A process of the server: its pid as the server knows it, and as we do. */
struct pid_pair {
	pid_t server_pid, pid;
};

struct heavy_reader {
	struct server *server;
	struct pid_pair *pids; /* the caller's, which a reading may sort */
	size_t pid_count;
	struct snapshot *names; /* is given the names of relations */

	/* How many more of each to read: see heavy_proc_describe() and heavy_wait_explain(). */
	size_t status_reads, row_reads;
	size_t name_reads, stray_name_reads; /* from a lock's own processes; from any others */
};

/* Why heavyweight locks cannot be read from this server, or NULL. */
const char *heavy_locks_problem(const struct server *server);

/*
 * Fills an empty graph and links it. The waiters are those of one pass over the PGPROC array. No
 * lock is taken, so one whose lock changed hands meanwhile has no root. Only the roots are
 * described. False if the array could not be read.
 */
bool heavy_locks_read(struct heavy_reader *reader, struct lock_graph *graph);

/* Fills in `who` and what follows it, once. */
void heavy_proc_describe(struct heavy_reader *reader, struct graph_proc *proc);

/* Sets a waiter's cause and object, and names the relation of that. */
void heavy_wait_explain(struct heavy_reader *reader, struct graph_proc *waiter);

/* Whether a process is still in the wait that the graph has for it. */
bool heavy_wait_lasts(const struct server *server, const struct graph_proc *waiter);

#endif
