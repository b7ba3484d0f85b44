// SPDX-License-Identifier: MIT
/*
 * Niceness counts only within our scheduler group, and each backend may be a group of its own. So
 * attaching takes a deadline reservation, which bounds our share of a CPU from both sides: a lock's
 * holder never waits behind us for longer than behind any other task.
 */
#include "pgstall/trace/priority.h"

#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

#define NICENESS (-10)

#define RESERVED_NS (4 * NS_PER_MS)
#define PERIOD_NS (5 * NS_PER_MS)

/* The kernel's struct sched_attr, whose header clashes with the C library's. */
struct schedule {
	uint32_t size, policy;
	uint64_t flags;
	int32_t niceness;
	uint32_t priority;
	uint64_t runtime_ns, deadline_ns, period_ns;
};

static bool reserved;

void priority_raise(void)
{
	if (getpriority(PRIO_PROCESS, 0) == 0)
		setpriority(PRIO_PROCESS, 0, NICENESS);
}

static bool schedule_set(struct schedule schedule)
{
	schedule.size = sizeof(schedule);
	return !syscall(SYS_sched_setattr, 0, &schedule, 0);
}

/* The fourth word of /proc/loadavg starts with the number of runnable tasks, we among them. */
static bool cpus_are_crowded(void)
{
	FILE *file = fopen("/proc/loadavg", "re");
	char runnable[32] = "";

	if (!file)
		return false;
	if (fscanf(file, "%*s %*s %*s %31s", runnable) != 1)
		runnable[0] = '\0';
	fclose(file);
	return strtol(runnable, NULL, 10) > sysconf(_SC_NPROCESSORS_ONLN) + 1;
}

void priority_reserve(void)
{
	priority_raise();
	reserved = getpriority(PRIO_PROCESS, 0) == NICENESS &&
		   sched_getscheduler(0) == SCHED_OTHER && cpus_are_crowded() &&
		   schedule_set((struct schedule){ .policy = SCHED_DEADLINE,
						   .runtime_ns = RESERVED_NS,
						   .deadline_ns = PERIOD_NS,
						   .period_ns = PERIOD_NS });
}

void priority_release(void)
{
	if (reserved)
		schedule_set((struct schedule){ .policy = SCHED_OTHER, .niceness = NICENESS });
	reserved = false;
}
