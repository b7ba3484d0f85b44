/* SPDX-License-Identifier: MIT */
/* Creates output files without harming what is there, since the recorder is root. */
#ifndef MODEL_RECORDING_FILE_H
#define MODEL_RECORDING_FILE_H

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/types.h>

#include "base/error.h"

#define FILE_PRIVATE 0600

/* Whether a name stands for standard input or output. */
static inline bool file_is_standard(const char *path)
{
	return !strcmp(path, "-");
}

/* One that replaces another has a name of its own until file_keep(), and the old one is intact. */
struct new_file {
	int fd;
	const char *path;
	char made[PATH_MAX + 64];
};

/*
 * Fails if file_create() would refuse, so that the user hears of it before any slow work. It also
 * claims the privileges that creating the file needs.
 */
int file_check(const char *path, bool replace, struct error *error);

/* Always a new file, and never one behind a symbolic link. One of the next two must follow. */
int file_create(struct new_file *file, const char *path, bool replace, mode_t mode,
		struct error *error);

/* Leaves `fd` open, unless it fails as file_fail() does. */
int file_keep(struct new_file *file, struct error *error);

/* Closes and deletes the new file after a write has set errno. Returns -1. */
int file_fail(struct new_file *file, struct error *error);

/* Returns -1, with errno set, unless every byte was written. */
int write_all(int fd, const char *bytes, size_t size);

typedef void file_content_fn(FILE *out, const void *content);

/* Writes all of a file or none of it. The caller checks standard output, if that is the path. */
int file_save(const char *path, bool replace, mode_t mode, file_content_fn *write,
	      const void *content, struct error *error);

#endif
