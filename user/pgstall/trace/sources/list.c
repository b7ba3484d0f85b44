// SPDX-License-Identifier: MIT
/* The sources of a trace. No other file knows them by name. */
#include "base/util.h"
#include "pgstall/trace/source.h"

extern const struct source spin_source, lwlock_source, faults_source, hot_source, holders_source,
	activity_source, hint_source;

/* A holder's absence is put down to a page fault only if faults are followed before holders. */
const struct source *const sources[] = {
	&spin_source,	 &lwlock_source,   &faults_source, &hot_source,
	&holders_source, &activity_source, &hint_source,
};

const size_t source_count = ARRAY_SIZE(sources);
