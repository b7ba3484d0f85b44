// SPDX-License-Identifier: MIT
/* Reads the memory of a server process with process_vm_readv. */
#include "pgstall/server/remote.h"

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/uio.h>

#include "base/text.h"
#include "base/util.h"

#define PAGE_BYTES 4096

bool remote_gather(const struct remote *remote, const struct remote_piece *pieces, size_t count)
{
	struct iovec ours[1 + REMOTE_MOST_PIECES], theirs[1 + REMOTE_MOST_PIECES];
	int32_t mark = 0;
	size_t size = sizeof(mark);
	ssize_t got;

	assert(count <= REMOTE_MOST_PIECES);
	ours[0] = (struct iovec){ &mark, size };
	theirs[0] = (struct iovec){ (void *)remote->mark_address, size };
	for (size_t i = 0; i < count; i++) {
		ours[1 + i] = (struct iovec){ pieces[i].to, pieces[i].size };
		theirs[1 + i] = (struct iovec){ (void *)pieces[i].address, pieces[i].size };
		size += pieces[i].size;
	}
	got = process_vm_readv(remote->pid, ours, 1 + count, theirs, 1 + count, 0);
	if (got == (ssize_t)size && mark == remote->mark)
		return true;
	if (got >= 0)
		errno = mark == remote->mark ? EFAULT : ESRCH;
	return false;
}

bool remote_read(const struct remote *remote, uint64_t address, void *to, size_t size)
{
	return remote_gather(remote, &(struct remote_piece){ address, to, size }, 1);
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
