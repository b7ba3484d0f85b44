/* SPDX-License-Identifier: MIT */
/* Lists the server's processes, with their CPU time and whatever they are waiting for. */
#ifndef TRACE_PROCESS_LIST_H
#define TRACE_PROCESS_LIST_H

#include "pgstall/trace/probes.h"

struct process {
	struct process_entry now;
	uint64_t recent_cpu_ns; /* since the reading before */
	bool classified;	/* as a backend or an auxiliary */
};

struct process_list {
	struct bpf_link *link, *adopt_link;
	const struct probes *probes;
	const struct server *server;
	bool by_pid; /* a reading can visit the known processes alone */
	uint64_t readings, forks_at_search;
	struct process *processes; /* by pid */
	size_t count;
	/* From when we attached to the last cut, the dead included. */
	uint64_t cpu_ns, forks;
	uint64_t backend_ns, backend_cpu_ns, backend_runqueue_ns; /* without the auxiliaries */
};

/* Before loading: chooses the program that lists them. */
void process_list_plan(struct process_list *process_list, const struct probes *probes);

/* Starts following the processes that exist; the fork hook does the same for later ones. */
int process_list_open(struct process_list *process_list, struct probes *probes,
		      const struct server *server, struct error *error);

int process_list_read(struct process_list *process_list, const struct probes *probes,
		      struct error *error);

/*
 * A reading that also ends the probes' epoch, and arms or disarms them as `armed_wanted` says. The
 * totals go up to that moment, control->cut_ns, however long the reading takes.
 */
int process_list_cut(struct process_list *process_list, const struct probes *probes,
		     struct error *error);

/* Tells the next reading which of the newer processes are auxiliaries, as after a crash. */
void process_list_classify(struct process_list *process_list, const struct probes *probes,
			   const struct server *server);

/* Finds the locks that tasks already hold while off their CPUs. */
int process_list_adopt(const struct process_list *process_list, struct error *error);

void process_list_close(struct process_list *process_list);

#endif
