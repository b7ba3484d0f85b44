// SPDX-License-Identifier: MIT
/*
 * Records an imaginary server with 20 busy locks and 16 backends, as fast as the real writer can:
 * recording-synthesize FILE SECONDS SEED FACTOR. The waits for "Lock0" are FACTOR times as many.
 */
#include <math.h>
#include <stdio.h>

#include "base/util.h"
#include "pgstall/model/recording/writer.h"
#include "pgstall/model/labels.h"

#define START_NS (1767225600 * NS_PER_S) /* 2026-01-01 */
#define LOCKS 20
#define BACKENDS 16
#define WAITS 200

static void wait_add(struct snapshot *snapshot, struct lock_row *row)
{
	uint64_t ns = (uint64_t)exp(8 + 6 * drand48()), buckets[HISTOGRAM_BUCKETS] = { 0 };
	struct holder holder = { .wait_ns = ns, .pid = 1000 + (pid_t)(lrand48() % BACKENDS) };

	holder.state = holder.pid % 4 ? HOLDER_RUNNING : HOLDER_PREEMPTED;
	holder.who.query_id = 1 + holder.pid % 3;
	holder.who.backend_type = snapshot_intern(snapshot, "client backend");
	buckets[histogram_bucket(ns)] = 1;
	lock_add_waits(
		row,
		&(struct waits){
			.count = 1, .wait_ns = ns, .max_ns = ns, .sleeps = 1, .modes = { 1 } },
		buckets);
	lock_add_holding(row, holder);
}

static void interval_make(struct interval *interval, long second, double factor)
{
	struct snapshot *snapshot = &interval->snapshot;

	interval->span = 1;
	interval->vitals =
		(struct vitals){ .counted_ns = NS_PER_S, .transactions = 1000 + lrand48() % 100 };
	snapshot->conditions = (struct conditions){ .pid = 999, .version = "17.0", .hot = HOT_OFF };
	snapshot->start_ns = START_NS + second * NS_PER_S;
	snapshot->length_ns = NS_PER_S;
	snapshot->backend_ns = BACKENDS * NS_PER_S;
	for (int lock = 0; lock < LOCKS; lock++) {
		struct lock_row *row;
		struct lock_key key;
		char name[16];

		snprintf(name, sizeof(name), "Lock%d", lock);
		lock_key_init(&key, LOCK_LWLOCK, name);
		key.address = 0x7f0000000000 + 128ULL * lock;
		key.waiter.query_id = 1 + lock % 3;
		row = snapshot_lock(snapshot, &key);
		for (long left = lround(WAITS * (lock ? 1 : factor) * (0.5 + drand48())); left > 0;
		     left--)
			wait_add(snapshot, row);
	}
	snapshot_finish(snapshot);
}

int main(int argc, char **argv)
{
	struct error error = { "usage: recording-synthesize FILE SECONDS SEED FACTOR", true };
	struct writer *writer =
		argc == 5 ? writer_open(&(struct writer_options){ .path = argv[1] }, &error) : NULL;
	bool failed = !writer;

	if (writer) {
		srand48(strtol(argv[3], NULL, 10));
		for (long second = 0; second < strtol(argv[2], NULL, 10) && !failed; second++) {
			struct interval interval = { 0 };

			interval_make(&interval, second, strtod(argv[4], NULL));
			failed = writer_append(writer, &interval, &error);
			interval_clear(&interval);
		}
		writer_close(writer);
	}
	if (failed)
		fprintf(stderr, "%s\n", error.text);
	return failed;
}
