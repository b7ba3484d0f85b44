/* SPDX-License-Identifier: MIT */
/* The sources that work on one server, each with its state. */
#ifndef TRACE_RUNNING_H
#define TRACE_RUNNING_H

#include "pgstall/trace/source.h"

struct running_source {
	const struct source *source;
	void *state;
	bool paused;
};

struct running {
	struct trace *trace;
	struct running_source *list;
	size_t count;
};

/* Each makes the call of that name, which source.h describes, for all that have it. */
int running_probe(struct running *running, struct trace *trace, struct error *error);
int running_start(struct running *running, struct error *error);
void running_sample(struct running *running, struct snapshot *snapshot);
void running_collect(struct running *running, const struct epoch *epoch);
void running_cost(struct running *running, const struct meter_growth growth[METER_COUNT],
		  struct overhead *overhead);
int running_advance(struct running *running, struct error *error);
void running_finish(struct running *running, bool last, struct snapshot *snapshot);
void running_stop(struct running *running);

/* Whether the guard would save anything by moving to a level from the one before. */
bool running_drops_at(const struct running *running, enum guard_level level);

/* Pauses the sources that the level lacks, and resumes the others. */
int running_set_level(struct running *running, enum guard_level level, struct error *error);

#endif
