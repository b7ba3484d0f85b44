// SPDX-License-Identifier: MIT
/* Passes a connection to the server's Unix socket from pgstall to libpq in the login process. */
#include "pgstall/server/names/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SOCKET_PREFIX "/.s.PGSQL."

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

static bool prefer_borrowed;

static bool is_server_address(const struct sockaddr_un *address, size_t length)
{
	const size_t start = offsetof(struct sockaddr_un, sun_path);

	return length > start && length <= sizeof(*address) && address->sun_family == AF_UNIX &&
	       memmem(address->sun_path, length - start, SOCKET_PREFIX, strlen(SOCKET_PREFIX));
}

static int connect_directly(int fd, const void *address, socklen_t length)
{
	return (int)syscall(SYS_connect, fd, address, length);
}

void sockets_lend(int channel, const struct reply *reply, uid_t owner)
{
	union control control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = { .msg_iov = &(struct iovec){ "", 1 }, .msg_iovlen = 1 };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct ucred peer;

	/* The address may be a link to any service. Speaking as root to its own gives nobody more.
	 */
	if (fd >= 0 && is_server_address(&reply->address, reply->number) &&
	    !connect_directly(fd, &reply->address, reply->number) &&
	    !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) &&
	    peer.uid == owner) {
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	sendmsg(channel, &message, MSG_NOSIGNAL);
	if (fd >= 0)
		close(fd);
}

/* Puts pgstall's connection in the place of `fd`. */
static bool borrow(int fd, const struct sockaddr_un *address, socklen_t length)
{
	struct reply reply = { .type = REPLY_CONNECT, .number = length };
	union control control;
	struct msghdr message = { .msg_iov = &(struct iovec){ &(char){ 0 }, 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	int lent;

	memcpy(&reply.address, address, length);
	if (send(CHANNEL_FD, &reply, sizeof(reply), MSG_NOSIGNAL) < 0 ||
	    recvmsg(CHANNEL_FD, &message, 0) <= 0 || !message.msg_controllen)
		return false;
	memcpy(&lent, CMSG_DATA(&control.header), sizeof(lent));
	dup3(lent, fd, O_CLOEXEC);
	close(lent);
	return true;
}

void sockets_choose(bool as_invoker)
{
	prefer_borrowed = as_invoker;
}

/*
 * libpq cannot be given a socket, so this takes the place of libc's connect(). Nothing else in
 * pgstall connects to a server, and any other address goes straight to the kernel.
 */
int sockets_connect(int fd, const void *address, socklen_t length) __asm__("connect");

int sockets_connect(int fd, const void *address, socklen_t length)
{
	if (!is_server_address(address, length))
		return connect_directly(fd, address, length);
	if (prefer_borrowed)
		return borrow(fd, address, length) ? 0 : connect_directly(fd, address, length);
	if (!connect_directly(fd, address, length))
		return 0;
	if (errno != EACCES)
		return -1;
	if (borrow(fd, address, length))
		return 0;
	errno = EACCES;
	return -1;
}
