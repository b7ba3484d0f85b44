// SPDX-License-Identifier: MIT
/* Reads postmaster.pid and PG_VERSION. */
#include "pgstall/server/datadir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pgstall/server/procfs.h"

#define MAX_DIGITS 9

int datadir_number(int dir_fd, const char *name)
{
	/* A link could make root read, and quote in a message, a file that the owner cannot. */
	int fd = procfs_reopen_regular(openat(dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
	char line[MAX_DIGITS + 2] = "";
	ssize_t length, digits;

	if (fd < 0)
		return errno == ENOENT ? 0 : -1;
	length = read(fd, line, sizeof(line) - 1);
	close(fd);
	digits = strspn(line, "0123456789");
	if (!digits || digits > MAX_DIGITS ||
	    (digits != length && line[digits] != '\n' && line[digits] != '\r'))
		return -1;
	return strtol(line, NULL, 10) ?: -1;
}
