/* SPDX-License-Identifier: MIT */
/* Says who is behind a finding. */
#ifndef REPORT_VERDICT_CULPRIT_H
#define REPORT_VERDICT_CULPRIT_H

#include "pgstall/report/verdict/family.h"

/* "pid 812 (psql)". `name` may be NULL or empty. */
struct process_label {
	char text[128];
};

struct process_label process_label(pid_t pid, pid_t inner_pid, const char *name);

/* The pid that SQL functions take. */
static inline pid_t pid_in_sql(pid_t pid, pid_t inner_pid)
{
	return inner_pid ? inner_pid : pid;
}

/* Names a transaction if it has been open for long enough to matter. Returns whether it did. */
bool blame_transaction(const struct long_transaction *transaction, struct finding *finding);

/* Names the holder that caused most of a family's time, if one did. Returns whether it did. */
bool blame_holder(const struct snapshot *snapshot, const struct family *family,
		  struct finding *finding);

/*
 * Names the session, or else the application, and the statement that have most of the active time
 * in some waits. Those are for name_is_among(), or WAIT_CPU. Returns the session, or NULL.
 */
const struct active_owner *say_sessions(const struct snapshot *snapshot, const char *waits,
					struct prose *prose);

#endif
