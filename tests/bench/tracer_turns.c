// SPDX-License-Identifier: MIT
/*
 * Keeps a tracer loaded, and attaches it for one short turn at a time. Starting it anew would take
 * longer than a shared host keeps its speed. Each line of input is a turn's length in milliseconds;
 * the answer has the turn's beginning and end, in nanoseconds since 1970.
 *
 *   tracer-turns pgstall PID                       pgstall's own tracer, with default options
 *   tracer-turns uprobes FILE ID:OFFSET:COUNTER... programs that are loaded, such as bpftrace's
 */
#include <bpf/bpf.h>
#include <err.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Nothing but a benchmark may take a running tracer's hooks off, so the core offers no call for it.
 */
#include "pgstall/trace/tracer.c" /* NOLINT(bugprone-suspicious-include) */

/* For the first use of each probe, which copies a page of code in every backend. */
#define SETTLE_NS (10 * NS_PER_MS)

#define UPROBE_COUNTER_SHIFT 32

struct rival_probe {
	int program;
	uint64_t offset, counter;
};

static void sleep_until(uint64_t ns)
{
	const struct timespec until = { (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };

	clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &until, NULL);
}

static bool turn_read(uint64_t *length_ns)
{
	char line[32];

	if (!fgets(line, sizeof(line), stdin))
		return false;
	*length_ns = strtoull(line, NULL, 10) * NS_PER_MS;
	return true;
}

static uint64_t turn_begin(void)
{
	sleep_until(clock_ns(CLOCK_REALTIME) + SETTLE_NS);
	return clock_ns(CLOCK_REALTIME);
}

static void turn_write(uint64_t begin_ns, uint64_t end_ns)
{
	printf("%" PRIu64 " %" PRIu64 "\n", begin_ns, end_ns);
	fflush(stdout);
}

/* The hooks on page faults belong to a source, and the profile's timers are perf events of ours. */
static void hooks_set(struct tracer *tracer, bool on)
{
	struct trace *trace = &tracer->trace;
	struct error error;

	for (size_t i = 0; i < tracer->sources.count; i++) {
		const struct running_source *each = &tracer->sources.list[i];

		if (each->source->dropped_at != GUARD_NO_DETAIL)
			continue;
		if (!on)
			each->source->pause(trace, each->state);
		else if (each->source->resume(trace, each->state, &error))
			errx(1, "%s", error.text);
	}
	prctl(on ? PR_TASK_PERF_EVENTS_ENABLE : PR_TASK_PERF_EVENTS_DISABLE);
	if (!on)
		attachments_close(&trace->probes.attachments);
	else if (probes_attach(&trace->probes, &error))
		errx(1, "%s", error.text);
}

/* Polls come as often, for the time that the tracer is attached, as they always do. */
static void pgstall_take_turns(pid_t pid)
{
	const struct tracer_options options = { .hot = HOT_SAMPLED };
	uint64_t length_ns, unpolled_ns = 0;
	struct cluster cluster;
	struct tracer *tracer;
	struct error error;

	if (cluster_find(pid, NULL, &cluster, &error) ||
	    !(tracer = tracer_open(&cluster, &options, &error)))
		errx(1, "%s", error.text);
	hooks_set(tracer, false);
	turn_write(0, 0);
	while (turn_read(&length_ns)) {
		uint64_t begin_ns, end_ns;

		hooks_set(tracer, true);
		begin_ns = turn_begin();
		unpolled_ns += length_ns;
		if (unpolled_ns >= POLL_NS) {
			unpolled_ns -= POLL_NS;
			if (tracer_poll(tracer, &error))
				errx(1, "%s", error.text);
		}
		sleep_until(begin_ns + length_ns);
		end_ns = clock_ns(CLOCK_REALTIME);
		hooks_set(tracer, false);
		turn_write(begin_ns, end_ns);
	}
	tracer_close(tracer);
	cluster_close(&cluster);
}

static uint32_t uprobe_event_type(void)
{
	FILE *file = fopen("/sys/bus/event_source/devices/uprobe/type", "re");
	char line[32];

	if (!file || !fgets(line, sizeof(line), file))
		err(1, "this kernel has no perf events for uprobes");
	fclose(file);
	return strtoul(line, NULL, 10);
}

static void rival_take_turns(const char *file, char **words, size_t count)
{
	struct rival_probe *probes = xcalloc(count, sizeof(*probes));
	uint32_t type = uprobe_event_type();
	uint64_t length_ns;

	for (size_t i = 0; i < count; i++) {
		char *rest;

		probes[i].program = bpf_prog_get_fd_by_id(strtoul(words[i], &rest, 10));
		probes[i].offset = strtoull(rest + 1, &rest, 10);
		probes[i].counter = strtoull(rest + 1, NULL, 10);
	}
	turn_write(0, 0);
	while (turn_read(&length_ns)) {
		struct attachments attachments = { 0 };
		uint64_t begin_ns, end_ns;

		for (size_t i = 0; i < count; i++) {
			struct perf_event_attr attr = {
				.type = type,
				.size = sizeof(attr),
				.config = probes[i].counter << UPROBE_COUNTER_SHIFT,
				.uprobe_path = (uintptr_t)file,
				.probe_offset = probes[i].offset,
			};
			int fd = (int)syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0);

			if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, probes[i].program))
				err(1, "cannot probe %s", file);
			ARRAY_APPEND(attachments.items, attachments.count)->fd = fd;
		}
		begin_ns = turn_begin();
		sleep_until(begin_ns + length_ns);
		end_ns = clock_ns(CLOCK_REALTIME);
		attachments_close(&attachments);
		turn_write(begin_ns, end_ns);
	}
	free(probes);
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "pgstall"))
		pgstall_take_turns((pid_t)strtol(argv[2], NULL, 10));
	else if (argc > 3 && !strcmp(argv[1], "uprobes"))
		rival_take_turns(argv[2], argv + 3, argc - 3);
	else
		errx(2, "usage: tracer-turns pgstall PID | uprobes FILE ID:OFFSET:COUNTER...");
	return 0;
}
