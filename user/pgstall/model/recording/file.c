// SPDX-License-Identifier: MIT
/* Creates files, and replaces one only when asked. */
#include "pgstall/model/recording/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/claims.h"

int file_check(const char *path, bool replace, struct error *error)
{
	struct stat status;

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

int file_create(const char *path, bool replace, struct error *error)
{
	int fd;

	if (file_check(path, replace, error))
		return -1;
	/* Truncating would write through a hard link, and keep the old owner and mode. */
	if (replace)
		unlink(path);
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
	if (fd < 0)
		error_set(error, "cannot create %s: %s; choose another place", path,
			  strerror(errno));
	return fd;
}
