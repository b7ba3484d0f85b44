/* SPDX-License-Identifier: MIT */
/* The listening socket of `oncpu serve`: its own, or one that systemd made. */
#ifndef ONCPU_DAEMON_LISTENER_H
#define ONCPU_DAEMON_LISTENER_H

#include <sys/types.h>
#include <sys/un.h>

#include "base/error.h"

struct listener {
	int fd;
	bool inherited;
	struct sockaddr_un address;
	gid_t group; /* -1: every user may connect */
};

/* Checks the options, and claims the capabilities that removing the socket will take. */
int listener_plan(struct listener *listener, const char *path, const char *group,
		  struct error *error);

int listener_open(struct listener *listener, struct error *error);
void listener_close(struct listener *listener);

#endif
