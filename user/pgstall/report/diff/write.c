// SPDX-License-Identifier: MIT
/* A comparison as text and as JSON. */
#include <limits.h>
#include <math.h>

#include "base/text.h"
#include "base/units.h"
#include "pgstall/model/json_build.h"
#include "pgstall/report/diff/compare.h"
#include "pgstall/report/json.h"

#define NAME_COLUMNS 27

static const char *const outcome_names[OUTCOME_COUNT] = {
	[OUTCOME_UNKNOWN] = "unknown",
	[OUTCOME_NOISE] = "noise",
	[OUTCOME_MORE] = "more",
	[OUTCOME_LESS] = "less",
};

static double relative(const struct change *change, double amount)
{
	return change->rate[BEFORE] > 0 ? amount / change->rate[BEFORE] : NAN;
}

static struct cell format_change(const struct change *change)
{
	double share = relative(change, change->rate[AFTER] - change->rate[BEFORE]);

	if (change->rate[BEFORE] == 0 && change->rate[AFTER] > 0)
		return (struct cell){ "new" };
	if (share >= 9)
		return format_marked("x", format_count(share + 1));
	return format_marked(share < 0 ? "-" : "+",
			     format_share(fabs(share) < 0.0005 ? 0 : fabs(share)));
}

static struct cell format_noise(const struct change *change)
{
	double share = relative(change, change->noise);

	return share >= 10 ? (struct cell){ ">999%" } : format_share(share);
}

static struct cell format_rate(double rate)
{
	struct cell cell = format_count(rate);

	if (rate < 99.5)
		snprintf(cell.text, sizeof(cell.text), rate > 0 && rate < 0.0005 ? "<.001" : "%.*f",
			 rate < 0.9995	? 3
			 : rate < 9.995 ? 2
					: 1,
			 rate);
	return cell;
}

static void write_lock(FILE *out, const struct compared_lock *lock, const char *name,
		       bool per_commit, double share)
{
	const double *waits =
		(per_commit ? &lock->waits_per_commit : &lock->waits_per_second)->rate;

	write_fitted(out, name, NAME_COLUMNS);
	fprintf(out, " %6s %6s  %6s %6s  %6s %6s  %6s %6s  %s%s\n",
		format_ns(lock->ns_per_second.rate[BEFORE]).text,
		format_ns(lock->ns_per_second.rate[AFTER]).text,
		format_ns(lock->ns_per_commit.rate[BEFORE]).text,
		format_ns(lock->ns_per_commit.rate[AFTER]).text, format_rate(waits[BEFORE]).text,
		format_rate(waits[AFTER]).text, format_change(lock->judged).text,
		format_noise(lock->judged).text, outcome_names[lock->judged->outcome],
		lock_regressed(lock, share) ? " FAIL" : "");
	if (lock->key.function[0])
		fprintf(out, "  %s in %s\n", lock_kinds[lock->key.kind].words, lock->key.function);
	else if (name == lock->key.name && !lock_kinds[lock->key.kind].is_implied)
		fprintf(out, "  %s\n", lock_kinds[lock->key.kind].name);
}

static enum outcome stall_outcome(const struct stalls *stalls, enum stall_measure measure)
{
	if (isnan(stalls->runs[BEFORE].ns[measure] + stalls->runs[AFTER].ns[measure]))
		return OUTCOME_UNKNOWN;
	if (stall_is_worse(stalls, measure, AFTER, 0))
		return OUTCOME_MORE;
	return stall_is_worse(stalls, measure, BEFORE, 0) ? OUTCOME_LESS : OUTCOME_NOISE;
}

static void write_stalls(FILE *out, const struct stalls *stalls, double share)
{
	static const char *const names[STALL_MEASURE_COUNT] = {
		[STALL_LONGEST_WAIT] = "longest wait",
		[STALL_P99] = "P99 of waits",
		[STALL_NO_COMMITS] = "busy without commits",
	};
	const struct run_stalls *a = &stalls->runs[BEFORE], *b = &stalls->runs[AFTER];

	fprintf(out, "%-*s %6s %6s  OUTCOME\n", NAME_COLUMNS,
		stalls->of_wait_events ? "STALLS" : "STALLS (LOCK WAITS ONLY)", "A", "B");
	for (int measure = 0; measure < STALL_MEASURE_COUNT; measure++)
		fprintf(out, "%-*s %6s %6s  %s%s\n", NAME_COLUMNS, names[measure],
			format_ns(a->ns[measure]).text, format_ns(b->ns[measure]).text,
			outcome_names[stall_outcome(stalls, measure)],
			stall_is_worse(stalls, measure, AFTER, share) ? " FAIL" : "");
	if (stall_is_new(stalls, 0))
		write_wrapped(out, 0,
			      "B has a new stall%s%s. `pgstall report` on B looks for its cause.",
			      b->longest_for.text[0] ? ", and its longest wait was for " : "",
			      b->longest_for.text);
	fputc('\n', out);
}

static const char *path_clean(const struct run *run, char path[PATH_MAX])
{
	text_clean(path, PATH_MAX, run->path, PATH_MAX);
	return path;
}

void comparison_write_text(FILE *out, const struct comparison *comparison, double share, size_t top)
{
	const struct change *commits = &comparison->commits_per_second;
	const char *unit = comparison->per_commit ? "commit" : "second";
	const struct compared_lock *lock;
	char path[PATH_MAX];
	size_t shown = 0;

	for (int side = 0; side < SIDES; side++) {
		const struct run *run = &comparison->runs[side];

		write_wrapped(out, 0, "%c: %s, PostgreSQL %s, %s, %s commits a second", 'A' + side,
			      path_clean(run, path), run->version,
			      format_ns(batches_sum(run->seconds) * 1e9).text,
			      format_count(commits->rate[side]).text);
	}
	fprintf(out, "Commits a second: %s, with noise of %s (%s)\n\n", format_change(commits).text,
		format_noise(commits).text, outcome_names[commits->outcome]);
	write_stalls(out, &comparison->stalls, share);
	fprintf(out, "%*s %13s  %13s  %13s  %13s\n", NAME_COLUMNS, "", "TIME/SECOND", "TIME/COMMIT",
		comparison->per_commit ? "WAITS/COMMIT" : "WAITS/SECOND",
		comparison->per_commit ? "TIME/COMMIT" : "TIME/SECOND");
	fprintf(out, "%-*s %6s %6s  %6s %6s  %6s %6s  %6s %6s  OUTCOME\n", NAME_COLUMNS, "LOCK",
		"A", "B", "A", "B", "A", "B", "CHANGE", "NOISE");
	write_lock(out, &comparison->all, "(all locks)", comparison->per_commit, share);
	for_each_row(lock, comparison->locks) {
		if (shown >= top && !lock_regressed(lock, share))
			continue;
		write_lock(out, lock, lock->key.name, comparison->per_commit, share);
		shown++;
	}
	write_omitted(out, HASH_COUNT(comparison->locks), shown);
	fputc('\n', out);
	if (comparison->all.judged->outcome == OUTCOME_UNKNOWN)
		write_wrapped(
			out, 0,
			"A run of fewer than %d intervals cannot show how much it varies; record for longer.",
			FEWEST_BATCHES);
	else
		write_wrapped(
			out, 0,
			"CHANGE is that of the time waited for each %s. Up to NOISE, the runs' own variation explains it (99%% confidence).",
			unit);
}

static json_t *json_of_change(const struct change *change)
{
	return json_pack("{so so so ss}", "a", json_of_real(change->rate[BEFORE]), "b",
			 json_of_real(change->rate[AFTER]), "noise", json_of_real(change->noise),
			 "outcome", outcome_names[change->outcome]);
}

static json_t *changes_put(json_t *object, const struct compared_lock *lock, double share)
{
	object_put(object, "wait_ns_per_second", json_of_change(&lock->ns_per_second));
	object_put(object, "wait_ns_per_commit", json_of_change(&lock->ns_per_commit));
	object_put(object, "waits_per_second", json_of_change(&lock->waits_per_second));
	object_put(object, "waits_per_commit", json_of_change(&lock->waits_per_commit));
	object_put(object, "failed",
		   isnan(share) ? json_null() : json_boolean(lock_regressed(lock, share)));
	return object;
}

static json_t *json_of_stalls(const struct stalls *stalls, double share)
{
	static const char *const keys[STALL_MEASURE_COUNT] = {
		[STALL_LONGEST_WAIT] = "longest_wait_ns",
		[STALL_P99] = "p99_wait_ns",
		[STALL_NO_COMMITS] = "no_commit_ns",
	};
	const struct run_stalls *a = &stalls->runs[BEFORE], *b = &stalls->runs[AFTER];
	json_t *object = json_pack("{sb ss s{so so}}", "new", stall_is_new(stalls, 0), "waits",
				   stalls->of_wait_events ? "wait_events" : "locks",
				   "longest_wait_for", "a", json_of_text(a->longest_for.text), "b",
				   json_of_text(b->longest_for.text));

	for (int measure = 0; measure < STALL_MEASURE_COUNT; measure++)
		object_set(object, keys[measure],
			   json_pack("{so so ss so}", "a", json_of_whole(a->ns[measure]), "b",
				     json_of_whole(b->ns[measure]), "outcome",
				     outcome_names[stall_outcome(stalls, measure)], "failed",
				     isnan(share) ? json_null()
						  : json_boolean(stall_is_worse(stalls, measure,
										AFTER, share))));
	return object;
}

static json_t *json_of_run(const struct run *run)
{
	char path[PATH_MAX];

	return json_pack("{ss ss so sI}", "file", path_clean(run, path), "version", run->version,
			 "seconds", json_of_real(batches_sum(run->seconds)), "batches",
			 (json_int_t)run->batch_count);
}

void comparison_write_json(FILE *out, const struct comparison *comparison, double share)
{
	json_t *locks = json_array(), *object;
	const struct compared_lock *lock;

	for_each_row(lock, comparison->locks) {
		object = json_pack("{ss ss ss?}", "kind", lock_kinds[lock->key.kind].name, "name",
				   lock->key.name, "function",
				   lock->key.function[0] ? lock->key.function : NULL);
		array_put(locks, changes_put(object, lock, share));
	}
	object = json_pack("{si so so ss so so so}", "schema", 1, "a",
			   json_of_run(&comparison->runs[BEFORE]), "b",
			   json_of_run(&comparison->runs[AFTER]), "judged_per",
			   comparison->per_commit ? "commit" : "second", "commits_per_second",
			   json_of_change(&comparison->commits_per_second), "all",
			   changes_put(json_object(), &comparison->all, share), "locks", locks);
	object_set(object, "stalls", json_of_stalls(&comparison->stalls, share));
	json_write_line(out, object);
}
