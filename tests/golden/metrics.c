// SPDX-License-Identifier: MIT
/* Prints the page that `pgstall serve` would have after the intervals of a recording. */
#include <err.h>

#include "pgstall/report/metrics/metrics.h"
#include "pgstall/model/recording/reader.h"

static void add_interval(const struct interval *interval, void *metrics)
{
	metrics_add(metrics, &interval->snapshot);
}

int main(int argc, char **argv)
{
	struct metrics metrics = { 0 };
	struct recording recording;
	struct error error;

	if (recording_open(&recording, argv + 1, argc - 1, warnx, &error) ||
	    recording_read(&recording, 1, add_interval, &metrics, &error))
		errx(1, "%s", error.text);
	metrics_write(stdout, &metrics);
	metrics_free(&metrics);
	recording_close(&recording);
	return 0;
}
