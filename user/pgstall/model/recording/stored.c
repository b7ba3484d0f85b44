// SPDX-License-Identifier: MIT
/* Opens a recording, and copies a pipe to a temporary file as far as it has been read. */
#include "pgstall/model/recording/stored.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"
#include "pgstall/model/recording/file.h"

#define PIPE_BYTES (64 << 10)

static const char *temporary_folder(void)
{
	return secure_getenv("TMPDIR") ?: "/tmp";
}

static int copy_failed(const struct stored *stored, struct error *error)
{
	return error_set(
		error, "cannot keep a copy of %s in %s: %s; set TMPDIR, or give a file by its name",
		stored->path, temporary_folder(), strerror(errno));
}

static int copy_begin(struct stored *stored, struct error *error)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/pgstall-XXXXXX", temporary_folder());
	fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return copy_failed(stored, error);
	unlink(path);
	stored->pipe = stored->fd;
	stored->fd = fd;
	stored->size = 0;
	stored->stays_open = true;
	return 0;
}

static int copy_extend(struct stored *stored, struct error *error)
{
	char bytes[PIPE_BYTES];
	ssize_t got = TEMP_FAILURE_RETRY(read(stored->pipe, bytes, sizeof(bytes)));

	if (got < 0)
		return error_set(error, "cannot read %s: %s", stored->path, strerror(errno));
	if (!got) {
		close(stored->pipe);
		stored->pipe = -1;
	}
	if (write_all(stored->fd, bytes, got))
		return copy_failed(stored, error);
	stored->size += got;
	return 0;
}

int stored_open(struct stored *stored, struct error *error)
{
	bool standard = file_is_standard(stored->path);
	struct stat status;

	if (stored->is_open)
		return 0;
	stored->pipe = -1;
	stored->stays_open = standard;
	stored->fd = standard ? dup(STDIN_FILENO) : open(stored->path, O_RDONLY | O_CLOEXEC);
	stored->is_open = stored->fd >= 0;
	if (standard)
		stored->path = "standard input";
	if (stored->fd < 0 || fstat(stored->fd, &status))
		return error_set(
			error, "cannot open %s: %s%s", stored->path, strerror(errno),
			errno == EACCES
				? "; a recording belongs to whoever made it, so chown it to yourself"
				: "");
	if (stored->known)
		return 0;
	stored->known = true;
	stored->size = status.st_size;
	if (S_ISREG(status.st_mode))
		return lseek(stored->fd, 0, SEEK_CUR) ? copy_begin(stored, error) : 0;
	if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))
		return copy_begin(stored, error);
	return error_set(error,
			 "%s is not a regular file or a pipe; give what pgstall record wrote",
			 stored->path);
}

ssize_t stored_read(struct stored *stored, void *bytes, size_t size, off_t offset,
		    struct error *error)
{
	ssize_t got;

	while (stored->pipe >= 0 && stored->size < offset + (off_t)size)
		if (copy_extend(stored, error))
			return -1;
	size = MIN((off_t)size, stored->size - offset);
	got = pread(stored->fd, bytes, size, offset);
	if (got != (ssize_t)size)
		return error_set(error, "cannot read %s: %s", stored->path,
				 got < 0 ? strerror(errno) : "it has shrunk");
	return got;
}

void stored_rest(struct stored *stored)
{
	if (!stored->stays_open)
		stored_close(stored);
}

void stored_close(struct stored *stored)
{
	if (!stored->is_open)
		return;
	close(stored->fd);
	if (stored->pipe >= 0)
		close(stored->pipe);
	stored->is_open = false;
}
