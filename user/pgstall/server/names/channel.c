// SPDX-License-Identifier: MIT
/* pgstall's side of the login process, which talks to the server and so is not to be trusted. */
#include "pgstall/server/names/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "pgstall/server/names/child.h"
#include "pgstall/server/names/sockets.h"
#include "pgstall/server/procfs.h"

#define START_MS 30000
/* Each key has one name, and at worst a database of its own, with two logins at several hosts. */
#define MAX_REPLIES (16 * MAX_BATCH)

static int channel_break(const struct channel *channel, struct error *error)
{
	shutdown(channel->fd, SHUT_RDWR);
	return error_set(error, "the login process for --dsn ended or stopped making sense; "
				"start pgstall again");
}

static void name_store(struct lookup *lookup, const struct reply *reply)
{
	size_t size = strnlen(reply->text, sizeof(reply->text) - 1) + 1;

	lookup->answered = true;
	if (size == 1)
		return;
	lookup->name = xcalloc(size, 1);
	text_clean(lookup->name, size, reply->text, sizeof(reply->text));
}

/* With no room for control messages, the kernel discards any descriptor that is sent to us. */
static int replies_read(const struct channel *channel, struct lookup *lookups, size_t count,
			struct error *error)
{
	struct reply reply;

	for (int i = 0; i < MAX_REPLIES; i++) {
		if (TEMP_FAILURE_RETRY(recv(channel->fd, &reply, sizeof(reply), MSG_TRUNC)) !=
		    sizeof(reply))
			break;
		if (reply.type == REPLY_DONE)
			return 0;
		if (reply.type == REPLY_FAILED || reply.type == REPLY_BAD_DSN) {
			text_clean(error->text, sizeof(error->text), reply.text,
				   sizeof(reply.text));
			error->usage = reply.type == REPLY_BAD_DSN;
			return -1;
		}
		if (reply.type == REPLY_CONNECT)
			sockets_lend(channel->fd, &reply, channel->owner);
		else if (reply.type == REPLY_NAME && reply.number < count &&
			 !lookups[reply.number].answered)
			name_store(&lookups[reply.number], &reply);
		else
			break;
	}
	return channel_break(channel, error);
}

int channel_ask(const struct channel *channel, uint64_t start_time, struct lookup *lookups,
		size_t count, struct error *error)
{
	struct request request = { .start_time = start_time, .count = count };

	for (size_t i = 0; i < count; i++)
		request.keys[i] = lookups[i].key;
	if (send(channel->fd, &request, sizeof(request), MSG_NOSIGNAL) < 0)
		return channel_break(channel, error);
	return replies_read(channel, lookups, count, error);
}

/* The owner can stop the process, and that must not hold up pgstall for ever. */
static int await_start(const struct channel *channel, struct error *error)
{
	struct pollfd ready = { .fd = channel->fd, .events = POLLIN };

	if (TEMP_FAILURE_RETRY(poll(&ready, 1, START_MS)) != 1)
		return channel_break(channel, error);
	return replies_read(channel, NULL, 0, error);
}

int channel_open(struct channel *channel, const char *dsn, pid_t postmaster, struct error *error)
{
	int ends[2] = { -1, -1 }, lifeline[2] = { -1, -1 };
	struct stat status = {};
	pid_t pid = -1;

	/*
	 * Process 1 inherits the login process when we end. A postmaster takes any child's death by
	 * a signal for a backend's crash, and ends every session.
	 */
	if (postmaster == 1)
		return error_usage(error,
				   "--dsn could crash a server that is process 1 here; omit it, "
				   "run pgstall on the host, or start the container with --init");
	/* A process's folder in /proc has its effective ids, as our user namespace sees them. */
	if (procfs_stat(postmaster, ".", &status) &&
	    !socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) &&
	    !pipe2(lifeline, O_CLOEXEC))
		pid = fork();
	if (!pid)
		child_run(dsn, &status, ends[1], lifeline[0]);
	if (pid < 0)
		error_set(error,
			  "cannot start the login process for --dsn: %s; "
			  "check that pid %d still runs, and the limits on processes and files",
			  strerror(errno), postmaster);
	close(ends[1]);
	close(lifeline[0]);
	*channel = (struct channel){ ends[0], lifeline[1], status.st_uid };
	if (pid > 0 && !await_start(channel, error))
		return 0;
	channel_close(channel);
	return -1;
}

void channel_close(const struct channel *channel)
{
	close(channel->fd);
	close(channel->lifeline);
}
