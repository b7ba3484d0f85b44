// SPDX-License-Identifier: MIT
/* `oncpu serve`: the socket on which unprivileged clients reach the BPF provider. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/capabilities.h"
#include "oncpu/daemon/listener.h"
#include "oncpu/daemon/provider.h"

/* Clients that have connected and not yet spoken. One user cannot crowd out the others. */
#define MAX_PENDING 256
#define MAX_PENDING_PER_USER 32
#define PENDING_EXPIRY_NS (5 * NS_PER_S)
#define SWEEP_PERIOD_MS 1000

enum {
	POLL_SIGNALS,
	POLL_LISTENER,
	POLL_FIRST_CLIENT
};

struct server {
	struct provider *provider;
	struct pollfd polls[POLL_FIRST_CLIENT + MAX_PENDING];
	struct {
		uid_t user;
		uint64_t since;
	} clients[POLL_FIRST_CLIENT + MAX_PENDING];
	size_t poll_count;
	struct message message;
};

static void reply_send(int connection, struct reply *reply, const int *shares)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(SHARE_COUNT * sizeof(int))] = { 0 };
	struct iovec part = { reply, sizeof(*reply) };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };

	if (shares) {
		struct cmsghdr *header = (struct cmsghdr *)control;

		header->cmsg_level = SOL_SOCKET;
		header->cmsg_type = SCM_RIGHTS;
		header->cmsg_len = CMSG_LEN(SHARE_COUNT * sizeof(int));
		memcpy(CMSG_DATA(header), shares, SHARE_COUNT * sizeof(int));
		message.msg_control = control;
		message.msg_controllen = sizeof(control);
	}
	/* A client need not stay for its answer. */
	sendmsg(connection, &message, MSG_NOSIGNAL);
}

/* Whether the `size` bytes after the request are what it calls for. Supplies missing records. */
static bool message_complete(struct message *message, size_t size)
{
	const struct request *request = &message->request;

	if (request->kind != REQUEST_JOIN)
		return request->range_count <= RANGES_PER_REQUEST &&
		       size == request->range_count * sizeof(struct oncpu_range);
	if (size && size != sizeof(message->holds.list) && size != sizeof(message->holds))
		return false;
	memset((char *)&message->holds + size, 0, sizeof(message->holds) - size);
	return !request->range_count;
}

/* Returns false if the client has yet to speak. */
static bool client_answer(struct server *server, int connection)
{
	const struct request *request = &server->message.request;
	ssize_t size = recv(connection, &server->message, sizeof(server->message), MSG_TRUNC);
	struct reply reply = { .result = -EINVAL };
	const int *shares = NULL;

	if (size <= 0)
		return size == 0 || errno != EAGAIN;
	if ((size_t)size < sizeof(*request) || request->version != ONCPU_ABI_VERSION)
		reply.result = -EPROTO;
	else if (message_complete(&server->message, size - sizeof(*request)))
		reply = provider_answer(server->provider, connection, &server->message, &shares);
	reply_send(connection, &reply, shares);
	return true;
}

static bool client_keep(struct server *server, int connection, uint64_t now)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);
	int pending = 0;

	if (server->poll_count == ARRAY_SIZE(server->polls) ||
	    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return false;
	for (size_t i = POLL_FIRST_CLIENT; i < server->poll_count; i++)
		pending += server->clients[i].user == peer.uid;
	if (pending >= MAX_PENDING_PER_USER)
		return false;
	server->clients[server->poll_count].user = peer.uid;
	server->clients[server->poll_count].since = now;
	server->polls[server->poll_count++] = (struct pollfd){ .fd = connection, .events = POLLIN };
	return true;
}

static void clients_serve(struct server *server, uint64_t now)
{
	for (size_t i = POLL_FIRST_CLIENT; i < server->poll_count;) {
		const struct pollfd *client = &server->polls[i];

		if ((client->revents && client_answer(server, client->fd)) ||
		    now - server->clients[i].since > PENDING_EXPIRY_NS) {
			close(client->fd);
			server->polls[i] = server->polls[--server->poll_count];
			server->clients[i] = server->clients[server->poll_count];
		} else {
			i++;
		}
	}
	if (server->polls[POLL_LISTENER].revents) {
		int connection = accept4(server->polls[POLL_LISTENER].fd, NULL, NULL,
					 SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (connection >= 0 &&
		    (client_answer(server, connection) || !client_keep(server, connection, now)))
			close(connection);
	}
}

static void server_run(struct server *server)
{
	uint64_t last_sweep = 0;

	while (!server->polls[POLL_SIGNALS].revents) {
		uint64_t now;

		if (poll(server->polls, server->poll_count, SWEEP_PERIOD_MS) < 0)
			continue;
		now = clock_ns(CLOCK_MONOTONIC);
		clients_serve(server, now);
		if (now - last_sweep >= SWEEP_PERIOD_MS * NS_PER_MS) {
			provider_sweep(server->provider);
			last_sweep = now;
		}
	}
}

/* Each table takes descriptors, and clients wait for us while the CPUs are busiest. */
static void limits_raise(void)
{
	struct rlimit files;

	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	setpriority(PRIO_PROCESS, 0, -10);
}

/* CAP_PERFMON is only for loading the programs, and CAP_SYS_PTRACE for a client's PID namespace. */
static int privileges_claim(struct error *error)
{
	uint64_t lacking = capabilities_require(CAPABILITY(BPF) | CAPABILITY(PERFMON) |
						CAPABILITY(SYS_PTRACE));

	if (lacking)
		return error_set(error, "serve lacks %s; run as root, or grant that as in oncpu(1)",
				 capabilities_name(lacking).text);
	return 0;
}

int serve(const char *path, const char *group, struct error *error)
{
	static struct server server = { .poll_count = POLL_FIRST_CLIENT };
	struct listener listener;
	int signals, result = -1;
	sigset_t ending;

	if (listener_plan(&listener, path, group, error) || privileges_claim(error))
		return -1;
	sigemptyset(&ending);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGTERM);
	sigprocmask(SIG_BLOCK, &ending, NULL);
	signals = signalfd(-1, &ending, SFD_CLOEXEC);
	if (signals < 0)
		return error_set(error, "cannot watch for signals: %s", strerror(errno));
	limits_raise();
	server.provider = provider_start(error);
	if (server.provider && !listener_open(&listener, error))
		result = capabilities_keep(claims_all() & ~CAPABILITY(PERFMON), error);
	if (!result) {
		server.polls[POLL_SIGNALS] = (struct pollfd){ .fd = signals, .events = POLLIN };
		server.polls[POLL_LISTENER] =
			(struct pollfd){ .fd = listener.fd, .events = POLLIN };
		fprintf(stderr, "oncpu: serving on %s\n", listener.address.sun_path);
		if (!listener.inherited && geteuid())
			fputs("oncpu: other users' clients will refuse a socket that root did not make; "
			      "see oncpu(1)\n",
			      stderr);
		server_run(&server);
	}
	listener_close(&listener);
	if (server.provider)
		provider_stop(server.provider);
	close(signals);
	return result;
}
