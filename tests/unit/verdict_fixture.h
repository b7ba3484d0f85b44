/* SPDX-License-Identifier: MIT */
/* Constructs snapshots for the tests of the verdict. */
#ifndef TESTS_UNIT_VERDICT_FIXTURE_H
#define TESTS_UNIT_VERDICT_FIXTURE_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/util.h"
#include "pgstall/report/verdict/verdict.h"

#define SECONDS(n) ((uint64_t)((n) * (double)NS_PER_S))

static struct snapshot snapshot;
static struct verdict verdict;
static const struct finding *const first = verdict.findings;
static uint64_t *const tallies = snapshot.activity.tallies;
static uint64_t *const sleeps = snapshot.activity.sleeps;
static uint64_t *const gauges = snapshot.activity.gauges;

/* One second of 20 backends on 16 CPUs. Four run, and the rest wait for locks or for clients. */
static inline int begin(void **state)
{
	(void)state;
	snapshot_clear(&snapshot);
	snapshot.conditions = (struct conditions){ 0 };
	strcpy(snapshot.conditions.version, "16.4");
	snapshot.length_ns = SECONDS(1);
	snapshot.backend_ns = SECONDS(20);
	snapshot.activity.cpu_ns = SECONDS(4);
	sleeps[ASLEEP_CLIENT] = 10;
	tallies[TALLY_POLLS] = 4;
	gauges[GAUGE_CPUS] = 16;
	return 0;
}

static inline struct lock_row *add_waits(const struct lock_key *key, uint64_t count, double seconds)
{
	struct waits waits = { .count = count, .wait_ns = SECONDS(seconds) };
	uint64_t buckets[HISTOGRAM_BUCKETS] = { 0 };
	struct lock_row *row = snapshot_lock(&snapshot, key);

	waits.max_ns = waits.wait_ns / count;
	buckets[histogram_bucket(waits.max_ns)] = count;
	lock_add_waits(row, &waits, buckets);
	return row;
}

/* Lock `number` of a name; -1 for a row that sums them all. */
static inline struct lock_row *add_lwlock(const char *name, int number, uint64_t count,
					  double seconds)
{
	struct lock_key key;

	lock_key_init(&key, LOCK_LWLOCK, name);
	key.partition = number;
	key.address = number < 0 ? 0 : 0x1000 + 128 * number;
	key.folded = number < 0;
	return add_waits(&key, count, seconds);
}

/* The ids of the findings, with spaces between them. */
static inline const char *judge(void)
{
	static char ids[256];
	size_t length = 0;

	snapshot_finish(&snapshot);
	verdict_reach(&snapshot, &verdict);
	if (verdict.finding_count)
		assert_non_null(strstr(verdict.summary.text, first->title));
	ids[0] = 0;
	for (size_t i = 0; i < verdict.finding_count; i++)
		length += snprintf(ids + length, sizeof(ids) - length, "%s%s", i ? " " : "",
				   verdict.findings[i].id);
	return ids;
}

static inline struct wait_event_row *add_event(const char *type, const char *name, uint64_t count,
					       double seconds)
{
	struct wait_event_row *row = snapshot_wait_event(&snapshot, type, name);

	snapshot.conditions.has_wait_events = true;
	row->ns = SECONDS(seconds);
	row->waits = count;
	row->max_ns = row->ns / count;
	row->buckets[histogram_bucket(row->max_ns)] = count;
	return row;
}

#define assert_says(prose, words) assert_non_null(strstr((prose).text, words))
#define assert_omits(prose, words) assert_null(strstr((prose).text, words))

#endif
