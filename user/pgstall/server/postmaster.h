/* SPDX-License-Identifier: MIT */
/* Tells postmasters from other processes by their executable and their memory, not their title. */
#ifndef SERVER_POSTMASTER_H
#define SERVER_POSTMASTER_H

#include "pgstall/server/cluster.h"
#include "pgstall/server/procfs.h"

enum process_role {
	ROLE_GONE,
	ROLE_ZOMBIE,
	ROLE_HIDDEN,	 /* we may not look; `reason` says why */
	ROLE_UNREADABLE, /* its executable is not one that we can analyse; `reason` says why */
	ROLE_FOREIGN,	 /* not PostgreSQL */
	ROLE_STANDALONE, /* single-user mode, or bootstrapping */
	ROLE_STARTING,	 /* a postmaster that has yet to set up its shared memory */
	ROLE_CHILD,
	ROLE_POSTMASTER,
};

struct process_facts {
	enum process_role role;
	struct procfs_status status;
	struct error reason;
};

/*
 * For ROLE_POSTMASTER this fills `cluster`, which the caller closes. Otherwise it leaves nothing
 * open, and only cluster->exe is of use.
 */
enum process_role postmaster_open(pid_t pid, struct cluster *cluster, struct process_facts *facts);

struct postmaster_list {
	pid_t *pids; /* the caller frees it */
	size_t count;
	size_t hidden; /* processes that look like PostgreSQL but that we may not inspect */
};

/* Among processes whose executable has a usual name or, unless NULL, that of the path `also`. */
void postmaster_list(const char *also, struct postmaster_list *list);

/* The release that "PostgreSQL 15.2 on ..., compiled by ..." names in a file; 0 if none does. */
int postmaster_version(int fd, char *version, size_t size);

#endif
