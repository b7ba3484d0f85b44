// SPDX-License-Identifier: MIT
/* The functions that we use and that glibc 2.34, which EL9 has, lacks. */
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

int pidfd_open(pid_t pid, unsigned int flags)
{
	return (int)syscall(SYS_pidfd_open, pid, flags);
}

uint32_t arc4random(void)
{
	uint32_t number;

	/* glibc's cannot fail either. */
	if (TEMP_FAILURE_RETRY(getrandom(&number, sizeof(number), 0)) != sizeof(number))
		abort();
	return number;
}
