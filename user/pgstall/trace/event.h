/* SPDX-License-Identifier: MIT */
/* Turns the name of a perf event into its description for the kernel. */
#ifndef TRACE_EVENT_H
#define TRACE_EVENT_H

#include <linux/perf_event.h>

#include "base/error.h"

#define EVENT_SOURCES "/sys/bus/event_source/devices"

/* A name that libpfm4 knows, or "pmu/name/" or "pmu/term=value,.../" as under `sources`. */
int event_parse(const char *name, const char *sources, struct perf_event_attr *attr,
		struct error *error);

#endif
