/* SPDX-License-Identifier: MIT */
/* Counts backends by their state at a poll, and notes the oldest transactions. */
#ifndef TRACE_SOURCES_ACTIVITY_STATES_H
#define TRACE_SOURCES_ACTIVITY_STATES_H

#include "pgstall/trace/sources/activity/backends.h"

/* `next_xid` is 0 if it is not known. Returns whether some session is on its way to a commit. */
bool states_count(const struct backends *backends, uint32_t next_xid, struct activity *activity);

#endif
