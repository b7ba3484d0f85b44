/* SPDX-License-Identifier: MIT */
/* Names of waits, and what the timed wait events say of the backends. */
#ifndef REPORT_VERDICT_EVENTS_H
#define REPORT_VERDICT_EVENTS_H

#include "pgstall/report/verdict/verdict.h"

/* A light lock goes by its bare name, and any other wait event by "Type:Name". */
struct wait_name {
	char text[NAME_SIZE];
};

struct wait_name wait_name_of(const char *type, const char *name);

/*
 * `names` has '|' between its alternatives, each of which may end in '*'. Capitals do not count,
 * because releases differ in them: WALSync is WalSync from 17.
 */
bool name_is_among(const char *name, const char *names);

/* For how long backends slept in an event, up to their wake-up. */
double event_backend_ns(const struct wait_event_row *row);

enum time_part event_part(const struct wait_event_row *row);

/* The sums over the events among some names, in any process. Times stop at the wake-up. */
struct event_sum {
	double ns, background_ns, waits, max_ns;
};

struct event_sum events_sum(const struct snapshot *snapshot, const char *names);

#endif
