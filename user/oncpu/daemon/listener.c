// SPDX-License-Identifier: MIT
/*
 * Makes the socket, or takes systemd's. Clients trust only one on which root called listen(), so
 * that is how a server that is not root can serve other users.
 */
#include "oncpu/daemon/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/claims.h"

#define FIRST_INHERITED_FD 3 /* as in sd_listen_fds(3) */
#define NO_GROUP ((gid_t)-1)

static long number_in(const char *variable)
{
	const char *value = getenv(variable);

	return value ? strtol(value, NULL, 10) : 0;
}

static int option_of(int fd, int name)
{
	socklen_t size = sizeof(int);
	int value;

	return getsockopt(fd, SOL_SOCKET, name, &value, &size) ? -1 : value;
}

static int listener_inherit(struct listener *listener, struct error *error)
{
	socklen_t size = sizeof(listener->address) - 1;
	const int fd = FIRST_INHERITED_FD;

	if (number_in("LISTEN_FDS") != 1 || option_of(fd, SO_DOMAIN) != AF_UNIX ||
	    option_of(fd, SO_TYPE) != SOCK_SEQPACKET || option_of(fd, SO_ACCEPTCONN) != 1 ||
	    getsockname(fd, (struct sockaddr *)&listener->address, &size) ||
	    fcntl(fd, F_SETFL, O_NONBLOCK))
		return error_set(
			error,
			"the socket passed in will not do; its unit needs one ListenSequentialPacket= path");
	listener->fd = fd;
	listener->inherited = true;
	return 0;
}

int listener_plan(struct listener *listener, const char *path, const char *group_name,
		  struct error *error)
{
	const struct group *group = group_name ? getgrnam(group_name) : NULL;

	*listener = (struct listener){ .fd = -1,
				       .address.sun_family = AF_UNIX,
				       .group = group ? group->gr_gid : NO_GROUP };
	if (group_name && !group)
		return error_usage(error, "there is no group %s; create it with groupadd",
				   group_name);
	if (number_in("LISTEN_PID") == getpid())
		return group ? error_usage(error,
					   "systemd made the socket; use SocketGroup=, not --group")
			     : listener_inherit(listener, error);
	if (!*path || strlen(path) >= sizeof(listener->address.sun_path))
		return error_usage(error, "the socket's path must have 1 to 107 bytes");
	memcpy(listener->address.sun_path, path, strlen(path));
	claims_add_file(path, false);
	return 0;
}

/* Removes the socket of a server that was killed, and nothing else. */
static int path_clear(const struct sockaddr_un *address, struct error *error)
{
	const char *path = address->sun_path;
	struct stat file;
	bool refused;
	int probe;

	if (lstat(path, &file))
		return 0;
	if (!S_ISSOCK(file.st_mode))
		return error_set(error, "%s is not a socket; remove it or pass --socket", path);
	probe = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	refused = connect(probe, (const struct sockaddr *)address, sizeof(*address)) &&
		  errno == ECONNREFUSED;
	close(probe);
	if (!refused)
		return error_set(error, "a server is on %s already; stop it or pass --socket",
				 path);
	unlink(path);
	return 0;
}

int listener_open(struct listener *listener, struct error *error)
{
	const char *path = listener->address.sun_path;
	int fd;

	if (listener->inherited)
		return 0;
	if (path_clear(&listener->address, error))
		return -1;
	/* Nobody can connect before listen(), by when the group is right. */
	umask(listener->group == NO_GROUP ? 0111 : 0117);
	fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd >= 0 &&
	    !bind(fd, (struct sockaddr *)&listener->address, sizeof(listener->address))) {
		listener->fd = fd;
		if (lchown(path, -1, listener->group))
			return error_set(
				error,
				"cannot give %s to the group: %s; join it, or grant CAP_CHOWN",
				path, strerror(errno));
		if (!listen(fd, SOMAXCONN))
			return 0;
	}
	error_set(error, "cannot listen on %s: %s; pass another --socket", path, strerror(errno));
	if (fd >= 0 && listener->fd < 0)
		close(fd);
	return -1;
}

void listener_close(struct listener *listener)
{
	if (listener->fd < 0)
		return;
	if (!listener->inherited)
		unlink(listener->address.sun_path);
	close(listener->fd);
}
