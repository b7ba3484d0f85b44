// SPDX-License-Identifier: MIT
/* The sources of a trace. No other file knows them by name. */
#include "base/util.h"
#include "pgstall/trace/source.h"

extern const struct source spin_source, lwlock_source, faults_source, hot_source, holders_source,
	events_source, activity_source, hint_source, heavy_source, profile_source, counters_source,
	pages_source, basic_source;

/* events needs lwlock to have found where a process keeps its wait event. */
const struct source *const sources[] = {
	&basic_source,	 &spin_source,	   &lwlock_source,   &faults_source, &hot_source,
	&holders_source, &events_source,   &activity_source, &hint_source,   &heavy_source,
	&profile_source, &counters_source, &pages_source,
};

const size_t source_count = ARRAY_SIZE(sources);
