// SPDX-License-Identifier: MIT
/* Takes transactions and autovacuum from a snapshot, and CPU use and dirty memory from /proc. */
#include "pgstall/server/monitor.h"

#include <stdio.h>
#include <unistd.h>

#include "base/util.h"

/* The columns of /proc/stat. */
enum {
	USER,
	NICE,
	SYSTEM,
	IDLE,
	IOWAIT,
	IRQ,
	SOFTIRQ,
	STEAL,
	CPU_COLUMNS
};

/* The numbers on the first line that starts with `label`. */
static bool numbers_read(const char *path, const char *label, uint64_t *numbers, size_t count)
{
	FILE *file = fopen(path, "re");
	char line[256], *rest = NULL;

	if (!file)
		return false;
	while (!rest && fgets(line, sizeof(line), file))
		if (!strncmp(line, label, strlen(label)))
			rest = line + strlen(label);
	fclose(file);
	for (size_t i = 0; rest && i < count; i++)
		numbers[i] = strtoull(rest, &rest, 10);
	return rest;
}

/* The kernel's count of iowait can go back. */
static uint64_t advance(uint64_t *last_ns, uint64_t ticks)
{
	uint64_t before = *last_ns;

	*last_ns = MAX(before, ticks * (NS_PER_S / sysconf(_SC_CLK_TCK)));
	return *last_ns - before;
}

static void host_read(struct vitals *last, struct vitals *vitals)
{
	uint64_t ticks[CPU_COLUMNS], busy, kilobytes;

	if (numbers_read("/proc/meminfo", "Dirty:", &kilobytes, 1)) {
		vitals->dirty_readings = 1;
		vitals->dirty_bytes = kilobytes << 10;
	}
	if (!numbers_read("/proc/stat", "cpu ", ticks, CPU_COLUMNS))
		return;
	busy = ticks[USER] + ticks[NICE] + ticks[SYSTEM] + ticks[IRQ] + ticks[SOFTIRQ];
	vitals->cpu_ns = advance(&last->cpu_ns, busy + ticks[IDLE] + ticks[IOWAIT] + ticks[STEAL]);
	vitals->cpu_busy_ns = advance(&last->cpu_busy_ns, busy);
	vitals->cpu_iowait_ns = advance(&last->cpu_iowait_ns, ticks[IOWAIT]);
	vitals->cpu_steal_ns = advance(&last->cpu_steal_ns, ticks[STEAL]);
}

void host_times_read(struct vitals *host)
{
	host_read(host, &(struct vitals){ 0 });
}

void vitals_take(struct vitals *host, const struct snapshot *snapshot, uint64_t stall_ns,
		 struct vitals *vitals)
{
	const struct activity *activity = &snapshot->activity;

	*vitals = (struct vitals){ .counted_ns = activity->tallies[TALLY_TRANSACTIONS_NS],
				   .transactions = activity->tallies[TALLY_TRANSACTIONS] };
	host_read(host, vitals);
	if (!vitals->transactions && vitals->counted_ns >= stall_ns)
		vitals->stalled_ns = vitals->counted_ns;
	if (activity->headcounts[HEADCOUNT_AUTOVACUUM_WORKERS])
		vitals->autovacuum_ns = vitals->counted_ns;
}
