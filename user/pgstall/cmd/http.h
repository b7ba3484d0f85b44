/* SPDX-License-Identifier: MIT */
/* Serves one ready-made page from a thread of its own, so that no client can delay the caller. */
#ifndef CMD_HTTP_H
#define CMD_HTTP_H

#include <netdb.h>
#include <pthread.h>

#include "base/error.h"

struct http {
	struct MHD_Daemon *daemon;
	pthread_mutex_t lock; /* covers `page` */
	struct MHD_Response *page;
	struct client *clients; /* oldest first; only the server's thread uses these two */
	size_t client_count;
	char address[NI_MAXHOST + NI_MAXSERV + 3]; /* as bound: the port may have been 0 */
};

/* `listen` is "ADDRESS:PORT", "[ADDRESS]:PORT", or for loopback ":PORT" or "PORT". */
int http_open(struct http *http, const char *listen, struct error *error);

/* Takes over `text`, from malloc(). Clients that are reading the old page finish with that. */
void http_publish(struct http *http, char *text, size_t length);

void http_close(struct http *http);

#endif
