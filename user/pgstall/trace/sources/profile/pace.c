// SPDX-License-Identifier: MIT
/* An interrupt costs a microsecond or two on bare metal, and ten in some virtual machines. */
#include "pgstall/trace/sources/profile/pace.h"

#include <linux/perf_event.h>
#include <math.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "base/util.h"

/* The share of each busy CPU that samples may take. */
#define BUDGET 0.002

/* A short trace needs samples most, and pays for them least. */
#define HEAD_START_NS (10 * NS_PER_S)
#define HEAD_START_FACTOR 2.5

#define LOWEST_HZ 97.0
#define HIGHEST_HZ 997.0

/* Idle CPUs are interrupted too, and a large machine has enough samples at a low rate. */
#define HIGHEST_TOTAL_HZ 16000.0

/* The measured interrupts follow one another closely, and find the caches warm. */
#define COLD_FACTOR 1.2

/* About what the program takes, which is not known before it has run. */
#define PROGRAM_NS 1500

#define MEASURED_INTERRUPTS 20
#define CHOSEN_RANK 4 /* from the shortest */
#define MEASURED_PERIOD_NS (250 * NS_PER_US)
#define UNMEASURED_NS 10000

/* The longest that the clock stood still for us, within one period of running. */
static uint64_t longest_gap_ns(void)
{
	uint64_t start = clock_ns(CLOCK_MONOTONIC), last = start, longest = 0;

	while (last - start < MEASURED_PERIOD_NS) {
		uint64_t now = clock_ns(CLOCK_MONOTONIC);

		longest = MAX(longest, now - last);
		last = now;
	}
	return longest;
}

double interrupt_measure(void)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_CPU_CLOCK,
					.sample_period = MEASURED_PERIOD_NS };
	int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	uint64_t gaps[MEASURED_INTERRUPTS];

	if (fd < 0)
		return UNMEASURED_NS;
	for (int i = 0; i < MEASURED_INTERRUPTS; i++)
		gaps[i] = longest_gap_ns();
	close(fd);
	/* Other interrupts only lengthen a gap, and a period may by chance have missed ours. */
	array_sort(gaps, MEASURED_INTERRUPTS, sizeof(*gaps));
	return (double)gaps[CHOSEN_RANK];
}

double kernel_rate_limit(void)
{
	FILE *file = fopen("/proc/sys/kernel/perf_event_max_sample_rate", "re");
	char line[32];
	double hz;

	if (!file)
		return 0;
	hz = fgets(line, sizeof(line), file) ? strtod(line, NULL) : 0;
	fclose(file);
	return hz;
}

double pace_sample_ns(const struct pace *pace)
{
	return COLD_FACTOR * pace->interrupt_ns;
}

/* The default rate's ceiling on one CPU, for all its streams together. */
static double highest_hz(const struct pace *pace)
{
	return fmax(fmin(HIGHEST_HZ, HIGHEST_TOTAL_HZ / pace->cpus), LOWEST_HZ);
}

uint64_t pace_period_ns(const struct pace *pace, uint64_t elapsed_ns)
{
	double budget = elapsed_ns < HEAD_START_NS ? HEAD_START_FACTOR * BUDGET : BUDGET;
	double hz = budget * NS_PER_S / ((pace_sample_ns(pace) + PROGRAM_NS) * pace->streams);

	hz = fmax(fmin(hz, highest_hz(pace) / pace->streams), LOWEST_HZ);
	if (pace->fixed_hz)
		hz = pace->fixed_hz;
	/* The kernel applies its limit to each tick, in which samples do not come evenly. */
	if (pace->kernel_hz > 0)
		hz = fmin(hz, pace->kernel_hz / 2);
	return (uint64_t)(NS_PER_S / hz);
}

double pace_excess(const struct pace *pace)
{
	double hz = (double)NS_PER_S / (double)pace_period_ns(pace, 0);

	return floor(hz * pace->streams) / ceil(highest_hz(pace));
}
