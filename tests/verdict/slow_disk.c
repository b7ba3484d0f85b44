// SPDX-License-Identifier: MIT
/*
 * Preloaded into a server, this is a disk that does one flush at a time. The WAL is flushed with
 * fdatasync(), which takes SLOW_DISK_WAL_US. A checkpoint flushes files with fsync(), which takes
 * SLOW_DISK_DATA_US while the data directory has a file named "slow".
 */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

static int flush(const char *variable)
{
	const char *microseconds = getenv(variable);
	int disk = open("PG_VERSION", O_RDONLY);

	flock(disk, LOCK_EX);
	usleep(microseconds ? strtol(microseconds, NULL, 10) : 0);
	return close(disk);
}

int fdatasync(int fd)
{
	(void)fd;
	return flush("SLOW_DISK_WAL_US");
}

int fsync(int fd)
{
	(void)fd;
	return access("slow", F_OK) ? 0 : flush("SLOW_DISK_DATA_US");
}
