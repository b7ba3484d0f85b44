// SPDX-License-Identifier: MIT
/*
 * Keeps a tracer loaded, and attaches it for one short turn at a time. Starting it anew would take
 * longer than a shared host keeps its speed. Each line of input is a turn's length in milliseconds;
 * the answer has the turn's beginning and end, in nanoseconds since 1970.
 *
 *   tracer-turns pgstall PID                       pgstall's own tracer, with default options
 *   tracer-turns empty                             scheduler hooks that do nothing
 *   tracer-turns uprobes FILE ID:OFFSET:COUNTER... programs that are loaded, such as bpftrace's
 */
#include <bpf/bpf.h>
#include <err.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Only a benchmark may take a running tracer's hooks off, so the core offers no call for it. */
#include "pgstall/trace/tracer.c" /* NOLINT(bugprone-suspicious-include) */

/* For the backends to meet the probes once, and the tracer to catch up with them. */
#define SETTLE_NS (5 * NS_PER_MS)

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
	static struct attachments hooks;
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
		attachments_close(&hooks);
	else if (probes_attach_hooks(&trace->probes, &hooks))
		errx(1, "cannot attach the scheduler hooks");
}

/*
 * Polls come as often, for the time that the tracer is attached, as they always do. The uprobes on
 * spinlocks stay between turns, because taking them off takes ten times as long as a turn.
 */
static void pgstall_take_turns(pid_t pid)
{
	const struct tracer_options options = { .hot = HOT_SAMPLED };
	uint64_t length_ns, unpolled_ns = 0;
	struct cluster cluster;
	struct probes *probes;
	struct tracer *tracer;
	struct error error;

	if (cluster_find(pid, NULL, &cluster, &error) ||
	    !(tracer = tracer_open(&cluster, &options, &error)))
		errx(1, "%s", error.text);
	probes = &tracer->trace.probes;
	attachments_close(&probes->attachments);
	if (uprobe_attach(&probes->server.waits, probes->server.fd, EVERY_PROCESS,
			  &probes->attachments))
		errx(1, "cannot attach the uprobes");
	hooks_set(tracer, false);
	turn_write(0, 0);
	while (turn_read(&length_ns)) {
		uint64_t begin_ns, end_ns;

		hooks_set(tracer, true);
		begin_ns = turn_begin();
		if (unpolled_ns >= POLL_NS) {
			unpolled_ns -= POLL_NS;
			if (tracer_poll(tracer, &error))
				errx(1, "%s", error.text);
		}
		sleep_until(begin_ns + length_ns);
		end_ns = clock_ns(CLOCK_REALTIME);
		unpolled_ns += end_ns - begin_ns;
		hooks_set(tracer, false);
		turn_write(begin_ns, end_ns);
	}
	tracer_close(tracer);
	cluster_close(&cluster);
}

/* What the kernel takes to call any program at the two tracepoints that pgstall needs. */
static void empty_take_turns(void)
{
	const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					 { .code = BPF_JMP | BPF_EXIT } };
	int program = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "GPL", code,
				    ARRAY_SIZE(code), NULL);
	uint64_t length_ns;

	turn_write(0, 0);
	while (turn_read(&length_ns)) {
		int switches = bpf_raw_tracepoint_open("sched_switch", program);
		int wakings = bpf_raw_tracepoint_open("sched_waking", program);
		uint64_t begin_ns = turn_begin(), end_ns;

		if (switches < 0 || wakings < 0)
			errx(1, "cannot attach an empty program");
		sleep_until(begin_ns + length_ns);
		end_ns = clock_ns(CLOCK_REALTIME);
		close(switches);
		close(wakings);
		turn_write(begin_ns, end_ns);
	}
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
	else if (argc == 2 && !strcmp(argv[1], "empty"))
		empty_take_turns();
	else if (argc > 3 && !strcmp(argv[1], "uprobes"))
		rival_take_turns(argv[2], argv + 3, argc - 3);
	else
		errx(2,
		     "usage: tracer-turns pgstall PID | empty | uprobes FILE ID:OFFSET:COUNTER...");
	return 0;
}
