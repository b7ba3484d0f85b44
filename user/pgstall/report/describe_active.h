/* SPDX-License-Identifier: MIT */
/* Words for statements and sessions, and for what they spent their time on. */
#ifndef REPORT_DESCRIBE_ACTIVE_H
#define REPORT_DESCRIBE_ACTIVE_H

#include "pgstall/report/describe.h"

/* "-62996618 UPDATE", or with a fingerprint in place of a query id, "#5f3a09c1 UPDATE". */
struct label statement_label(const struct snapshot *snapshot, const struct active_owner *owner);

/* "812 psql 10.0.0.7": its pid, any unusual type, its application and its client. */
struct label session_label(const struct snapshot *snapshot, const struct active_owner *owner);

/* "81% Lock:tuple, 12% CPU": as many of its waits as fit. */
struct label spent_on_label(const struct active_sum *sum, int columns);

#endif
