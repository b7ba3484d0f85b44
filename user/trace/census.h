/* SPDX-License-Identifier: MIT */
/* Lists the server's processes, with their CPU time and whatever they are waiting for. */
#ifndef TRACE_CENSUS_H
#define TRACE_CENSUS_H

#include "trace/probes.h"

struct process {
	struct census_entry now;
	uint64_t recent_cpu_ns; /* since the census before */
	bool classified;	/* as a backend or an auxiliary */
};

struct census {
	struct bpf_link *link, *adopt_link;
	struct process *processes; /* by pid */
	size_t count;
	/* Since we attached, the dead included. */
	uint64_t cpu_ns;
	uint64_t backend_ns, backend_cpu_ns, backend_runqueue_ns; /* without the auxiliaries */
	/* What auxiliaries added before they were recognised. It has been reported, so it stays. */
	struct census_entry misfiled;
};

/* Starts following the processes that exist; the fork hook does the same for later ones. */
int census_open(struct census *census, struct probes *probes, const struct server *server,
		struct error *error);

int census_take(struct census *census, const struct probes *probes, struct error *error);

/* Tells the next census which of the newer processes are auxiliaries, as after a crash. */
void census_classify(struct census *census, const struct probes *probes,
		     const struct server *server);

/* Finds the locks that tasks already hold while off their CPUs. */
int census_adopt(const struct census *census, struct error *error);

/* Opens a wait for each task that is asleep on its semaphore without one. Any census does too. */
int census_find_sleepers(const struct census *census, struct error *error);

void census_close(struct census *census);

#endif
