// SPDX-License-Identifier: MIT
/* Names a lock's holder in a way that lets a waiter prove it dead, with or without a provider. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "oncpu/lib/handle.h"

struct task_stat {
	char state;
	uint64_t birth; /* in a name's BIRTH_BITS; never 0 */
};

static bool task_stat_read(const char *path, struct task_stat *stat)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[512], *field;
	ssize_t size;

	if (fd < 0)
		return false;
	size = read(fd, text, sizeof(text) - 1);
	close(fd);
	text[MAX(size, 0)] = '\0';
	/* The name, which may hold anything, is field 2. The state is 3, and the start time 22. */
	field = strrchr(text, ')');
	if (!field || !field[1])
		return false;
	stat->state = field[2];
	for (int number = 2; field && number < 22; number++)
		field = strchr(field + 1, ' ');
	if (field)
		stat->birth = ONCPU_ID(strtoull(field, NULL, 10) % ONCPU_GENERATIONS + 1, 0, 0);
	return field;
}

/* Whether /proc numbers tasks as we do. It need not, just after unshare(CLONE_NEWPID). */
static bool proc_is_ours(void)
{
	char link[16] = "";

	return readlink("/proc/self", link, sizeof(link) - 1) > 0 &&
	       strtol(link, NULL, 10) == getpid();
}

bool oncpu_name_is_dead(uint64_t name)
{
	pid_t pid = ONCPU_ID_PID(name);
	struct task_stat stat;
	char path[48];

	if (kill(pid, 0) && errno == ESRCH)
		return true;
	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", pid, pid);
	if (!proc_is_ours() || !task_stat_read(path, &stat))
		return false;
	return stat.state == 'Z' || ((name & BIRTH_BITS) && (name & BIRTH_BITS) != stat.birth);
}

uint64_t oncpu_name_create(pid_t tid)
{
	struct task_stat stat;

	return ONCPU_ID(0, 0, tid) |
	       (task_stat_read("/proc/thread-self/stat", &stat) ? stat.birth : 0);
}
