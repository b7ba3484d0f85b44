// SPDX-License-Identifier: MIT
/* Draws a histogram as bars, each with its share of the time. */
#include "pgstall/report/text_histogram.h"

#include <math.h>
#include <string.h>

#include "base/units.h"
#include "base/util.h"
#include "pgstall/model/histogram.h"

#define BAR_COLUMNS 50
#define BESIDE_BAR_COLUMNS 36
#define HISTOGRAM_LINES 16

struct bar {
	uint64_t count;
	double ns;
	unsigned int first, last; /* buckets */
};

static double bucket_middle_ns(unsigned int bucket, uint64_t max_ns)
{
	uint64_t low = bucket ? histogram_edge(bucket - 1) : 0;

	return ((double)low + (double)MIN(histogram_edge(bucket), max_ns)) / 2;
}

/* Merges buckets, by a power of two, until the range in use fits. Returns how many bars. */
static unsigned int bars_build(const uint64_t *buckets, uint64_t max_ns,
			       struct bar bars[HISTOGRAM_LINES])
{
	unsigned int first = 0, last = HISTOGRAM_BUCKETS - 1, step = 1, count;

	while (first < last && !buckets[first])
		first++;
	while (last > first && !buckets[last])
		last--;
	/* Bar n ends with bucket n * step, so that its edge is a round number. */
	while (howmany(last, step) - howmany(first, step) >= HISTOGRAM_LINES)
		step *= 2;
	count = howmany(last, step) - howmany(first, step) + 1;
	for (unsigned int i = 0; i < count; i++) {
		unsigned int end = (howmany(first, step) + i) * step;

		bars[i] = (struct bar){ .first = end < step ? 0 : end - step + 1,
					.last = MIN(end, HISTOGRAM_BUCKETS - 1) };
		for (unsigned int bucket = bars[i].first; bucket <= bars[i].last; bucket++) {
			bars[i].count += buckets[bucket];
			bars[i].ns += (double)buckets[bucket] * bucket_middle_ns(bucket, max_ns);
		}
	}
	return count;
}

void write_histogram(FILE *out, const uint64_t *buckets, uint64_t max_ns, uint64_t floor_ns)
{
	struct bar bars[HISTOGRAM_LINES];
	unsigned int count = bars_build(buckets, max_ns, bars);
	int width = MAX(MIN(BAR_COLUMNS, text_columns() - BESIDE_BAR_COLUMNS), 1);
	uint64_t tallest = 1;
	double all_ns = 0;

	for (unsigned int i = 0; i < count; i++) {
		tallest = MAX(tallest, bars[i].count);
		all_ns += bars[i].ns;
	}
	fprintf(out, "  %17s %7s  %*s  %s\n", "WAIT", "WAITS", width, "", "~TIME");
	for (unsigned int i = 0; i < count; i++) {
		uint64_t low = bars[i].first ? histogram_edge(bars[i].first - 1) : 0;
		uint64_t high = histogram_edge(bars[i].last);
		char bar[BAR_COLUMNS + 1] = "";

		memset(bar, '#', howmany(bars[i].count * width, tallest));
		fprintf(out, "  %c %6s - %6s %7s |%-*s| %5s\n", high <= floor_ns ? '<' : ' ',
			format_ns((double)low).text, format_ns((double)high).text,
			format_count((double)bars[i].count).text, width, bar,
			format_share(all_ns > 0 ? bars[i].ns / all_ns : NAN).text);
	}
}
