// SPDX-License-Identifier: MIT
/* The client's side of the socket to `oncpu serve`. Nothing here blocks past its deadline. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "oncpu/lib/handle.h"

static int server_connect(int connection)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *path = socket_path();
	struct ucred server;
	socklen_t size = sizeof(server);

	if (strlen(path) >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, path, strlen(path));
	/* A server that was killed leaves its socket behind, and one that hangs lets it fill up. */
	if (connect(connection, (struct sockaddr *)&address, sizeof(address)))
		return errno == ECONNREFUSED ? -ENOENT : errno == EAGAIN ? -ETIMEDOUT : -errno;
	if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &server, &size))
		return -errno;
	/* The token and our code addresses are not for another user who got to the path first. */
	return server.uid == 0 || server.uid == geteuid() ? 0 : -EPERM;
}

int oncpu_request_send(struct request *request, const void *body, size_t size)
{
	struct iovec parts[] = { { request, sizeof(*request) }, { (void *)body, size } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int error;

	if (connection < 0)
		return -errno;
	request->version = ONCPU_ABI_VERSION;
	error = server_connect(connection);
	if (!error && sendmsg(connection, &message, MSG_NOSIGNAL) < 0)
		error = -errno;
	if (!error)
		return connection;
	close(connection);
	return error;
}

static bool readable_by(int connection, uint64_t deadline)
{
	struct pollfd wait = { .fd = connection, .events = POLLIN };
	int ready;

	do {
		uint64_t now = clock_ns(CLOCK_MONOTONIC),
			 left = deadline > now ? deadline - now : 0;

		ready = ppoll(&wait, 1, &(struct timespec){ left / NS_PER_S, left % NS_PER_S },
			      NULL);
	} while (ready < 0 && errno == EINTR);
	return ready;
}

int oncpu_reply_receive(int connection, uint64_t deadline, uint64_t *id, int *shares)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(SHARE_COUNT * sizeof(int))];
	struct reply reply;
	struct iovec part = { &reply, sizeof(reply) };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	const struct cmsghdr *header;
	size_t count = 0;
	ssize_t size;

	if (!readable_by(connection, deadline))
		return -EINPROGRESS;
	if (shares) {
		message.msg_control = control;
		message.msg_controllen = CMSG_LEN(SHARE_COUNT * sizeof(int));
	}
	size = recvmsg(connection, &message, MSG_CMSG_CLOEXEC);
	if (size < 0)
		return -errno;
	header = CMSG_FIRSTHDR(&message);
	if (shares && header && header->cmsg_type == SCM_RIGHTS) {
		count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(shares, CMSG_DATA(header), count * sizeof(int));
	}

	if (size != sizeof(reply))
		reply.result = size ? -EPROTO : -ECONNRESET;
	else if (shares && !reply.result && count != SHARE_COUNT)
		reply.result = message.msg_flags & MSG_CTRUNC ? -EMFILE : -EPROTO;
	if (shares && !reply.result)
		*id = reply.id;
	else
		while (count)
			close(shares[--count]);
	return reply.result;
}

int oncpu_request_call(struct request *request, const void *body, size_t size, uint64_t deadline)
{
	int connection = oncpu_request_send(request, body, size), result;

	if (connection < 0)
		return connection;
	result = oncpu_reply_receive(connection, deadline, NULL, NULL);
	close(connection);
	return result;
}
