// SPDX-License-Identifier: MIT
/* Calibrates the probes with the same programs and kinds of instruction as the server's get. */
#include "pgstall/trace/calibration.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "base/util.h"
#include "binary/arch/isa.h"
#include "pgstall/trace/arch/stubs.h"
#include "pgstall/trace/fallbacks.h"

/* Noise only adds time, so of several batches the second quickest is kept. */
#define BATCHES 9
#define CALLS 24

#define SPIN_STUB HOT_FUNCTIONS /* after the stub of each hot function */
#define TRAP_STUB (SPIN_STUB + 1)

_Static_assert(TRAP_STUB < STUB_COUNT, "every kind of probe needs a stub");

extern const char __ehdr_start[] __attribute__((visibility("hidden")));

typedef void stub_function(const void *first, const void *second, int third, const void *fourth);

/* Stands in for a lock, an HTAB and a SpinDelayStatus. */
static uint64_t dummy[64];

static enum stub_offset stub_entry(const struct probes *probes, int stub)
{
	const struct hot_function *hot =
		stub == HOT_ACQUIRE ? &probes->plan.acquire : &probes->plan.hash_search;
	bool emulated = hot->entry.emulated;

	if (stub == SPIN_STUB)
		emulated = probes->plan.spin.entry.emulated;
	else if (probes->return_probes)
		emulated = emulated && hot->entry.address == hot->address;
	return emulated ? STUB_EMULATED : STUB_STEPPED;
}

static struct probe_point stub_point(const struct calibration *calibration, int stub,
				     enum stub_offset offset)
{
	return (struct probe_point){ .address = (uintptr_t)calibration_stubs - calibration->bias +
						stub * STUB_SIZE + offset };
}

int calibration_plan(struct calibration *calibration, struct probes *probes, struct error *error)
{
	struct point_setting setting = { .caller = { .base = ONCPU_REG_NONE,
						     .index = ONCPU_REG_NONE },
					 .detail = { .displacement = (intptr_t)dummy,
						     .base = ONCPU_REG_NONE,
						     .index = ONCPU_REG_NONE } };
	struct uprobe_file *self = &calibration->self;
	struct probe_point point;

	self->fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	if (self->fd < 0)
		return error_set(error, "cannot open /proc/self/exe: %s; mount /proc",
				 strerror(errno));
	self->image = calibration->image = image_open(self->fd, "pgstall", error);
	if (!self->image)
		return -1;
	calibration->bias = (uintptr_t)__ehdr_start - image_base(self->image);

	point = stub_point(calibration, SPIN_STUB, stub_entry(probes, SPIN_STUB));
	probes_add(probes, self, SPIN_ENTRY, &point, setting);
	point = stub_point(calibration, SPIN_STUB, STUB_ATTEMPT);
	probes_add(probes, self, SPIN_ATTEMPT, &point, setting);
	for (int i = 0; i < 2; i++) {
		point = stub_point(calibration, TRAP_STUB, i ? STUB_STEPPED : STUB_EMULATED);
		probes_add(probes, self, BARE_TRAP, &point, setting);
	}
	for (int id = 0; id < HOT_FUNCTIONS && probes->server.hot_entries.count; id++) {
		struct hot_function function = {
			.entry = stub_point(calibration, id, stub_entry(probes, id)),
			.entry_stack.rule = { .base = REG_STACK, .index = REG_NONE },
			.returns = { stub_point(calibration, id, STUB_RETURN) },
			.return_count = probes->server.hot_returns.count > 0,
		};

		function.address = function.entry.address;
		probes_add_hot(probes, self, id, &function);
	}
	return 0;
}

/* Returns the time of one call, as its caller sees it. */
static double stub_call(int stub, enum stub_offset entry)
{
	stub_function *function = (stub_function *)(calibration_stubs + stub * STUB_SIZE + entry -
						    STUB_LANDING_BYTES);
	uint64_t start = clock_ns(CLOCK_MONOTONIC);

	for (int i = 0; i < CALLS; i++)
		function(dummy, NULL, 0, NULL);
	return (double)(clock_ns(CLOCK_MONOTONIC) - start) / CALLS;
}

/* Nothing else is armed yet, so a map's only row is ours. */
static bool row_take(const struct bpf_map *map, void *key, void *row)
{
	return !bpf_map_get_next_key(bpf_map__fd(map), NULL, key) &&
	       !bpf_map_lookup_and_delete_elem(bpf_map__fd(map), key, row);
}

static void rows_discard(const struct bpf_map *map)
{
	struct wait_key key; /* the largest */

	while (!bpf_map_get_next_key(bpf_map__fd(map), NULL, &key) &&
	       !bpf_map_delete_elem(bpf_map__fd(map), &key))
		continue;
}

static double mean_wait_ns(const struct wait_row *row)
{
	double waits = 0;

	for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
		waits += row->buckets[i];
	return (double)row->wait_ns / waits;
}

static int by_time_inside(const void *first, const void *second)
{
	const struct hot_cost *a = first, *b = second;

	/* Probes on entries alone measure no time inside. */
	return DESCENDING(b->inside.ns, a->inside.ns) ?: DESCENDING(b->whole_ns, a->whole_ns);
}

static struct hot_cost stub_measure(const struct probes *probes, int stub)
{
	struct hot_cost costs[BATCHES] = { 0 };

	for (struct hot_cost *cost = costs; cost < costs + BATCHES; cost++) {
		struct wait_key wait_key;
		struct wait_row waits;
		struct hot_key hot_key;
		struct hot_row calls;

		cost->whole_ns = stub_call(stub, stub_entry(probes, stub));
		if (stub == SPIN_STUB && row_take(probes->bpf->maps.waits, &wait_key, &waits))
			cost->inside.ns = mean_wait_ns(&waits);
		if (stub == SPIN_STUB || !row_take(probes->bpf->maps.hot_calls, &hot_key, &calls))
			continue;
		cost->inside.ns = (double)calls.cpu_ns / (double)calls.calls;
		for (int i = 0; i < COUNTER_COUNT; i++)
			if (calls.counters[i].running)
				cost->inside.counters[i].value =
					(double)calls.counters[i].value / (double)calls.calls;
	}
	qsort(costs, BATCHES, sizeof(*costs), by_time_inside);
	return costs[1];
}

static double trap_measure(enum stub_offset entry)
{
	double least = INFINITY;

	for (int i = 0; i < BATCHES; i++)
		least = fmin(least, stub_call(TRAP_STUB, entry));
	return least;
}

int calibration_run(struct calibration *calibration, struct probes *probes, struct error *error)
{
	struct task_state state = { .born = 1, .pid = getpid(), .calibrating = true };
	int tasks = bpf_map__fd(probes->bpf->maps.tasks), pidfd = pidfd_open(getpid(), 0);
	int result = pidfd < 0 ? -errno : 0;

	/* The basic tracer's probes pass us over, which leaves only the traps to be timed. */
	if (!result && !tracer_is_basic())
		result = bpf_map_update_elem(tasks, &pidfd, &state, BPF_ANY);
	/* These stay attached: they cost nothing, and taking them off would delay the trace. */
	if (!result)
		result = uprobe_attach(&calibration->self.waits, calibration->self.fd, getpid(),
				       &probes->attachments);
	if (!result)
		result = probes_attach_hot(&calibration->self, getpid(), &probes->attachments);
	if (!result) {
		memset(dummy, 0, sizeof(dummy));
		calibration->floor_ns = (uint64_t)stub_measure(probes, SPIN_STUB).inside.ns;
		calibration->trap_ns[METER_EMULATED] = trap_measure(STUB_EMULATED);
		/* From the earlier entry, a call meets both probes. */
		calibration->trap_ns[METER_STEPPED] =
			fmax(trap_measure(STUB_STEPPED) - calibration->trap_ns[METER_EMULATED],
			     calibration->trap_ns[METER_EMULATED]);
		dummy[probes->facts->table_name_offset / sizeof(*dummy) % ARRAY_SIZE(dummy)] =
			(uintptr_t)memcpy(&dummy[ARRAY_SIZE(dummy) - 2], "an empty table", 15);
		for (int id = 0; id < HOT_FUNCTIONS && calibration->self.hot_entries.count; id++)
			calibration->hot[id] = stub_measure(probes, id);
	}
	if (pidfd >= 0) {
		bpf_map_delete_elem(tasks, &pidfd);
		close(pidfd);
	}
	/* The last calibration wait may have been counted after its batch's row was taken. */
	rows_discard(probes->bpf->maps.waits);
	rows_discard(probes->bpf->maps.blames);
	return result ? error_bpf(error, "calibrate the probes", result) : 0;
}

void calibration_close(struct calibration *calibration)
{
	if (calibration->image)
		image_close(calibration->image);
	if (calibration->self.fd > 0)
		close(calibration->self.fd);
}
