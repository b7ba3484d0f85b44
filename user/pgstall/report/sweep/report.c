// SPDX-License-Identifier: MIT
/* A sweep as text and as JSON. */
#include <inttypes.h>
#include <math.h>

#include "base/units.h"
#include "pgstall/model/json_build.h"
#include "pgstall/report/json.h"
#include "pgstall/report/sweep/sweep.h"

#define LOCK_COLUMNS 17
#define LOCKS_IN_TEXT 3

static void write_point(FILE *out, const struct point *point, const size_t *locks, size_t count)
{
	double least = NAN, most = NAN;

	for (size_t i = 0; i < point->run_count; i++) {
		least = fmin(least, point->runs[i].tps);
		most = fmax(most, point->runs[i].tps);
	}
	fprintf(out, "%7d %5zu %7s %7s %7s %7s", point->clients, point->run_count,
		format_count(point_tps(point)).text, format_count(least).text,
		format_count(most).text, format_ns(point_cpu_ns(point)).text);
	for (size_t i = 0; i < count; i++)
		fprintf(out, " %-*s", LOCK_COLUMNS, format_ns(point_wait_ns(point, locks[i])).text);
	fputc('\n', out);
}

static void write_collapse(FILE *out, const struct sweep *sweep, const struct point *point,
			   size_t run, const struct collapse *collapse)
{
	write_wrapped(out, 0,
		      "Run %zu with %d clients collapsed: %s tps, against %s with %d clients.",
		      run + 1, point->clients, format_count(point->runs[run].tps).text,
		      format_count(collapse->expected_tps).text, collapse->reference->clients);
	if (collapse->lock < 0)
		write_wrapped(out, 2,
			      "No traced lock accounts for it; `pgstall trace` says what does.");
	else
		write_wrapped(out, 2, "%s (%s) differed: %s of waiting a transaction, against %s.",
			      sweep->locks[collapse->lock].name,
			      lock_kinds[sweep->locks[collapse->lock].kind].name,
			      format_ns(collapse->wait_ns).text,
			      format_ns(collapse->usual_wait_ns).text);
}

void sweep_write_text(FILE *out, const struct sweep *sweep)
{
	size_t locks[SWEEP_TOP_LOCKS], count = sweep_top_locks(sweep, locks), collapses = 0;
	const struct point *end = sweep->points + sweep->point_count;
	struct collapse collapse;
	uint64_t lost = 0;

	count = count < LOCKS_IN_TEXT ? count : LOCKS_IN_TEXT;
	fprintf(out,
		"PostgreSQL %s: medians, with CPU time and lock waits for each transaction\n\n",
		sweep->version);
	fprintf(out, "%7s %5s %7s %7s %7s %7s", "CLIENTS", "RUNS", "TPS", "LEAST", "MOST", "CPU");
	for (size_t i = 0; i < count; i++) {
		fputc(' ', out);
		write_fitted(out, sweep_lock_label(sweep, locks[i]).text, LOCK_COLUMNS);
	}
	fputc('\n', out);
	for (const struct point *point = sweep->points; point < end; point++)
		write_point(out, point, locks, count);
	fputc('\n', out);
	for (const struct point *point = sweep->points; point < end; point++) {
		for (size_t run = 0; run < point->run_count; run++) {
			lost += point->runs[run].lost;
			if (!run_collapsed(sweep, point, &point->runs[run], &collapse))
				continue;
			write_collapse(out, sweep, point, run, &collapse);
			collapses++;
		}
	}
	if (!collapses)
		fputs("No run collapsed.\n", out);
	if (lost)
		fprintf(out, "Lost: %" PRIu64 " events\n", lost);
}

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

static json_t *json_of_point(const struct sweep *sweep, const struct point *point)
{
	size_t top[SWEEP_TOP_LOCKS], count = sweep_top_locks(sweep, top);
	json_t *runs = json_array(), *locks = json_array();
	struct collapse collapse;

	for (size_t i = 0; i < count; i++)
		array_put(locks, json_of_wait(&sweep->locks[top[i]], point_wait_ns(point, top[i])));
	for (size_t i = 0; i < point->run_count; i++) {
		const struct run *run = &point->runs[i];

		array_put(runs, json_pack("{so so sI so}", "tps", json_of_real(run->tps),
					  "cpu_ns_per_transaction", json_of_real(run->cpu_ns),
					  "lost", (json_int_t)run->lost, "collapse",
					  run_collapsed(sweep, point, run, &collapse)
						  ? json_of_collapse(sweep, &collapse)
						  : json_null()));
	}
	return json_pack("{si so so so so}", "clients", point->clients, "tps",
			 json_of_real(point_tps(point)), "cpu_ns_per_transaction",
			 json_of_real(point_cpu_ns(point)), "locks", locks, "runs", runs);
}

void sweep_write_json(FILE *out, const struct sweep *sweep)
{
	json_t *points = json_array(), *all;

	for (size_t i = 0; i < sweep->point_count; i++)
		array_put(points, json_of_point(sweep, &sweep->points[i]));
	all = json_pack("{si s{ss} so}", "schema", 1, "server", "version", sweep->version, "points",
			points);
	json_write_line(out, all);
}
