/* SPDX-License-Identifier: MIT */
/* Gets from a mapping of a process to the ELF file behind it. */
#ifndef SERVER_MAPPED_FILE_H
#define SERVER_MAPPED_FILE_H

#include "binary/image.h"
#include "pgstall/server/procfs.h"

/*
 * These reach the very file that is mapped from `start` to `end`, even if it has been deleted or
 * is in a container. mapping_open() gives -1 unless that is a regular file.
 */
int mapping_open(pid_t pid, uint64_t start, uint64_t end);
bool mapping_stat(pid_t pid, uint64_t start, uint64_t end, struct stat *status);

/* The vDSO has no file, so this makes one of a copy of its bytes. -1 on failure. */
int vdso_file_create(const void *bytes, size_t size);

/* The length of a path from /proc, without the mark that the kernel adds to a deleted file's. */
size_t mapped_path_length(const char *path);

/* A file that any number of processes may have mapped. Its image is opened only on request. */
struct mapped_file {
	dev_t device;
	ino_t inode;
	int fd;		     /* -1 after mapped_file_load() */
	struct image *image; /* NULL while it is not open */
};

/* Takes `fd` over. */
void mapped_file_init(struct mapped_file *file, int fd);
void mapped_file_close(struct mapped_file *file);

static inline bool mapped_file_is(const struct mapped_file *file, const struct stat *status)
{
	return file->device == status->st_dev && file->inode == status->st_ino;
}

/* Opens the image if need be, also after it was released. NULL on failure. */
struct image *mapped_file_image(struct mapped_file *file, const char *name, struct error *error);
void mapped_file_release_image(struct mapped_file *file);

/* Makes one attempt to open the image for good, and gives up the descriptor either way. */
struct image *mapped_file_load(struct mapped_file *file);

#endif
