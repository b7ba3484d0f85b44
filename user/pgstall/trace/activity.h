/* SPDX-License-Identifier: MIT */
/* Samples what each backend is doing, at each poll. It uses no probe and no login. */
#ifndef TRACE_ACTIVITY_H
#define TRACE_ACTIVITY_H

#include "pgstall/server/activity.h"
#include "pgstall/trace/process_list.h"

struct activity_sampler {
	struct activity_reader reader;
	struct sampled_backend *backends; /* by pid */
	size_t count;
	size_t next_usage; /* whose turn it is to have its counters read */
	struct statement_state statements;
	bool has_statements;
	uint64_t sampled_ns; /* since 1970 */
	uint64_t impossible; /* readings that could not be true; the caller takes this back to 0 */
};

/* Call it as the first snapshot begins. `server` must outlive it. */
void activity_open(struct activity_sampler *sampler, const struct server *server);

/* Call it once after each process_list_read(), and at once: backends move on. */
void activity_sample(struct activity_sampler *sampler, const struct process_list *process_list,
		     struct activity *activity);

/* Also for a zeroed sampler. */
void activity_close(struct activity_sampler *sampler);

#endif
