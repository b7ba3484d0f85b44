/* SPDX-License-Identifier: MIT */
/* Moves rows from the BPF maps into a snapshot, naming them on the way. */
#ifndef TRACE_COLLECT_H
#define TRACE_COLLECT_H

#include "pgstall/trace/identities.h"
#include "pgstall/trace/calibration.h"
#include "pgstall/trace/process_list.h"
#include "pgstall/trace/code_map.h"

struct collector {
	struct probes *probes;
	struct server *server;
	const struct calibration *calibration;
	const struct code_map *code;
	struct identities *identities;
	uint64_t lost[LOST_COUNT]; /* as far as snapshots have been told */
};

/* Starts a new epoch and takes everything of the old one. Returns when that ended. */
uint64_t collect_epoch(struct collector *collector, struct snapshot *snapshot);

/* Takes the hot-function rows of an epoch that no probe adds to any more. 0 discards them. */
void collect_calls(struct collector *collector, uint64_t epoch, double scale,
		   struct snapshot *snapshot);

/* What the probes of those rows cost, going by the calibration. */
double collect_probe_cost(struct collector *collector, uint64_t epoch);

void collect_open_wait(struct collector *collector, const struct process_entry *entry,
		       struct open_wait *wait);
void collect_open_waits(struct collector *collector, const struct process_list *process_list,
			struct snapshot *snapshot);

#endif
