// SPDX-License-Identifier: MIT
/* Opens mapped files through /proc/PID/map_files, and keeps their images. */
#include "pgstall/server/mapped_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define DELETED " (deleted)"

struct entry_name {
	char text[64];
};

static struct entry_name entry_of(uint64_t start, uint64_t end)
{
	struct entry_name entry;

	snprintf(entry.text, sizeof(entry.text), "map_files/%" PRIx64 "-%" PRIx64, start, end);
	return entry;
}

int mapping_open(pid_t pid, uint64_t start, uint64_t end)
{
	struct entry_name entry = entry_of(start, end);

	return procfs_reopen_regular(procfs_open(pid, entry.text, O_PATH));
}

bool mapping_stat(pid_t pid, uint64_t start, uint64_t end, struct stat *status)
{
	struct entry_name entry = entry_of(start, end);

	return procfs_stat(pid, entry.text, status);
}

int vdso_file_create(const void *bytes, size_t size)
{
	int fd = memfd_create("vdso", MFD_CLOEXEC);

	if (fd < 0 || write(fd, bytes, size) == (ssize_t)size)
		return fd;
	close(fd);
	return -1;
}

size_t mapped_path_length(const char *path)
{
	size_t length = strlen(path), mark = strlen(DELETED);

	return length > mark && !strcmp(path + length - mark, DELETED) ? length - mark : length;
}

void mapped_file_init(struct mapped_file *file, int fd)
{
	struct stat status;

	*file = (struct mapped_file){ .fd = fd };
	if (fd >= 0 && !fstat(fd, &status)) {
		file->device = status.st_dev;
		file->inode = status.st_ino;
	}
}

static void descriptor_close(struct mapped_file *file)
{
	if (file->fd >= 0)
		close(file->fd);
	file->fd = -1;
}

void mapped_file_close(struct mapped_file *file)
{
	mapped_file_release_image(file);
	descriptor_close(file);
}

struct image *mapped_file_image(struct mapped_file *file, const char *name, struct error *error)
{
	if (!file->image)
		file->image = image_open(file->fd, name, error);
	return file->image;
}

void mapped_file_release_image(struct mapped_file *file)
{
	if (file->image)
		image_close(file->image);
	file->image = NULL;
}

struct image *mapped_file_load(struct mapped_file *file)
{
	struct error ignored;

	if (file->fd >= 0)
		mapped_file_image(file, "", &ignored);
	descriptor_close(file);
	return file->image;
}
