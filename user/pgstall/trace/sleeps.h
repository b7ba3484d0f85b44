/* SPDX-License-Identifier: MIT */
/* Tells the probes how to name a backend's sleep on its semaphore. */
#ifndef TRACE_SLEEPS_H
#define TRACE_SLEEPS_H

#include "bpf/shared/sleeps.h"
#include "pgstall/server/server.h"

/* Leaves out whatever rests on a check that has failed. */
void server_sleep_settings(const struct server *server, struct sleep_settings *settings);

#endif
