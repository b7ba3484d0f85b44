// SPDX-License-Identifier: MIT
/* A sweep as JSON, which is also the form in which it is saved. */
#include <math.h>

#include "pgstall/model/json_build.h"
#include "pgstall/report/sweep/sweep.h"
#include "pgstall/report/verdict/prose.h"

static json_t *json_of_wait(const struct lock_key *lock, double wait_ns)
{
	return json_pack("{ss ss so}", "kind", lock_kinds[lock->kind].name, "name", lock->name,
			 "wait_ns_per_transaction", json_of_real(wait_ns));
}

static json_t *json_of_collapse(const struct sweep *sweep, const struct collapse *collapse)
{
	json_t *lock = json_null();

	if (collapse->lock >= 0) {
		lock = json_of_wait(&sweep->locks[collapse->lock], collapse->wait_ns);
		object_set(lock, "usual_wait_ns_per_transaction",
			   json_of_real(collapse->usual_wait_ns));
	}
	return json_pack("{so si so}", "expected_tps", json_of_real(collapse->expected_tps),
			 "reference_clients", collapse->reference->clients, "lock", lock);
}

static json_t *json_of_run(const struct sweep *sweep, const struct point *point,
			   const struct run *run)
{
	struct collapse collapse;

	return json_pack(
		"{so so sI so sO sO}", "tps", json_of_real(run->tps), "cpu_ns_per_transaction",
		json_of_real(run->cpu_ns), "lost", (json_int_t)run->lost, "collapse",
		run_collapsed(sweep, point, run, &collapse) ? json_of_collapse(sweep, &collapse)
							    : json_null(),
		"bottleneck", json_object_get(run->verdict, "bottleneck"), "summary",
		json_object_get(run->verdict, "summary"));
}

static json_t *json_of_point(const struct sweep *sweep, const struct point *point)
{
	size_t top[SWEEP_TOP_LOCKS], count = sweep_top_locks(sweep, top);
	const struct run *typical = point_typical_run(point);
	json_t *runs = json_array(), *locks = json_array();

	for (size_t i = 0; i < count; i++) {
		json_t *lock = json_of_wait(&sweep->locks[top[i]], point_wait_ns(point, top[i]));

		object_set(lock, "limits", json_boolean(point_is_limited_by(point, top[i])));
		array_put(locks, lock);
	}
	for (size_t i = 0; i < point->run_count; i++)
		array_put(runs, json_of_run(sweep, point, &point->runs[i]));
	return json_pack("{si so so so so so so sO?}", "clients", point->clients, "tps",
			 json_of_real(point_tps(point)), "cpu_ns_per_transaction",
			 json_of_real(point_cpu_ns(point)), "locks", locks, "runs", runs,
			 "transactions", json_of_whole(typical ? typical->transactions : NAN),
			 "pgbench_cpus", json_of_fraction(typical ? typical->pgbench_cpus : NAN),
			 "verdict", typical ? typical->verdict : NULL);
}

/* Charts are passed around, so a word that could hold a password is left out. */
static json_t *json_of_workload(char *const *words)
{
	struct prose line = { "" };

	for (char *const *word = words; word && *word; word++)
		prose_add(&line, "%s",
			  strcasestr(*word, "password") || strstr(*word, "://") ? "..."
			  : word == words					? basename(*word)
										: *word);
	return json_of_text(line.text);
}

json_t *json_of_sweep(const struct sweep *sweep)
{
	const struct point *knee = sweep_knee(sweep);
	json_t *points = json_array();

	for (size_t i = 0; i < sweep->point_count; i++)
		array_put(points, json_of_point(sweep, &sweep->points[i]));
	return json_checked(
		json_pack("{si s{ss so} so so so}", "schema", SWEEP_SCHEMA, "server", "version",
			  sweep->version, "cpus", json_of_real(sweep->cpus > 0 ? sweep->cpus : NAN),
			  "workload", json_of_workload(sweep->workload), "knee_clients",
			  json_of_count_if(knee, knee ? knee->clients : 0), "points", points));
}
