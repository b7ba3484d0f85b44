/* SPDX-License-Identifier: MIT */
/* What /proc says about a process. */
#ifndef SERVER_PROCFS_H
#define SERVER_PROCFS_H

#include <dirent.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/types.h>

struct procfs_status {
	char name[32]; /* cleaned; any process can choose its own */
	char state;
	pid_t process; /* differs from the pid that was asked about if that is a thread's */
	pid_t parent;
	pid_t inner_pid; /* in its own PID namespace */
	bool contained;	 /* which is not ours */
};

struct procfs_mapping {
	uint64_t start, end, offset, inode;
	uint64_t file_start; /* where the first page of its file or the vDSO is mapped, or 0 */
	bool executable, shared, vdso;
	const char *path; /* raw; valid until the next mapping */
};

struct procfs_maps {
	FILE *file;
	char *line;
	size_t size;
	uint64_t first_page, first_page_inode; /* of the latest file that began */
};

/* Each takes the name of an entry of /proc/PID, and leaves errno set on failure. */
int procfs_open(pid_t pid, const char *entry, int flags);
bool procfs_stat(pid_t pid, const char *entry, struct stat *status);
bool procfs_link(pid_t pid, const char *entry, char *cleaned, size_t size);

bool procfs_status(pid_t pid, struct procfs_status *status);

/* A process's pid in its own PID namespace. 0 if that is ours, or if the process has gone. */
pid_t procfs_inner_pid(pid_t pid);

/* An entry of the auxiliary vector, such as AT_ENTRY, or 0. */
uint64_t procfs_auxiliary_value(pid_t pid, uint64_t type);

/* The next process of opendir("/proc"), or 0. */
pid_t procfs_next_pid(DIR *proc);

/* Stores at most `max`, and returns how many it stored. */
size_t procfs_children(pid_t pid, pid_t *children, size_t max);

bool procfs_maps_open(pid_t pid, struct procfs_maps *maps);
bool procfs_maps_next(struct procfs_maps *maps, struct procfs_mapping *mapping);
void procfs_maps_close(struct procfs_maps *maps);

static inline bool same_file(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/*
 * Opens an O_PATH descriptor's file for reading, if it is a regular one: opening a FIFO would
 * block, and opening a device can do anything. Closes `path_fd`, which may be -1.
 */
int procfs_reopen_regular(int path_fd);

#endif
