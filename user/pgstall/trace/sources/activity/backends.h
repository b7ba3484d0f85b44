/* SPDX-License-Identifier: MIT */
/* Follows the server's processes from poll to poll, reading as few of them as it can. */
#ifndef TRACE_SOURCES_ACTIVITY_BACKENDS_H
#define TRACE_SOURCES_ACTIVITY_BACKENDS_H

#include "pgstall/server/activity.h"
#include "pgstall/server/status.h"
#include "pgstall/trace/process_list.h"

/* At each poll: of those that may be active, and of those that have run but look idle. */
#define BUSY_SAMPLES 84
#define RESTING_SAMPLES 21
#define MOST_SAMPLES (BUSY_SAMPLES + RESTING_SAMPLES)

/* What a poll needs of an idle connection comes first, within one cache line. */
struct backend {
	uint32_t pid, inner_pid;
	uint64_t alive_ns, cpu_ns, runqueue_ns;
	uint64_t ran_ns;      /* when it was last seen to have run; 0: not since we came */
	uint32_t sleep_event; /* by the process list; 0 unless it is asleep */
	enum process_kind kind;
	bool auxiliary, asleep, in_timed_wait, has_run;
	bool has_slot, has_usage, usage_is_due;
	bool stale;	       /* it has run since `status` was read */
	bool resting;	       /* by `status`, it waits for its client outside a transaction */
	bool in_sampled_group; /* the last poll's samples stand for it */
	bool fast_path_full;

	uint32_t leader_pid; /* of a parallel worker, once it is known */
	uint64_t usage_ns;   /* its age when `usage` was read */
	struct backend_usage usage;
	struct status_slot slot;
	struct backend_status status;
};

/* A backend whose status has just been read, and for how many it stands, itself included. */
struct backend_sample {
	struct backend *backend;
	uint32_t weight;
	const char *text; /* of its statement, raw */
};

struct backends {
	struct activity_reader reader;
	struct backend **all; /* by pid */
	size_t count;
	size_t next_usage; /* whose turn it is to have its counters read */
	unsigned int seed;

	/* Of the last poll. */
	uint64_t cpu_ns[PROCESS_KIND_COUNT], parallel_runqueue_ns;
	uint32_t living[PROCESS_KIND_COUNT], ended[PROCESS_KIND_COUNT];
	uint32_t connecting;
	pid_t checkpointer;
	struct backend_sample samples[MOST_SAMPLES];
	size_t sample_count;
	char texts[MOST_SAMPLES][STATEMENT_BYTES];
};

/* Reads every process once. */
void backends_open(struct backends *backends, const struct server *server,
		   const struct process_list *list);
void backends_close(struct backends *backends);

/*
 * Catches up with the process list, and takes a new sample. It stands for the backends that
 * are active or have run; each of the others still has a true status.
 */
void backends_poll(struct backends *backends, const struct process_list *list);

/* Adds what the counters of up to `most` backends have grown by. Returns how many were absurd. */
uint64_t backends_count_usage(struct backends *backends, size_t most, uint64_t *tallies);

/* Whether it has no status yet, and is held up by something other than its client. */
static inline bool backend_is_connecting(const struct backend *backend)
{
	enum wait_class class = backend->sleep_event >> 24;

	return !backend->has_slot && !backend->auxiliary &&
	       (!backend->asleep ||
		(class != WAIT_CLASS_NONE && class != WAIT_CLASS_CLIENT &&
		 class != WAIT_CLASS_ACTIVITY && class != WAIT_CLASS_EXTENSION));
}

bool backend_is_in_statement(const struct backend *backend);

/* Whether it is in a statement, or wants a CPU for anything else, such as reading the next one. */
bool backend_is_active(const struct backend *backend);

/* What an active backend waits for. 0 stands for a CPU. */
uint32_t backend_wait_event(const struct backend *backend);

/* A parallel worker's leader, or else the backend itself. */
const struct backend *backend_leader(const struct backends *backends, struct backend *backend);

#endif
