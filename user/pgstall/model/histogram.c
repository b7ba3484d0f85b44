// SPDX-License-Identifier: MIT
/* Histograms of the lengths of waits: their quantiles, and their forms in JSON. */
#include "pgstall/model/histogram.h"

#include <math.h>

#include "pgstall/model/json_build.h"

double histogram_quantile(const uint64_t *buckets, uint64_t max_ns, double quantile)
{
	double waits = 0, seen = 0;

	if (!buckets)
		return NAN;
	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++)
		waits += (double)buckets[i];
	if (waits == 0)
		return NAN;
	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS - 1; i++) {
		seen += (double)buckets[i];
		if (seen > 0 && seen >= ceil(quantile * waits))
			return fmin((double)histogram_edge(i), (double)max_ns);
	}
	return (double)max_ns;
}

json_t *histogram_store(const uint64_t *buckets)
{
	json_t *array = NULL;

	for (unsigned int i = 0; buckets && i < HISTOGRAM_BUCKETS; i++) {
		if (!buckets[i])
			continue;
		array = array ?: json_array();
		array_put(array, json_integer((json_int_t)histogram_edge(i)));
		array_put(array, json_integer((json_int_t)buckets[i]));
	}
	return array;
}

static bool is_count(const json_t *value, int64_t most)
{
	return json_is_integer(value) && json_integer_value(value) >= 0 &&
	       json_integer_value(value) <= most;
}

int64_t histogram_load(const json_t *array, uint64_t *buckets)
{
	int64_t total = 0;

	for (size_t i = 0; i < json_array_size(array); i += 2) {
		const json_t *edge = json_array_get(array, i),
			     *count = json_array_get(array, i + 1);

		if (!is_count(edge, INT64_MAX) || !is_count(count, INT64_MAX - total))
			return -1;
		buckets[histogram_bucket(json_integer_value(edge))] += json_integer_value(count);
		total += json_integer_value(count);
	}
	return total;
}

json_t *histogram_report(const uint64_t *buckets)
{
	json_t *array = json_array();

	for (unsigned int i = 0; buckets && i < HISTOGRAM_BUCKETS; i++)
		if (buckets[i])
			array_put(array,
				  json_pack("{so so}", "le_ns", json_of_count(histogram_edge(i)),
					    "count", json_of_count(buckets[i])));
	return array;
}
