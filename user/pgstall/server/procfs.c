// SPDX-License-Identifier: MIT
/* Parses the files of /proc/PID. */
#include "pgstall/server/procfs.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/util.h"

struct entry_path {
	char text[96];
};

static struct entry_path path_of(pid_t pid, const char *entry)
{
	struct entry_path path;

	snprintf(path.text, sizeof(path.text), "/proc/%d/%s", pid, entry);
	return path;
}

static FILE *stream_of(pid_t pid, const char *entry)
{
	struct entry_path path = path_of(pid, entry);

	return fopen(path.text, "re");
}

int procfs_open(pid_t pid, const char *entry, int flags)
{
	struct entry_path path = path_of(pid, entry);

	return open(path.text, flags | O_CLOEXEC);
}

bool procfs_stat(pid_t pid, const char *entry, struct stat *status)
{
	struct entry_path path = path_of(pid, entry);

	return !stat(path.text, status);
}

bool procfs_link(pid_t pid, const char *entry, char *cleaned, size_t size)
{
	struct entry_path path = path_of(pid, entry);
	char target[PATH_MAX];
	ssize_t length = readlink(path.text, target, sizeof(target));

	text_clean(cleaned, size, target, MAX(length, 0));
	return length > 0;
}

/* `pids` has one for each namespace, from ours inwards. */
static void read_inner_pid(const char *pids, struct procfs_status *status)
{
	const char *last = strrchr(pids, '\t');

	status->contained = last;
	status->inner_pid = strtol(last ?: pids, NULL, 10);
}

bool procfs_status(pid_t pid, struct procfs_status *status)
{
	FILE *file = stream_of(pid, "status");
	char *line = NULL;
	size_t size = 0;

	if (!file)
		return false;
	*status = (struct procfs_status){ .inner_pid = pid };
	while (getline(&line, &size, file) > 0) {
		char *value = strchr(line, '\t');

		if (!value)
			continue;
		*value++ = '\0';
		if (!strcmp(line, "Name:"))
			text_clean(status->name, sizeof(status->name), value, strcspn(value, "\n"));
		else if (!strcmp(line, "State:"))
			status->state = value[0];
		else if (!strcmp(line, "Tgid:"))
			status->process = strtol(value, NULL, 10);
		else if (!strcmp(line, "PPid:"))
			status->parent = strtol(value, NULL, 10);
		else if (!strcmp(line, "NStgid:"))
			read_inner_pid(value, status);
	}
	free(line);
	fclose(file);
	errno = ESRCH;
	return status->process;
}

pid_t procfs_inner_pid(pid_t pid)
{
	struct procfs_status status;

	return procfs_status(pid, &status) && status.contained ? status.inner_pid : 0;
}

uint64_t procfs_auxiliary_value(pid_t pid, uint64_t type)
{
	Elf64_auxv_t vector[64];
	int fd = procfs_open(pid, "auxv", O_RDONLY);
	ssize_t size;

	if (fd < 0)
		return 0;
	size = read(fd, vector, sizeof(vector));
	close(fd);
	for (ssize_t i = 0; i < size / (ssize_t)sizeof(*vector); i++) {
		if (vector[i].a_type == type)
			return vector[i].a_un.a_val;
	}
	return 0;
}

pid_t procfs_next_pid(DIR *proc)
{
	for (const struct dirent *entry; (entry = readdir(proc));) {
		pid_t pid = strtol(entry->d_name, NULL, 10);

		if (pid > 0)
			return pid;
	}
	return 0;
}

/* For kernels built without CONFIG_PROC_CHILDREN. */
static size_t search_children(pid_t parent, pid_t *children, size_t max)
{
	struct procfs_status status;
	DIR *proc = opendir("/proc");
	size_t count = 0;

	if (!proc)
		return 0;
	for (pid_t pid; count < max && (pid = procfs_next_pid(proc));) {
		if (procfs_status(pid, &status) && status.parent == parent)
			children[count++] = pid;
	}
	closedir(proc);
	return count;
}

size_t procfs_children(pid_t pid, pid_t *children, size_t max)
{
	char entry[48], *word = NULL;
	size_t count = 0, size = 0;
	FILE *file;

	snprintf(entry, sizeof(entry), "task/%d/children", pid);
	file = stream_of(pid, entry);
	if (!file)
		return search_children(pid, children, max);
	while (count < max && getdelim(&word, &size, ' ', file) > 0)
		children[count++] = strtol(word, NULL, 10);
	free(word);
	fclose(file);
	return count;
}

bool procfs_maps_open(pid_t pid, struct procfs_maps *maps)
{
	*maps = (struct procfs_maps){ .file = stream_of(pid, "maps") };
	return maps->file;
}

/* The loader maps a file's segments side by side, so its code follows its first page. */
static uint64_t file_start_of(struct procfs_maps *maps, const struct procfs_mapping *mapping)
{
	if (mapping->shared || !(mapping->inode || mapping->vdso))
		return 0;
	if (!mapping->offset) {
		maps->first_page = mapping->start;
		maps->first_page_inode = mapping->inode;
	}
	return mapping->inode == maps->first_page_inode ? maps->first_page : 0;
}

/* A line reads "START-END PERMISSIONS OFFSET DEVICE INODE PATH". */
bool procfs_maps_next(struct procfs_maps *maps, struct procfs_mapping *mapping)
{
	char *rest, *field[5];

	if (getline(&maps->line, &maps->size, maps->file) <= 0)
		return false;
	rest = maps->line;
	rest[strcspn(rest, "\n")] = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(field); i++) {
		field[i] = strsep(&rest, " ");
		if (!field[i])
			return false;
	}
	mapping->path = rest ? rest + strspn(rest, " ") : "";
	mapping->start = strtoull(field[0], &rest, 16);
	mapping->end = strtoull(rest + 1, NULL, 16);
	mapping->executable = strchr(field[1], 'x');
	mapping->shared = strchr(field[1], 's');
	mapping->offset = strtoull(field[2], NULL, 16);
	mapping->inode = strtoull(field[4], NULL, 10);
	mapping->vdso = !strcmp(mapping->path, "[vdso]");
	mapping->file_start = file_start_of(maps, mapping);
	return true;
}

void procfs_maps_close(struct procfs_maps *maps)
{
	free(maps->line);
	fclose(maps->file);
}

int procfs_reopen_regular(int path_fd)
{
	struct stat status;
	int fd = -1, reason = EINVAL;
	char path[48];

	if (path_fd < 0)
		return -1;
	if (!fstat(path_fd, &status) && S_ISREG(status.st_mode)) {
		snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);
		/* Without O_NONBLOCK, a lease on the file would hold up the open. */
		fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		reason = errno;
	}
	close(path_fd);
	errno = reason;
	return fd;
}
