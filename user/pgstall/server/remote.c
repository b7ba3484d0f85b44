// SPDX-License-Identifier: MIT
/* Reads the memory of a server process with process_vm_readv. */
#include "pgstall/server/remote.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/uio.h>

#include "base/text.h"
#include "base/util.h"

#define PAGE_BYTES 4096

bool remote_read(const struct remote *remote, uint64_t address, void *to, size_t size)
{
	int32_t mark = 0;
	const struct iovec ours[] = { { &mark, sizeof(mark) }, { to, size } };
	const struct iovec theirs[] = { { (void *)remote->mark_address, sizeof(mark) },
					{ (void *)address, size } };
	ssize_t got = process_vm_readv(remote->pid, ours, 2, theirs, 2, 0);

	if (got == (ssize_t)(sizeof(mark) + size) && mark == remote->mark)
		return true;
	if (got >= 0)
		errno = mark == remote->mark ? EFAULT : ESRCH;
	return false;
}

bool remote_is_alive(const struct remote *remote)
{
	return remote_read(remote, 0, NULL, 0);
}

uint64_t remote_pointer(const struct remote *remote, uint64_t address)
{
	uint64_t pointer;

	return remote_read(remote, address, &pointer, sizeof(pointer)) ? pointer : 0;
}

bool remote_string(const struct remote *remote, uint64_t address, char *text, size_t size)
{
	char raw[PATH_MAX] = "";
	size_t length = MIN(size, sizeof(raw));
	/* The string may end just before a page that is not mapped. */
	size_t first = MIN(length, PAGE_BYTES - address % PAGE_BYTES);

	if (!remote_read(remote, address, raw, first) || !raw[0])
		return false;
	if (first < length && !memchr(raw, 0, first) &&
	    !remote_read(remote, address + first, raw + first, length - first))
		return false;
	text_clean(text, size, raw, length);
	return true;
}
