/* SPDX-License-Identifier: MIT */
/* A finished sweep as the outputs need it, read from its JSON. Numbers that it lacks are NAN. */
#ifndef REPORT_SWEEP_CURVE_H
#define REPORT_SWEEP_CURVE_H

#include "base/error.h"
#include "pgstall/report/sweep/sweep.h"
#include "pgstall/report/verdict/verdict.h"

#define CURVE_LABEL_SIZE 40

/* Every string is clean text that belongs to the curve's document. One that it lacks is empty. */

struct curve_run {
	double tps, lost;
	const char *summary;

	/* If it collapsed: what was expected, and the lock that is to blame if there is one. */
	bool collapsed;
	double expected_tps, reference_clients;
	const char *lock_kind, *lock_name;
	double wait_ns, usual_wait_ns;
};

struct curve_point {
	int clients;
	double tps, least_tps, most_tps;
	double cpu_ns, heavyweight_ns, wait_ns[SWEEP_TOP_LOCKS]; /* for each transaction */
	double pgbench_cpus;
	struct curve_run *runs;
	size_t run_count;

	/* From the verdict of the typical run. Shares are of the time that was not idle. */
	double shares[PART_COUNT];
	bool is_estimate[PART_COUNT];
	enum bottleneck bottleneck;
	const char *summary, *next_step;
	const char *id, *title, *evidence, *object; /* of the finding that is the limit, if any */
};

struct curve_lock {
	char label[NAME_SIZE + 32];
	size_t index; /* in each point's `wait_ns` */
};

struct curve {
	json_t *document;
	char label[CURVE_LABEL_SIZE];
	const char *version, *workload;
	double cpus;
	struct curve_point points[SWEEP_POINTS]; /* by clients */
	size_t point_count;
	const struct curve_point *knee;
	bool has_verdicts; /* the first release saved none, and no knee */

	/* The light locks with the most waiting. The first `lock_count` limit some point. */
	struct curve_lock locks[SWEEP_TOP_LOCKS];
	size_t lock_count, listed_count;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `point` is a name being declared. */
#define for_each_point(point, curve)                                                               \
	for (const struct curve_point *point = (curve)->points;                                    \
	     point < (curve)->points + (curve)->point_count; point++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Takes over the document. `source` is for messages. Whatever it returns, the caller frees. */
int curve_read(struct curve *curve, json_t *document, const char *source, struct error *error);

/* The label is the saved one, or else the file's name. Whatever it returns, the caller frees. */
int curve_load(struct curve *curve, const char *path, struct error *error);

void curve_set_label(struct curve *curve, const char *label);
void curve_free(struct curve *curve);

/* NULL if it has no run with that many. */
const struct curve_point *curve_point_at(const struct curve *curve, int clients);

#endif
