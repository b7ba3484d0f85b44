// SPDX-License-Identifier: MIT
/* Opens an event on each CPU as that CPU's PMU spells it, and again after the CPU was offline. */
#include "pgstall/trace/cpu_event.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/util.h"

/* Reading an event interrupts its CPU. */
#define CHECKS_AT_ONCE 8

/* An event's time as enabled, and ours, when it was last found alive. */
struct event_check {
	uint64_t enabled_ns, at_ns;
};

int event_open(struct perf_event_attr *attr, int cpu)
{
	attr->size = sizeof(*attr);
	return (int)syscall(SYS_perf_event_open, attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static bool cpu_open(struct cpu_event *event, int cpu)
{
	const struct perf_event_attr *planned = event_plan_for(&event->plan, cpu);
	struct perf_event_attr attr;

	event->fds[cpu] = -1;
	if (!planned) {
		errno = ENOENT;
		return false;
	}
	attr = *planned;
	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	event->fds[cpu] = event_open(&attr, cpu);
	event->checks[cpu] = (struct event_check){ .at_ns = clock_ns(CLOCK_MONOTONIC) };
	return event->fds[cpu] >= 0;
}

static bool cpu_is_online(int cpu)
{
	int fd = event_open(&(struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE,
						       .config = PERF_COUNT_SW_DUMMY,
						       .disabled = 1 },
			    cpu);

	if (fd >= 0)
		close(fd);
	return fd >= 0 || errno != ENODEV;
}

int cpu_event_open(struct cpu_event *event, const struct event_plan *plan)
{
	int cpus = MAX(libbpf_num_possible_cpus(), 1), opened = 0, refused = 0, first_errno = 0;

	*event = (struct cpu_event){ .plan = *plan,
				     .cpus = cpus,
				     .fds = xcalloc(cpus, sizeof(*event->fds)),
				     .checks = xcalloc(cpus, sizeof(*event->checks)) };
	for (int cpu = 0; cpu < cpus; cpu++) {
		if (cpu_open(event, cpu)) {
			opened++;
			continue;
		}
		first_errno = first_errno ?: errno;
		refused += opened && cpu_is_online(cpu);
	}
	/* Only now is it worth asking about the CPUs before the first that took the event. */
	for (int cpu = 0; opened && event->fds[cpu] < 0; cpu++)
		refused += cpu_is_online(cpu);
	if (opened)
		return refused;
	cpu_event_close(event);
	errno = first_errno;
	return -1;
}

/* A live event has been enabled for all of the time since the last check, counting or not. */
static bool cpu_is_counting(struct cpu_event *event, int cpu)
{
	struct event_check before = event->checks[cpu];
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	struct {
		uint64_t value, enabled_ns;
	} reading;

	if (event->fds[cpu] < 0 ||
	    read(event->fds[cpu], &reading, sizeof(reading)) != sizeof(reading))
		return false;
	event->checks[cpu] = (struct event_check){ reading.enabled_ns, clock_ns(CLOCK_MONOTONIC) };
	return reading.enabled_ns - before.enabled_ns >= (now - before.at_ns) / 2;
}

int cpu_event_revive(struct cpu_event *event)
{
	for (int checked = 0; checked < MIN(event->cpus, CHECKS_AT_ONCE); checked++) {
		int cpu = event->next_check;

		event->next_check = (cpu + 1) % event->cpus;
		if (cpu_is_counting(event, cpu))
			continue;
		if (event->fds[cpu] >= 0)
			close(event->fds[cpu]);
		if (cpu_open(event, cpu))
			return cpu;
	}
	return -1;
}

void cpu_event_close(struct cpu_event *event)
{
	for (int cpu = 0; cpu < event->cpus; cpu++)
		if (event->fds[cpu] >= 0)
			close(event->fds[cpu]);
	free(event->fds);
	free(event->checks);
	*event = (struct cpu_event){ 0 };
}
