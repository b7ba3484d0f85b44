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
	event->enabled_ns[cpu] = 0;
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
				     .enabled_ns = xcalloc(cpus, sizeof(*event->enabled_ns)) };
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

/* The time for which a live event has been enabled goes on, whether or not it counts anything. */
static bool cpu_is_counting(struct cpu_event *event, int cpu)
{
	struct {
		uint64_t value, enabled_ns;
	} reading;

	if (event->fds[cpu] < 0 ||
	    read(event->fds[cpu], &reading, sizeof(reading)) != sizeof(reading) ||
	    reading.enabled_ns == event->enabled_ns[cpu])
		return false;
	event->enabled_ns[cpu] = reading.enabled_ns;
	return true;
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
	free(event->enabled_ns);
	*event = (struct cpu_event){ 0 };
}
