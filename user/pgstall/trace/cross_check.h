/* SPDX-License-Identifier: MIT */
/* Compares what the probes report with what the server's own process array says. */
#ifndef TRACE_CROSS_CHECK_H
#define TRACE_CROSS_CHECK_H

#include "pgstall/trace/process_list.h"
#include "pgstall/trace/tracer.h"

/* The probes must be armed. It takes half a second. */
int cross_check_run(struct process_list *process_list, const struct probes *probes,
		    struct server *server, struct cross_check *result, struct error *error);

#endif
