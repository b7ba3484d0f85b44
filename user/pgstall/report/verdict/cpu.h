/* SPDX-License-Identifier: MIT */
/* Whether the server is short of CPU, and why. */
#ifndef REPORT_VERDICT_CPU_H
#define REPORT_VERDICT_CPU_H

#include "pgstall/report/verdict/verdict.h"

/* The least of the postmaster's affinity and its cgroup's quota; 0 if that is not known. */
double cpus_allowed(const struct snapshot *snapshot);

bool cpus_are_saturated(const struct snapshot *snapshot);

/* Whether backends mostly wait for their clients, while the CPUs have room. */
bool clients_set_the_pace(const struct snapshot *snapshot, const struct verdict *verdict);

/* The id of the finding that says that backends queue for a CPU, but not what keeps it busy. */
#define CPU_SHORTAGE "cpu_shortage"

/* Whether a cause that makes work, and has that much time, is taken to be why the CPUs are busy. */
bool explains_busy_cpus(const struct verdict *verdict, double ns);

/* Fills in a zeroed finding, all but its share, and returns true if the CPUs limit the server. */
bool cpu_diagnose(const struct snapshot *snapshot, const struct verdict *verdict,
		  struct finding *finding);

/* Advises on backends that must wait for a CPU, by how many of them want one. */
void cpu_advise(const struct snapshot *snapshot, struct prose *next_step);

#endif
