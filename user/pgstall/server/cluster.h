/* SPDX-License-Identifier: MIT */
/* Finds a running PostgreSQL cluster. */
#ifndef SERVER_CLUSTER_H
#define SERVER_CLUSTER_H

#include <limits.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "binary/image.h"

struct conditions;

struct cluster {
	pid_t pid;	 /* the postmaster, in our PID namespace */
	pid_t inner_pid; /* in its own, or 0 if that is ours */
	int pidfd;	 /* readable once it has exited */
	int exe_fd;	 /* the file that it runs, even if that was replaced on disk */
	struct image *image;
	uint64_t bias; /* run-time address - link-time address */
	int major;
	char version[32];	 /* "15.20" */
	char exe[PATH_MAX];	 /* cleaned, for messages */
	char data_dir[PATH_MAX]; /* likewise; a container's is as the container sees it */
	struct stat data_dir_status;
	bool data_dir_is_ours; /* the path leads to it from our root too */
	uint64_t system_id;    /* from pg_control; 0 if that cannot be read */
};

/* By `pid` (the postmaster or a child) unless 0, by `data_dir` unless NULL, or the only one. */
int cluster_find(pid_t pid, const char *data_dir, struct cluster *cluster, struct error *error);
void cluster_close(struct cluster *cluster);

#define CLUSTER_REPLACED 1

/*
 * The server that now runs in the data directory of `earlier`, which may be closed. A container's
 * path would not do for that: every container of one image has the same. Returns -1 if there is
 * none, and CLUSTER_REPLACED if it is of another cluster; both set `error`.
 */
int cluster_find_again(const struct cluster *earlier, struct cluster *cluster, struct error *error);

/* Other postmasters that run the same file. Stores at most `max`; returns how many there are. */
size_t cluster_siblings(const struct cluster *cluster, pid_t *pids, size_t max);

/* Says in a report's conditions which server it is of. */
void cluster_describe(const struct cluster *cluster, struct conditions *conditions);

#endif
