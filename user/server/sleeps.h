/* SPDX-License-Identifier: MIT */
/* Tells the probes how to name a backend's sleep on its semaphore. */
#ifndef SERVER_SLEEPS_H
#define SERVER_SLEEPS_H

#include "bpf/trace_sleep_types.h"
#include "server/server.h"

/* Leaves out whatever rests on a check that has failed. */
void server_sleep_settings(const struct server *server, struct sleep_settings *settings);

#endif
