/* SPDX-License-Identifier: MIT */
/* Takes the vitals of a live server and its host. */
#ifndef SERVER_MONITOR_H
#define SERVER_MONITOR_H

#include "pgstall/model/recording/interval.h"

/* The host's CPU times since boot. */
void host_times_read(struct vitals *host);

/*
 * Takes the vitals of a snapshot that has just ended, and brings `host` up to date. No stall is
 * shorter than `stall_ns`.
 */
void vitals_take(struct vitals *host, const struct snapshot *snapshot, uint64_t stall_ns,
		 struct vitals *vitals);

#endif
