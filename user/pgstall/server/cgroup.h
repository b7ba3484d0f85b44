/* SPDX-License-Identifier: MIT */
/* Finds the CPU quota that binds a process, in cgroups of either version. */
#ifndef SERVER_CGROUP_H
#define SERVER_CGROUP_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Where we have the hierarchy of the CPU controller. `point` is empty if that is nowhere. */
struct cpu_hierarchy {
	char point[PATH_MAX];
	char root[PATH_MAX]; /* the cgroup that is mounted there */
	bool unified;
};

struct cpu_quota {
	uint64_t millicpus;
	uint64_t cgroup; /* the inode of the cgroup that sets it, whose own counts follow */
	uint64_t periods, throttled_periods, throttled_ns;
};

/* `mounts` is /proc/self/mountinfo, or a file like it. */
void cpu_hierarchy_find(struct cpu_hierarchy *hierarchy, const char *mounts);

/*
 * The least quota of a cgroup and its ancestors, or false if none is to be seen. `cgroups` is a
 * process's /proc/PID/cgroup, or a file like it.
 */
bool cpu_quota_read(const struct cpu_hierarchy *hierarchy, const char *cgroups,
		    struct cpu_quota *quota);

#endif
