/* SPDX-License-Identifier: MIT */
/* What tracing needs of the kernel and of our own process. */
#ifndef TRACE_HOST_H
#define TRACE_HOST_H

#include <sys/types.h>

#include "base/error.h"

#define UPROBE_EVENT_TYPE "/sys/bus/event_source/devices/uprobe/type"

int host_check_privileges(struct error *error);
int host_check_btf(struct error *error);
int host_check_uprobes(struct error *error);

/*
 * All of those. It also quiets libbpf, raises our priority and our limit on descriptors, and then
 * gives up every capability that has not been claimed: call it before starting a thread.
 */
int host_prepare(struct error *error);

#endif
