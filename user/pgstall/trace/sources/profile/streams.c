// SPDX-License-Identifier: MIT
/*
 * Time is always sampled by the clock, since a cycle has no fixed length. Counters have streams of
 * their own beside it.
 */
#include "pgstall/trace/sources/profile/streams.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/util.h"

/* This need not be right: it only makes cycles interrupt about as often as the clock does. */
#define CYCLES_PER_NS 3

/* The kernel lets any user lock 512 KB of rings for each CPU. Stacks make records larger. */
#define LARGEST_RING (256UL << 10)
#define SMALLEST_RING (32UL << 10)
#define ALL_RINGS (4UL << 20)
#define STACKS_FACTOR 2
#define MOST_GROWTH 8

struct raw_sample {
	struct perf_event_header header;
	__u32 size;
	char data[];
};

/* A record that finds no room is counted by the program, so the kernel's own count is ignored. */
static enum bpf_perf_event_ret record_take(void *context, int cpu, struct perf_event_header *header)
{
	const struct raw_sample *raw = (const void *)header;
	struct streams *streams = context;
	struct sample_record record;

	if (header->type == PERF_RECORD_SAMPLE) {
		memcpy(&record, raw->data, MIN(raw->size, sizeof(record)));
		streams->visit(streams->context, &record);
	}
	return LIBBPF_PERF_EVENT_CONT;
}

static int rings_open(struct streams *streams)
{
	size_t size = LARGEST_RING;
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_BPF_OUTPUT,
					.sample_type = PERF_SAMPLE_RAW,
					.sample_period = 1,
					.watermark = 1 };

	while (size > SMALLEST_RING && size * libbpf_num_possible_cpus() > ALL_RINGS)
		size /= 2;
	for (int growth = 1; growth < streams->excess && growth < MOST_GROWTH; growth *= 2)
		size *= 2;
	if (streams->bpf->rodata->profile_settings.callers)
		size *= STACKS_FACTOR;
	/* Each poll reads them, and a wake-up would cost the backend a second interrupt. */
	attr.wakeup_watermark = size;
	streams->rings = perf_buffer__new_raw(bpf_map__fd(streams->bpf->maps.sample_rings),
					      MAX(size / getpagesize(), 1), &attr, record_take,
					      streams, NULL);
	return streams->rings ? 0 : -errno;
}

/* Only cycles come at a rate that is known beforehand. For other events the kernel finds a period.
 */
static void attr_set_period(struct perf_event_attr *attr, int stream, uint64_t period_ns)
{
	attr->freq = stream != STREAM_CLOCK &&
		     (stream == COUNTER_EVENT || attr->type == PERF_TYPE_SOFTWARE ||
		      attr->type == PERF_TYPE_TRACEPOINT);
	if (attr->freq)
		attr->sample_freq = NS_PER_S / period_ns;
	else
		attr->sample_period = period_ns * (stream == STREAM_CLOCK ? 1 : CYCLES_PER_NS);
}

static int stream_link(struct streams *streams, int number, int cpu)
{
	struct stream *stream = &streams->list[number];
	bool adjusted = event_plan_for(&stream->event.plan, cpu)->freq;
	LIBBPF_OPTS(bpf_link_create_opts, options,
		    .perf_event.bpf_cookie = number | (adjusted ? STREAM_ADJUSTED : 0));

	if (stream->links[cpu] > 0)
		close(stream->links[cpu]);
	stream->links[cpu] = bpf_link_create(bpf_program__fd(streams->bpf->progs.profile_sample),
					     stream->event.fds[cpu], BPF_PERF_EVENT, &options);
	return MIN(stream->links[cpu], 0);
}

static void stream_close(struct stream *stream)
{
	for (int cpu = 0; stream->links && cpu < stream->event.cpus; cpu++)
		if (stream->links[cpu] > 0)
			close(stream->links[cpu]);
	free(stream->links);
	stream->links = NULL;
	cpu_event_close(&stream->event);
}

/* Unlike the counters that the probes read, a stream covers the kernel too. */
static int stream_open(struct streams *streams, int number, struct event_plan plan)
{
	struct stream *stream = &streams->list[number];
	int result = 0;

	for_each_core_kind(kind, &plan)
	{
		kind->attr.pinned = kind->attr.exclude_kernel = kind->attr.exclude_hv = 0;
		attr_set_period(&kind->attr, number, streams->period_ns);
	}
	if (cpu_event_open(&stream->event, &plan) < 0)
		return -errno;
	stream->links = xcalloc(stream->event.cpus, sizeof(*stream->links));
	for (int cpu = 0; cpu < stream->event.cpus && !result; cpu++)
		if (stream->event.fds[cpu] >= 0)
			result = stream_link(streams, number, cpu);
	if (result)
		stream_close(stream);
	return result;
}

int streams_open(struct streams *streams, const struct counters *counters)
{
	struct event_plan clock = { .kind_count = 1,
				    .kinds[0] = { .has_event = true,
						  .attr = { .type = PERF_TYPE_SOFTWARE,
							    .config = PERF_COUNT_SW_CPU_CLOCK,
							    .exclude_idle = 1 } } };
	int result = rings_open(streams);

	streams->bpf->bss->clock_period_ns = streams->period_ns;
	if (!result)
		result = stream_open(streams, STREAM_CLOCK, clock);
	for (int i = 0; i < COUNTER_COUNT && !result; i++)
		if (counters->fds[i])
			stream_open(streams, i, counters->events[i].plan);
	return result;
}

void streams_read(struct streams *streams)
{
	if (streams->rings)
		perf_buffer__consume(streams->rings);
}

void streams_set_period(struct streams *streams, uint64_t period_ns)
{
	if (period_ns == streams->period_ns)
		return;
	streams->bpf->bss->clock_period_ns = streams->period_ns = period_ns;
	for (int i = 0; i < STREAM_COUNT; i++) {
		struct cpu_event *event = &streams->list[i].event;

		for_each_core_kind(kind, &event->plan) attr_set_period(&kind->attr, i, period_ns);
		for (int cpu = 0; cpu < event->cpus; cpu++)
			if (event->fds[cpu] >= 0)
				ioctl(event->fds[cpu], PERF_EVENT_IOC_PERIOD,
				      &event_plan_for(&event->plan, cpu)->sample_period);
	}
}

bool streams_revive(struct streams *streams)
{
	bool revived = false;

	for (int i = 0; i < STREAM_COUNT; i++) {
		int cpu = cpu_event_revive(&streams->list[i].event);

		if (cpu >= 0)
			stream_link(streams, i, cpu);
		revived |= cpu >= 0;
	}
	/* A ring is an event too, and has stopped with the others. */
	if (revived) {
		streams_read(streams);
		perf_buffer__free(streams->rings);
		rings_open(streams);
	}
	return revived;
}

void streams_close(struct streams *streams)
{
	for (int i = 0; i < STREAM_COUNT; i++)
		stream_close(&streams->list[i]);
	perf_buffer__free(streams->rings);
	streams->rings = NULL;
}
