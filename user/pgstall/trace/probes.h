/* SPDX-License-Identifier: MIT */
/* The BPF programs, set up for one server. */
#ifndef TRACE_PROBES_H
#define TRACE_PROBES_H

#include "binary/plan.h"
#include "bpf/shared/hot.h"
#include "bpf/shared/lock_tags.h"
#include "bpf/shared/profile.h"
#include "bpf/shared/trace.h"
#include "pgstall/model/snapshot.h"
#include "pgstall/server/server.h"
#include "pgstall/trace/counters.h"
#include "pgstall/trace/uprobe.h"
#include "trace.skel.h"

#define HOT_FUNCTIONS 2

/* The uprobes of one file. */
struct uprobe_file {
	int fd;
	const struct image *image;
	struct uprobe_set waits, hot_entries, hot_returns;
};

struct probes {
	struct trace_bpf *bpf;
	struct trace_control *control; /* shared with the programs */
	const struct cluster *cluster;
	const struct server_facts *facts;
	struct probe_plan plan;
	bool return_probes;
	size_t point_count;
	struct uprobe_file server;
	struct attachments attachments;
};

/* Analyses the server's executable into `plan`. Nothing is probed or loaded yet. */
int probes_open(struct probes *probes, const struct cluster *cluster, const struct server *server,
		struct error *error);

/* Before loading: probe `point` of `file`. */
void probes_add(struct probes *probes, struct uprobe_file *file, enum uprobe_role role,
		const struct probe_point *point, struct point_setting setting);
void probes_add_hot(struct probes *probes, struct uprobe_file *file, enum hot_function_id id,
		    const struct hot_function *function);

int probes_load(struct probes *probes, const struct counters *counters, struct error *error);

/* These two return a negative errno. */
int probes_attach_hooks(const struct probes *probes, struct attachments *to);
int probes_attach_hot(const struct uprobe_file *file, pid_t pid, struct attachments *to);

/* Attaches the probes on waits and the scheduler hooks, which count once control->armed is set. */
int probes_attach(struct probes *probes, struct error *error);

/* Returns once every program that was running has finished. */
void probes_synchronize(const struct probes *probes);

void probes_close(struct probes *probes);

#endif
