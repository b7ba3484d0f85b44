// SPDX-License-Identifier: MIT
/* Answers for the kernel: the linker sends the readers' calls of NAME to __wrap_NAME. */
#include "replay.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/util.h"
#include "damage.h"
#include "fuzz.h"
#include "pgstall/server/procfs.h"

/* Each reading of the clock is this much later, so that what is rationed comes round again. */
#define TICK_NS (20 * NS_PER_MS)

/* No process has memory there, so the samples of the task iterator can be damaged as memory is. */
#define SAMPLES_ADDRESS (1ULL << 60)

struct mapping {
	pid_t pid;
	uint64_t start, size;
	const uint8_t *bytes;
};

static struct replay replay;
static const char *folder;
static struct mapping *mappings;
static size_t mapping_count;
static uint64_t now_ns;

int __real_open(const char *path, int flags, mode_t mode);
FILE *__real_fopen(const char *path, const char *mode);
int __real_stat(const char *path, struct stat *status);
int __real_clock_gettime(clockid_t clock, struct timespec *time);

/* The file is FOLDER/PID/memory/START. */
static void mapping_load(const char *path)
{
	struct mapping *mapping = ARRAY_APPEND(mappings, mapping_count);
	int fd = open(path, O_RDONLY);

	mapping->pid = strtol(path + strlen(folder) + 1, NULL, 10);
	mapping->start = strtoull(strrchr(path, '/') + 1, NULL, 16);
	mapping->size = lseek(fd, 0, SEEK_END);
	mapping->bytes = mmap(NULL, mapping->size, PROT_READ, MAP_PRIVATE, fd, 0);
	assert(mapping->bytes != MAP_FAILED);
	close(fd);
}

const struct replay *replay_open(const char *capture)
{
	struct cluster *cluster = &replay.cluster;
	struct task_sample sample;
	char path[PATH_MAX];
	struct error error;
	glob_t files;
	FILE *in;

	folder = capture;
	snprintf(path, sizeof(path), "%s/sample", folder);
	in = fopen(path, "r");
	assert(in && fread(cluster, sizeof(*cluster), 1, in));
	while (fread(&sample, sizeof(sample), 1, in))
		*ARRAY_APPEND(replay.tasks.samples, replay.tasks.count) = sample;
	fclose(in);

	cluster->pidfd = -1;
	cluster->exe_fd = procfs_open(cluster->pid, "exe", O_RDONLY);
	cluster->image = image_open(cluster->exe_fd, "postgres", &error);
	assert(cluster->image);

	snprintf(path, sizeof(path), "%s/*/memory/*", folder);
	assert(!glob(path, 0, NULL, &files));
	for (size_t i = 0; i < files.gl_pathc; i++)
		mapping_load(files.gl_pathv[i]);
	globfree(&files);
	return &replay;
}

void replay_rewind(void)
{
	now_ns = 1000 * NS_PER_S;
}

static bool mapping_holds(const struct mapping *mapping, pid_t pid, uint64_t address)
{
	return mapping && mapping->pid == pid && address - mapping->start < mapping->size;
}

static const struct mapping *mapping_find(pid_t pid, uint64_t address)
{
	static const struct mapping *last;

	for (size_t i = 0; i < mapping_count && !mapping_holds(last, pid, address); i++)
		last = &mappings[i];
	return mapping_holds(last, pid, address) ? last : NULL;
}

/* What a process has no copy of, it shares with the postmaster. */
static bool memory_read(pid_t pid, uint64_t address, uint8_t *to, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		const struct mapping *mapping =
			mapping_find(pid, address + done)
				?: mapping_find(replay.cluster.pid, address + done);

		if (!mapping)
			return false;
		part = MIN(size - done, mapping->start + mapping->size - address - done);
		memcpy(to + done, mapping->bytes + (address + done - mapping->start), part);
	}
	return damage_apply(pid, address, to, size);
}

ssize_t __wrap_process_vm_readv(pid_t pid, const struct iovec *ours, unsigned long count,
				const struct iovec *theirs, unsigned long their_count,
				unsigned long flags)
{
	ssize_t total = 0;

	assert(count == their_count && !flags);
	errno = ESRCH;
	if (pid != replay.cluster.pid && !tasks_find(&replay.tasks, pid))
		return -1;
	errno = EFAULT;
	for (size_t i = 0; i < count; i++) {
		if (!memory_read(pid, (uintptr_t)theirs[i].iov_base, ours[i].iov_base,
				 ours[i].iov_len))
			return total ?: -1;
		total += (ssize_t)ours[i].iov_len;
	}
	return total;
}

struct blockers_bpf *__wrap_tasks_open(void)
{
	return (struct blockers_bpf *)&replay;
}

void __wrap_tasks_close(void)
{
}

/* The server chooses its registers, but the kernel vouches for its pids and states. */
int __wrap_tasks_list(const struct blockers_bpf *bpf, struct task_list *list)
{
	(void)bpf;
	*list = (struct task_list){ xcalloc(replay.tasks.count, sizeof(*list->samples)), 0 };
	for (size_t i = 0; i < replay.tasks.count; i++) {
		struct task_sample sample = replay.tasks.samples[i];

		if (!damage_apply(sample.pid, SAMPLES_ADDRESS + i * sizeof(sample),
				  (uint8_t *)&sample, sizeof(sample)))
			continue;
		sample.pid = replay.tasks.samples[i].pid;
		sample.state %= HOLDER_STATE_COUNT;
		list->samples[list->count++] = sample;
	}
	return 0;
}

static const char *redirect(const char *path, char copy[PATH_MAX])
{
	size_t length = strlen("/proc/");

	if (strncmp(path, "/proc/", length) != 0 || !isdigit((unsigned char)path[length]))
		return path;
	snprintf(copy, PATH_MAX, "%s/%s", folder, path + length);
	return copy;
}

int __wrap_open(const char *path, int flags, mode_t mode)
{
	return __real_open(redirect(path, (char[PATH_MAX]){}), flags, mode);
}

FILE *__wrap_fopen(const char *path, const char *mode)
{
	return __real_fopen(redirect(path, (char[PATH_MAX]){}), mode);
}

int __wrap_stat(const char *path, struct stat *status)
{
	return __real_stat(redirect(path, (char[PATH_MAX]){}), status);
}

/* libFuzzer goes by the real-time clock. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	if (clock == CLOCK_REALTIME)
		return __real_clock_gettime(clock, time);
	now_ns += clock == CLOCK_MONOTONIC ? TICK_NS : NS_PER_US;
	*time = (struct timespec){ (time_t)(now_ns / NS_PER_S), (long)(now_ns % NS_PER_S) };
	return 0;
}

int __wrap_usleep(void)
{
	return 0;
}
