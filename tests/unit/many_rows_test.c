// SPDX-License-Identifier: MIT
/* Very many distinct pages or query ids leave a snapshot small and its sums exact. */
#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include "base/util.h"
#include "pgstall/model/snapshot.h"

#include <cmocka.h>

#define TRIM_EVERY 4000 /* about as many rows as one reading of the probes can bring */
#define HOT_EVERY 100
#define WAIT_NS 1000
#define MAX_BYTES (32 << 20)

/* mallinfo2() does not see ASan's heap, so there a few trims show all that more would. */
#define MOST_SAMPLED UINT32_MAX
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#undef MOST_SAMPLED
#define MOST_SAMPLED (6 * TRIM_EVERY)
#endif
#endif

/* Row 1 is the hot one. It first appears when the snapshot is full already. */
static void add_wait(struct snapshot *snapshot, bool pages, uint32_t what)
{
	static const uint64_t buckets[HISTOGRAM_BUCKETS] = { 1 };
	struct lock_row *row;
	struct lock_key key;

	lock_key_init(&key, LOCK_LWLOCK, "BufferContent");
	if (pages)
		key.page = (struct page){ .relfilenode = 1, .block = what };
	else
		key.waiter.query_id = what;
	row = snapshot_lock(snapshot, &key);
	lock_add_waits(row, &(struct waits){ .count = 1, .wait_ns = WAIT_NS }, buckets);
	lock_add_holding(
		row,
		(struct holder){ .wait_ns = WAIT_NS, .pid = 1, .who.query_id = pages ? 0 : what });
}

static void flood(bool pages, uint32_t backends)
{
	uint64_t added = 0, hot = 0, waits = 0, wait_ns = 0, held_ns = 0, hot_waits = 0;
	size_t before = mallinfo2().uordblks, peak = 0;
	struct snapshot snapshot = { 0 };
	const struct lock_row *row;

	backends = MIN(backends, MOST_SAMPLED);
	for (uint32_t what = 2; what < backends + 2; what++, added++) {
		add_wait(&snapshot, pages, what);
		if (what > backends / 2 && what % HOT_EVERY == 0) {
			add_wait(&snapshot, pages, 1);
			hot++;
		}
		if (what % TRIM_EVERY == 0) {
			peak = MAX(peak, mallinfo2().uordblks);
			snapshot_trim(&snapshot);
		}
	}
	snapshot_finish(&snapshot);
	for_each_row(row, snapshot.locks) {
		waits += row->waits.count;
		wait_ns += row->waits.wait_ns;
		for (size_t i = 0; i < row->holder_count; i++)
			held_ns += row->holders[i].wait_ns;
		if (row->key.page.block == 1 || row->key.waiter.query_id == 1)
			hot_waits += row->waits.count;
	}
	assert_int_equal(waits, added + hot);
	assert_int_equal(wait_ns, waits * WAIT_NS);
	assert_int_equal(held_ns, wait_ns);
	assert_int_equal(hot_waits, hot);
	assert_in_range(peak - before, 0, MAX_BYTES);
	snapshot_clear(&snapshot);
}

static void a_million_pages(void **state)
{
	(void)state;
	flood(true, 1000000);
}

/* tests/who has a real server go through a million. */
static void many_query_ids(void **state)
{
	(void)state;
	flood(false, 100000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_million_pages),
		cmocka_unit_test(many_query_ids),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
