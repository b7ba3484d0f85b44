// SPDX-License-Identifier: MIT
/* Reads a sweep's JSON. A saved one may have come from anyone, so nothing in it is trusted. */
#include "pgstall/report/sweep/curve.h"

#include <errno.h>
#include <math.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/util.h"
#include "pgstall/model/recording/file.h"

/* Several times the largest that the limits on counts and runs allow. */
#define MOST_BYTES (16 << 20)
#define MOST_NUMBER 1e18
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static double number_of(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);
	double number = json_is_number(value) ? json_number_value(value) : NAN;

	return number >= 0 && number <= MOST_NUMBER ? number : NAN;
}

static const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

/* NOLINTNEXTLINE(misc-no-recursion): jansson has limited the depth. */
static void clean_strings(json_t *value)
{
	struct prose clean;
	const char *key;
	json_t *member;
	size_t i;

	json_object_foreach(value, key, member)
		clean_strings(member);
	json_array_foreach(value, i, member)
		clean_strings(member);
	if (!json_is_string(value))
		return;
	text_clean(clean.text, sizeof(clean.text), json_string_value(value),
		   json_string_length(value));
	if (json_string_set(value, clean.text))
		out_of_memory();
}

static void run_read(struct curve_run *run, const json_t *json)
{
	const json_t *collapse = json_object_get(json, "collapse");
	const json_t *lock = json_object_get(collapse, "lock");

	*run = (struct curve_run){
		.tps = number_of(json, "tps"),
		.lost = number_of(json, "lost"),
		.summary = text_of(json, "summary"),
		.collapsed = json_is_object(collapse),
		.expected_tps = number_of(collapse, "expected_tps"),
		.reference_clients = number_of(collapse, "reference_clients"),
		.lock_kind = text_of(lock, "kind"),
		.lock_name = text_of(lock, "name"),
		.wait_ns = number_of(lock, "wait_ns_per_transaction"),
		.usual_wait_ns = number_of(lock, "usual_wait_ns_per_transaction"),
	};
}

static void time_read(struct curve_point *point, const json_t *time, double transactions)
{
	double whole = 0;

	for (int part = 0; part < PART_COUNT; part++) {
		const json_t *entry = json_object_get(time, time_part_names[part]);

		point->shares[part] = part == PART_IDLE ? NAN : number_of(entry, "ns");
		point->is_estimate[part] = json_is_true(json_object_get(entry, "estimate"));
		whole += fmax(point->shares[part], 0);
	}
	point->heavyweight_ns =
		transactions >= 1 ? point->shares[PART_HEAVYWEIGHT] / transactions : NAN;
	for (int part = 0; part < PART_COUNT; part++)
		point->shares[part] = whole > 0 ? point->shares[part] / whole : NAN;
}

static void verdict_read(struct curve_point *point, const json_t *verdict)
{
	const json_t *first = json_array_get(json_object_get(verdict, "findings"), 0);
	const char *title = text_of(first, "title");

	for (enum bottleneck bottleneck = 0; bottleneck < BOTTLENECK_COUNT; bottleneck++)
		if (!strcmp(text_of(verdict, "bottleneck"), bottleneck_names[bottleneck]))
			point->bottleneck = bottleneck;
	point->summary = text_of(verdict, "summary");
	point->next_step = text_of(verdict, "next_step");
	/* The summary opens with a finding only if that is what limits the server. */
	if (strncmp(point->summary, title, strlen(title)) != 0)
		first = NULL;
	point->id = text_of(first, "id");
	point->title = text_of(first, "title");
	point->evidence = text_of(first, "evidence");
	point->object = text_of(first, "object");
}

static bool point_read(struct curve_point *point, const json_t *json)
{
	const json_t *runs = json_object_get(json, "runs"), *locks = json_object_get(json, "locks");
	const json_t *verdict = json_object_get(json, "verdict");
	double clients = number_of(json, "clients");

	if (!(clients >= 1 && clients <= INT_MAX) || !json_is_array(runs) ||
	    json_array_size(runs) > SWEEP_RUNS)
		return false;
	point->clients = (int)clients;
	point->tps = number_of(json, "tps");
	point->cpu_ns = number_of(json, "cpu_ns_per_transaction");
	point->pgbench_cpus = number_of(json, "pgbench_cpus");
	for (size_t i = 0; i < SWEEP_TOP_LOCKS; i++)
		point->wait_ns[i] = number_of(json_array_get(locks, i), "wait_ns_per_transaction");
	point->least_tps = point->most_tps = NAN;
	for (size_t i = 0; i < json_array_size(runs); i++) {
		struct curve_run *run = ARRAY_APPEND(point->runs, point->run_count);

		run_read(run, json_array_get(runs, i));
		point->least_tps = fmin(point->least_tps, run->tps);
		point->most_tps = fmax(point->most_tps, run->tps);
	}
	time_read(point, json_object_get(verdict, "time"), number_of(json, "transactions"));
	verdict_read(point, verdict);
	return !point->run_count || point->tps > 0;
}

/* A lock's kind goes in front where its name alone could be taken for an LWLock's. */
static void lock_add(struct curve *curve, const json_t *json, size_t index)
{
	struct curve_lock *lock = &curve->locks[curve->listed_count++];
	const char *prefix = NULL;

	for (int kind = 0; kind < LOCK_KIND_COUNT; kind++)
		if (!strcmp(text_of(json, "kind"), lock_kinds[kind].name))
			prefix = lock_kinds[kind].prefix;
	snprintf(lock->label, sizeof(lock->label), "%s%s", prefix ?: "", text_of(json, "name"));
	text_clean(lock->label, sizeof(lock->label), lock->label, sizeof(lock->label));
	lock->index = index;
}

/* Every point lists the same locks, in the same order. */
static void locks_add(struct curve *curve, const json_t *points, bool limiting)
{
	for (size_t index = 0; index < SWEEP_TOP_LOCKS; index++) {
		const json_t *lock = NULL;
		bool limits = false;

		for (size_t i = 0; i < json_array_size(points) && !limits; i++) {
			lock = json_array_get(json_object_get(json_array_get(points, i), "locks"),
					      index);
			limits = json_is_true(json_object_get(lock, "limits"));
		}
		if (lock && limits == limiting)
			lock_add(curve, lock, index);
	}
}

static int not_a_sweep(const char *source, const char *why, struct error *error)
{
	return error_set(error, "%s is not a saved sweep (%s); make one with pgstall sweep --save",
			 source, why);
}

int curve_read(struct curve *curve, json_t *document, const char *source, struct error *error)
{
	const json_t *points = json_object_get(document, "points");
	const json_t *server = json_object_get(document, "server");

	*curve = (struct curve){ .document = document };
	if (!json_array_size(points) || json_array_size(points) > SWEEP_POINTS)
		return not_a_sweep(source, "it lacks a sweep's \"points\"", error);
	if (number_of(document, "schema") > SWEEP_SCHEMA)
		return error_set(error, "%s was saved by a later pgstall; upgrade this one",
				 source);
	json_object_del(document, "against");
	json_object_del(document, "changes");
	clean_strings(document);
	curve->version = text_of(server, "version");
	curve->cpus = number_of(server, "cpus");
	curve->workload = text_of(document, "workload");
	curve_set_label(curve, text_of(document, "label"));
	for (size_t i = 0; i < json_array_size(points); i++) {
		struct curve_point *point = &curve->points[curve->point_count++];

		if (!point_read(point, json_array_get(points, i)) ||
		    (i && point->clients <= point[-1].clients))
			return not_a_sweep(source, "one of its points is damaged", error);
		if (point->run_count && point->clients == number_of(document, "knee_clients"))
			curve->knee = point;
		curve->has_verdicts |= point->summary[0] != '\0';
	}
	if (!curve->points[0].run_count)
		return not_a_sweep(source, "it has no run", error);
	locks_add(curve, points, true);
	curve->lock_count = curve->listed_count;
	locks_add(curve, points, false);
	return 0;
}

static json_t *document_parse(const char *text, size_t size, const char *source,
			      struct error *error)
{
	size_t mark = strncmp(text, BYTE_ORDER_MARK, 3) ? 0 : 3;
	json_error_t problem;
	json_t *document;
	char why[256];

	if (size > MOST_BYTES) {
		not_a_sweep(source, "it is over 16 MB", error);
		return NULL;
	}
	if (memchr(text, '\0', size)) {
		not_a_sweep(source, "it is compressed, in UTF-16, or no text at all", error);
		return NULL;
	}
	document = json_loadb(text + mark, size - mark, 0, &problem);
	if (!document) {
		snprintf(why, sizeof(why), "as JSON, line %d: %s", problem.line, problem.text);
		not_a_sweep(source, why, error);
	}
	return document;
}

static json_t *document_load(const char *path, const char *source, struct error *error)
{
	FILE *file = file_is_standard(path) ? stdin : fopen(path, "re");
	char *text = xcalloc(MOST_BYTES + 2, 1);
	size_t size = file ? fread(text, 1, MOST_BYTES + 1, file) : 0;
	json_t *document = NULL;

	if (!file || ferror(file))
		error_set(error, "cannot read %s: %s; name a file from pgstall sweep --save",
			  source, strerror(errno));
	else
		document = document_parse(text, size, source, error);
	if (file && file != stdin)
		fclose(file);
	free(text);
	return document;
}

int curve_load(struct curve *curve, const char *path, struct error *error)
{
	const char *source = file_is_standard(path) ? "standard input" : path;
	json_t *document = document_load(path, source, error);

	*curve = (struct curve){ 0 };
	if (!document || curve_read(curve, document, source, error))
		return -1;
	if (!curve->label[0] && !file_is_standard(path)) {
		char *suffix;

		curve_set_label(curve, basename(path));
		suffix = strrchr(curve->label, '.');
		if (suffix && !strcmp(suffix, ".json"))
			*suffix = '\0';
	}
	return 0;
}

void curve_set_label(struct curve *curve, const char *label)
{
	text_clean(curve->label, sizeof(curve->label), label, strlen(label));
}

void curve_free(struct curve *curve)
{
	for (size_t i = 0; i < curve->point_count; i++)
		free(curve->points[i].runs);
	json_decref(curve->document);
}

const struct curve_point *curve_point_at(const struct curve *curve, int clients)
{
	for (size_t i = 0; i < curve->point_count; i++)
		if (curve->points[i].clients == clients && curve->points[i].run_count)
			return &curve->points[i];
	return NULL;
}
