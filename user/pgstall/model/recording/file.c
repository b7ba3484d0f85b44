// SPDX-License-Identifier: MIT
/* Creates files, and replaces one only when asked and only with what has been written. */
#include "pgstall/model/recording/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/claims.h"
#include "base/util.h"

int file_check(const char *path, bool replace, struct error *error)
{
	struct stat status;

	if (file_is_standard(path))
		return 0;
	claims_add_file(path, replace);
	if (lstat(path, &status))
		return 0;
	if (!S_ISREG(status.st_mode))
		return error_usage(
			error, "%s exists and is not a regular file; choose another name", path);
	if (!replace)
		return error_usage(error,
				   "%s exists; choose another name, or give --force to replace it",
				   path);
	return 0;
}

int file_create(struct new_file *file, const char *path, bool replace, mode_t mode,
		struct error *error)
{
	if (file_check(path, replace, error))
		return -1;
	file->path = path;
	/* Writing into the old file would reach its hard links, and keep its owner and mode. */
	if (replace && !access(path, F_OK))
		snprintf(file->made, sizeof(file->made), "%.*s.pgstall-%" PRIx64,
			 (int)(basename(path) - path), path, clock_ns(CLOCK_REALTIME));
	else
		snprintf(file->made, sizeof(file->made), "%s", path);
	file->fd = open(file->made, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, mode);
	if (file->fd < 0)
		return error_set(error, "cannot create %s: %s; choose another place", path,
				 strerror(errno));
	return 0;
}

static bool file_replaces(const struct new_file *file)
{
	return strcmp(file->made, file->path) != 0;
}

static void file_discard(struct new_file *file)
{
	close(file->fd);
	file->fd = -1;
	unlink(file->made);
}

int file_fail(struct new_file *file, struct error *error)
{
	error_set(error, "cannot write %s: %s; %schoose another place", file->path, strerror(errno),
		  file_replaces(file) ? "the old file is unchanged. Make room beside it, or " : "");
	file_discard(file);
	return -1;
}

int file_keep(struct new_file *file, struct error *error)
{
	/* Some file systems tell of a full disk only at a sync. */
	if (file_replaces(file) && (fsync(file->fd) || rename(file->made, file->path)))
		return file_fail(file, error);
	return 0;
}

int write_all(int fd, const char *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes + done, size - done));

		if (written < 0)
			return -1;
		done += written;
	}
	return 0;
}

int file_save(const char *path, bool replace, mode_t mode, file_content_fn *write,
	      const void *content, struct error *error)
{
	struct new_file file;
	bool failed;
	FILE *out;

	if (file_is_standard(path)) {
		write(stdout, content);
		return 0;
	}
	if (file_create(&file, path, replace, mode, error))
		return -1;
	/* A limit on the size of files is then an error like a full disk. */
	signal(SIGXFSZ, SIG_IGN);
	out = fdopen(dup(file.fd), "w");
	if (!out)
		return file_fail(&file, error);
	write(out, content);
	failed = ferror(out);
	if (fclose(out) || failed)
		return file_fail(&file, error);
	if (file_keep(&file, error))
		return -1;
	close(file.fd);
	return 0;
}
