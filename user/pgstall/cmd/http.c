// SPDX-License-Identifier: MIT
/* The /metrics endpoint, on libmicrohttpd. */
#include "pgstall/cmd/http.h"

#include <errno.h>
#include <microhttpd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/capabilities.h"

#define LOOPBACK "127.0.0.1"

/*
 * A slow client can keep any time-out from expiring, and may share its address with Prometheus. So
 * no connection is turned away: past this many, each new one ends the oldest.
 */
#define MOST_CONNECTIONS 256U
#define IDLE_SECONDS 10U

struct client {
	int fd;
	struct client *prev, *next; /* `prev` is NULL once it has left the list */
};

static void client_unlist(struct http *http, struct client *client)
{
	if (!client->prev)
		return;
	DL_DELETE(http->clients, client);
	client->prev = NULL;
	http->client_count--;
}

static void client_note(void *context, struct MHD_Connection *connection, void **own,
			enum MHD_ConnectionNotificationCode event)
{
	struct client *client = *own;
	struct http *http = context;

	if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
		client_unlist(http, client);
		free(client);
		return;
	}
	if (http->client_count == MOST_CONNECTIONS) {
		/* The library sees the connection end, and only then closes the descriptor. */
		shutdown(http->clients->fd, SHUT_RDWR);
		client_unlist(http, http->clients);
	}
	*own = client = xcalloc(1, sizeof(*client));
	client->fd =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	DL_APPEND(http->clients, client);
	http->client_count++;
}

static enum MHD_Result reply_text(struct MHD_Connection *connection, unsigned int status,
				  const char *text)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_PERSISTENT);
	enum MHD_Result result = MHD_queue_response(connection, status, response);

	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result reply(void *context, struct MHD_Connection *connection, const char *url,
			     const char *method, const char *version, const char *upload,
			     size_t *upload_size, void **request)
{
	struct http *http = context;
	enum MHD_Result result;

	(void)version, (void)upload, (void)upload_size, (void)request;
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return reply_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.\n");
	if (strcmp(url, "/metrics") != 0)
		return reply_text(connection, MHD_HTTP_NOT_FOUND, "The metrics are at /metrics.\n");
	pthread_mutex_lock(&http->lock);
	result = http->page ? MHD_queue_response(connection, MHD_HTTP_OK, http->page)
			    : reply_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "Starting.\n");
	pthread_mutex_unlock(&http->lock);
	return result;
}

static struct addrinfo *address_parse(const char *listen, struct error *error)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST };
	const char *colon = strrchr(listen, ':'), *port = colon ? colon + 1 : listen;
	int length = colon ? (int)(colon - listen) : 0;
	bool bracketed = length >= 2 && listen[0] == '[' && listen[length - 1] == ']';
	struct addrinfo *address;
	char host[NI_MAXHOST];

	snprintf(host, sizeof(host), "%.*s", length - 2 * bracketed, listen + bracketed);
	if (!host[0] || !strcmp(host, "localhost"))
		snprintf(host, sizeof(host), LOOPBACK);
	if (*port && !port[strspn(port, "0123456789")] && strtoul(port, NULL, 10) <= UINT16_MAX &&
	    !getaddrinfo(host, port, &hints, &address))
		return address;
	error_usage(
		error,
		"--listen takes a numeric address and a port, such as 127.0.0.1:9753 or [::]:9753, not \"%s\"",
		listen);
	return NULL;
}

static void address_note(struct http *http, int fd)
{
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
	struct sockaddr_storage address;
	socklen_t length = sizeof(address);

	if (!getsockname(fd, (struct sockaddr *)&address, &length))
		getnameinfo((struct sockaddr *)&address, length, host, sizeof(host), port,
			    sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	snprintf(http->address, sizeof(http->address), strchr(host, ':') ? "[%s]:%s" : "%s:%s",
		 host, port);
}

static int socket_listen(const char *where, struct error *error)
{
	struct addrinfo *address = address_parse(where, error);
	int fd;

	if (!address)
		return -1;
	fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, SOMAXCONN)) {
		error_set(error, "cannot listen on %s: %s; choose another with --listen", where,
			  strerror(errno));
		if (fd >= 0)
			close(fd);
		fd = -1;
	}
	freeaddrinfo(address);
	return fd;
}

struct launch {
	struct http *http;
	int fd;
	struct error *error;
};

/* The server's thread inherits from this one, and so reads the network with no capability. */
static void *daemon_launch(void *argument)
{
	struct launch *launch = argument;
	struct http *http = launch->http;

	if (capabilities_keep(0, launch->error))
		return NULL;
	http->daemon =
		MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD, 0, NULL, NULL, reply, http,
				 MHD_OPTION_LISTEN_SOCKET, launch->fd, MHD_OPTION_CONNECTION_LIMIT,
				 2 * MOST_CONNECTIONS, MHD_OPTION_NOTIFY_CONNECTION, client_note,
				 http, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
	if (!http->daemon)
		error_set(launch->error, "cannot start the HTTP server on %s: %s", http->address,
			  strerror(errno));
	return NULL;
}

int http_open(struct http *http, const char *listen, struct error *error)
{
	int fd = socket_listen(listen, error);
	struct launch launch = { http, fd, error };
	sigset_t all, before;
	pthread_t thread;
	int failure;

	if (fd < 0)
		return -1;
	*http = (struct http){ .lock = PTHREAD_MUTEX_INITIALIZER };
	address_note(http, fd);
	/* Its thread inherits this, and so never takes a signal that is meant for the tracer. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	failure = pthread_create(&thread, NULL, daemon_launch, &launch);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (failure)
		return error_set(error, "cannot start a thread: %s", strerror(failure));
	pthread_join(thread, NULL);
	return http->daemon ? 0 : -1;
}

void http_publish(struct http *http, char *text, size_t length)
{
	struct MHD_Response *page =
		MHD_create_response_from_buffer(length, text, MHD_RESPMEM_MUST_FREE);
	struct MHD_Response *old;

	if (!page || !MHD_add_response_header(page, MHD_HTTP_HEADER_CONTENT_TYPE,
					      "text/plain; version=0.0.4; charset=utf-8"))
		out_of_memory();
	pthread_mutex_lock(&http->lock);
	old = http->page;
	http->page = page;
	pthread_mutex_unlock(&http->lock);
	if (old)
		MHD_destroy_response(old);
}

void http_close(struct http *http)
{
	MHD_stop_daemon(http->daemon);
	if (http->page)
		MHD_destroy_response(http->page);
}
