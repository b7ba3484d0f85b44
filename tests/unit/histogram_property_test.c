// SPDX-License-Identifier: MIT
/* Holds histograms of random waits against the sorted waits themselves. */
#include <string.h>

#include "base/util.h"
#include "property.h"
#include "pgstall/model/figures.h"

#define ROUNDS 200
#define MOST_WAITS 300

/* The first bucket has no lower edge, and the last no upper one. */
#define FIRST_EDGE_NS 64
#define BOUNDED_BITS HISTOGRAM_LAST_POWER

struct sample {
	uint64_t ns[MOST_WAITS]; /* ascending */
	size_t count;
	struct lock_row *row;
};

static int ascending(const void *first, const void *second)
{
	return DESCENDING(*(const uint64_t *)second, *(const uint64_t *)first);
}

static void wait_add(struct lock_row *row, uint64_t ns)
{
	uint64_t buckets[HISTOGRAM_BUCKETS] = { 0 };

	buckets[histogram_bucket(ns)] = 1;
	lock_add_waits(row, &(struct waits){ .count = 1, .wait_ns = ns, .max_ns = ns }, buckets);
}

static void sample_draw(struct sample *sample, uint64_t least_ns, unsigned int most_bits)
{
	unsigned int bits = 1 + random_below(most_bits);

	sample->count = 1 + random_below(random_below(2) ? MOST_WAITS : 12);
	sample->row = calloc(1, sizeof(*sample->row));
	for (size_t i = 0; i < sample->count; i++) {
		sample->ns[i] = least_ns + random_magnitude(bits);
		wait_add(sample->row, sample->ns[i]);
	}
	qsort(sample->ns, sample->count, sizeof(*sample->ns), ascending);
}

static void a_wait_is_in_the_first_bucket_that_can_hold_it(void **state)
{
	(void)state;
	for (int round = 0; round < 100 * ROUNDS; round++) {
		uint64_t ns = random_magnitude(64);
		unsigned int bucket = 0;

		while (bucket < HISTOGRAM_BUCKETS - 1 && histogram_edge(bucket) < ns)
			bucket++;
		assert_int_equal(histogram_bucket(ns), bucket);
		assert_true(4 * histogram_edge(bucket) <=
			    5 * MIN(MAX(ns, FIRST_EDGE_NS), 1ULL << 60));
	}
}

static void a_quantile_is_at_most_a_quarter_above_the_true_one(void **state)
{
	struct sample sample;

	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		double before = 0;

		sample_draw(&sample, 0, BOUNDED_BITS + 4);
		/* Sixty-fourths, so that the rank is exact in both integers and doubles. */
		for (size_t part = 1; part <= 64; part++) {
			uint64_t exact = sample.ns[(part * sample.count + 63) / 64 - 1];
			double found = lock_quantile(sample.row, (double)part / 64);

			assert_in_range(found, exact, sample.ns[sample.count - 1]);
			if (exact <= histogram_edge(HISTOGRAM_BUCKETS - 2))
				assert_true(found <= fmax(1.25 * (double)exact, FIRST_EDGE_NS));
			assert_true(found >= before);
			before = found;
		}
		lock_free(sample.row);
	}
}

/* A bucket's waits are taken to lie at its middle, which is within an eighth of each. */
static void estimates_of_time_are_close(void **state)
{
	struct lock_figures figures;
	struct sample sample;

	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		double estimate = 0, all = 0, tail = 0, left;

		sample_draw(&sample, FIRST_EDGE_NS + 1, BOUNDED_BITS - 1);
		left = (double)sample.count / 10;
		for (size_t i = sample.count; i--; left--) {
			all += (double)sample.ns[i];
			tail += (double)sample.ns[i] * fmin(fmax(left, 0), 1);
		}
		for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++)
			estimate += lock_bucket_ns(sample.row, i);
		assert_true(fabs(estimate - all) <= all / 8);

		lock_figures(&(struct snapshot){ 0 }, sample.row, &figures);
		if (sample.count < 10)
			assert_true(isnan(figures.tail_share));
		else
			assert_true(fabs(figures.tail_share - tail / all) <= 0.0625);
		lock_free(sample.row);
	}
}

static void the_sum_of_parts_is_the_histogram_of_the_whole(void **state)
{
	struct lock_row *parts[3];
	struct sample sample;

	(void)state;
	for (int round = 0; round < ROUNDS; round++) {
		sample_draw(&sample, 0, BOUNDED_BITS + 4);
		for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
			parts[i] = calloc(1, sizeof(*parts[i]));
		for (size_t i = 0; i < sample.count; i++)
			wait_add(parts[random_below(ARRAY_SIZE(parts))], sample.ns[i]);
		lock_add_row(parts[1], parts[2]);
		lock_add_row(parts[0], parts[1]);

		assert_int_equal(parts[0]->waits.max_ns, sample.ns[sample.count - 1]);
		assert_memory_equal(&parts[0]->waits, &sample.row->waits, sizeof(struct waits));
		assert_memory_equal(parts[0]->buckets, sample.row->buckets,
				    HISTOGRAM_BUCKETS * sizeof(uint64_t));
		for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
			lock_free(parts[i]);
		lock_free(sample.row);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_wait_is_in_the_first_bucket_that_can_hold_it, seeded),
		cmocka_unit_test_setup(a_quantile_is_at_most_a_quarter_above_the_true_one, seeded),
		cmocka_unit_test_setup(estimates_of_time_are_close, seeded),
		cmocka_unit_test_setup(the_sum_of_parts_is_the_histogram_of_the_whole, seeded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
