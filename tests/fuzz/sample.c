// SPDX-License-Identifier: MIT
/*
 * `sample PID` writes what a copy of /proc cannot tell of a server: its struct cluster, then a
 * struct task_sample for each process.
 */
#include <stdio.h>
#include <stdlib.h>

#include "pgstall/blockers/tasks.h"
#include "pgstall/server/cluster.h"

int main(int argc, char **argv)
{
	struct error error = { "usage: sample PID", true };
	struct task_list tasks = { 0 };
	struct blockers_bpf *bpf;
	struct cluster cluster;

	if (argc != 2 || cluster_find(strtol(argv[1], NULL, 10), NULL, &cluster, &error) ||
	    !(bpf = tasks_open(cluster.pid, &error)) || tasks_list(bpf, &tasks, &error)) {
		fprintf(stderr, "%s\n", error.text);
		return 1;
	}
	fwrite(&cluster, sizeof(cluster), 1, stdout);
	fwrite(tasks.samples, sizeof(*tasks.samples), tasks.count, stdout);
	free(tasks.samples);
	tasks_close(bpf);
	cluster_close(&cluster);
	return 0;
}
