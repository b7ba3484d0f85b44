// SPDX-License-Identifier: MIT
/* Opens, loads and attaches the BPF programs, with the probes that the sources have chosen. */
#include "pgstall/trace/probes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/util.h"
#include "binary/unwind.h"
#include "pgstall/server/layout.h"
#include "pgstall/trace/code_file.h"
#include "pgstall/trace/fallbacks.h"
#include "pgstall/trace/overlay.h"

/* An LRU map lets each CPU keep this many entries for itself. */
#define LRU_RESERVE 128

/* The largest plan, and one probe of each role for calibration. */
_Static_assert(1 + PLAN_MAX_SPIN_SLEEPS + PLAN_MAX_POINTS + PLAN_MAX_SLEEPS +
			       HOT_FUNCTIONS * (1 + PLAN_MAX_POINTS) + 2 * UPROBE_ROLE_COUNT <=
		       MAX_POINTS,
	       "every probe needs a setting");
_Static_assert(1 + PLAN_MAX_SPIN_SLEEPS + PLAN_MAX_POINTS + PLAN_MAX_SLEEPS <= UPROBE_SET_SIZE &&
		       HOT_FUNCTIONS * PLAN_MAX_POINTS <= UPROBE_SET_SIZE,
	       "every probe needs a place in its set");

void probes_add(struct probes *probes, struct uprobe_file *file, enum uprobe_role role,
		const struct probe_point *point, struct point_setting setting)
{
	struct uprobe_set *set = &file->waits;
	struct frame_range frame;
	uint64_t offset;

	if (!image_file_offset(file->image, point->address, &offset))
		return;
	setting.role = role;
	if (role == HOT_ENTRY)
		setting.meter = METER_HOT + setting.function;
	else
		setting.meter = point->emulated ? METER_EMULATED : METER_STEPPED;
	if (file == &probes->server && role != HOT_RETURN && role != SEMAPHORE_WAIT &&
	    frame_at(file->image, point->address, &frame))
		setting.frame = code_entry_of_frame(&frame);
	if (role == HOT_ENTRY) {
		set = &file->hot_entries;
		set->program = probes->bpf->progs.hot_entry;
	} else if (role == HOT_RETURN) {
		set = &file->hot_returns;
		set->program = probes->bpf->progs.hot_return;
		set->on_return = probes->return_probes;
	} else {
		set->program = probes->bpf->progs.wait_probe;
	}
	if (file == &probes->server && !set->count)
		set->witness = (struct uprobe_witness){ probes->cluster->pid,
							probes->cluster->bias + point->address };
	set->offsets[set->count] = offset;
	set->cookies[set->count++] = probes->point_count;
	probes->bpf->rodata->settings.points[probes->point_count++] = setting;
}

/* Entry and return are matched by the stack pointer, as it was at the first instruction. */
void probes_add_hot(struct probes *probes, struct uprobe_file *file, enum hot_function_id id,
		    const struct hot_function *function)
{
	struct point_setting setting = { .function = id,
					 .detail = { .base = REG_STACK, .index = ONCPU_REG_NONE } };
	struct probe_point first = { .address = function->address };

	/* A return probe traps at the first instruction anyway, so the entry probe shares that. */
	if (probes->return_probes) {
		probes_add(probes, file, HOT_ENTRY, &first, setting);
		setting.detail.displacement = -CALL_PUSH_BYTES;
		probes_add(probes, file, HOT_RETURN, &first, setting);
		return;
	}
	for (size_t i = 0; i < function->return_count; i++)
		probes_add(probes, file, HOT_RETURN, &function->returns[i], setting);
	setting.detail = rule_for_probes(function->entry_stack.rule);
	probes_add(probes, file, HOT_ENTRY, &function->entry, setting);
}

int probes_open(struct probes *probes, const struct cluster *cluster, const struct server *server,
		struct error *error)
{
	struct trace_settings *settings;

	probes->bpf = trace_bpf__open();
	if (!probes->bpf)
		return error_bpf(error, "open the BPF programs", -errno);
	probes->cluster = cluster;
	probes->facts = server_facts(server);
	probes->server = (struct uprobe_file){ .fd = -1, .image = cluster->image };
	if (fallbacks_substitute(probes->bpf, error))
		return -1;
	uprobe_prepare(probes->bpf->progs.wait_probe);
	uprobe_prepare(probes->bpf->progs.hot_entry);
	uprobe_prepare(probes->bpf->progs.hot_return);

	settings = &probes->bpf->rodata->settings;
	settings->postmaster = cluster->pid;
	settings->held_lwlocks = probes->facts->held_lwlocks;
	settings->num_held_lwlocks = probes->facts->num_held_lwlocks;
	if (probes->facts->buffer_descriptor_size)
		settings->pinned_buffers = probes->facts->pinned_buffers;
	settings->buffer_descriptors_pointer = probes->facts->buffer_descriptors_pointer;
	settings->buffer_count_pointer = probes->facts->buffer_count_pointer;
	settings->content_lock_offset = probes->facts->content_lock_offset;
	settings->buffer_descriptor_size = probes->facts->buffer_descriptor_size;
	/* Tranche 0 is no lock's, so a missing fact matches none. */
	settings->buffer_tranche = probes->facts->buffer_content_tranche;
	settings->lock_manager_tranche = probes->facts->lock_manager_tranche;
	settings->sites_by_caller = probes->cluster->major >= FIRST_MAJOR_WITHOUT_SITES;

	plan_build(cluster->image, &probes->plan);
	return 0;
}

static int counters_publish(struct probes *probes, const struct counters *counters)
{
	int result = 0;

	for (int index = 0; index < COUNTER_COUNT * counters->cpus && !result; index++) {
		const int *fds = counters->fds[index / counters->cpus];

		if (fds && fds[index % counters->cpus] >= 0)
			result = bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.counters),
						     &index, &fds[index % counters->cpus], BPF_ANY);
	}
	return result;
}

static void map_grow(struct bpf_map *map, __u32 entries)
{
	bpf_map__set_max_entries(map, bpf_map__max_entries(map) + entries);
}

/* Adds the room that each CPU has for itself. */
static void maps_size(struct trace_bpf *bpf, __u32 cpus)
{
	bpf_map__set_max_entries(bpf->maps.events, EPOCHS * event_rows_in_epoch(cpus));
	map_grow(bpf->maps.waits, EPOCHS * cpus * CPU_WAIT_ROWS);
	map_grow(bpf->maps.tags, EPOCHS * cpus * CPU_OTHER_ROWS);
	map_grow(bpf->maps.blames, EPOCHS * cpus * CPU_OTHER_ROWS);
	map_grow(bpf->maps.charges, EPOCHS * cpus * CPU_OTHER_ROWS);
	map_grow(bpf->maps.holds, EPOCHS * cpus * CPU_OTHER_ROWS);
	map_grow(bpf->maps.queues, cpus * LRU_RESERVE);
	/* A history is large, and few CPUs ever make one. */
	map_grow(bpf->maps.histories, cpus * LRU_RESERVE / 8);
}

int probes_load(struct probes *probes, const struct counters *counters, struct error *error)
{
	struct trace_bpf *bpf = probes->bpf;
	int result;

	bpf->rodata->settings.cpus = counters->cpus;
	bpf->rodata->settings.counters_pinned = counters->pinned;
	for (int i = 0; i < COUNTER_COUNT; i++)
		bpf->rodata->settings.counters |= (counters->fds[i] != NULL) << i;
	bpf_map__set_max_entries(bpf->maps.counters, COUNTER_COUNT * counters->cpus);
	maps_size(bpf, counters->cpus);
	if (!probes->server.hot_entries.count) {
		bpf_program__set_autoload(bpf->progs.hot_entry, false);
		bpf_program__set_autoload(bpf->progs.hot_return, false);
		bpf_map__set_max_entries(bpf->maps.hot_calls, 1);
	}
	fallbacks_choose(bpf);
	result = trace_bpf__load(bpf);
	if (!result)
		result = counters_publish(probes, counters);
	if (result)
		return error_bpf(error, "load the BPF programs", result);
	probes->control = &bpf->bss->control;
	probes->server.fd = overlay_open_mapped(probes->cluster, bpf->progs.wait_probe, error);
	return probes->server.fd < 0 ? -1 : 0;
}

int probes_attach_hot(const struct uprobe_file *file, pid_t pid, struct attachments *to)
{
	/* Returns first, so that no call is seen only to begin. */
	int result = uprobe_attach(&file->hot_returns, file->fd, pid, to);

	return result ? result : uprobe_attach(&file->hot_entries, file->fd, pid, to);
}

int probes_attach_hooks(const struct probes *probes, struct attachments *to)
{
	/* A hook that ends something is attached before the one that begins it. */
	struct bpf_program *hooks[] = { probes->bpf->progs.sched_exit,
					probes->bpf->progs.sched_waking,
					probes->bpf->progs.sched_switch,
					probes->bpf->progs.sched_fork };
	int result = 0;

	for (size_t i = 0; i < ARRAY_SIZE(hooks) && !result; i++)
		result = attachments_add(to, bpf_program__attach(hooks[i]));
	return result;
}

int probes_attach(struct probes *probes, struct error *error)
{
	int result = uprobe_attach(&probes->server.waits, probes->server.fd, EVERY_PROCESS,
				   &probes->attachments);

	if (!result)
		result = probes_attach_hooks(probes, &probes->attachments);
	return result ? error_bpf(error, "attach the probes", result) : 0;
}

void probes_synchronize(const struct probes *probes)
{
	int token = bpf_map__fd(probes->bpf->maps.grace_token);

	bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.grace), &(__u32){ 0 }, &token, BPF_ANY);
}

void probes_close(struct probes *probes)
{
	attachments_close(&probes->attachments);
	if (probes->bpf && probes->server.fd >= 0)
		close(probes->server.fd);
	trace_bpf__destroy(probes->bpf);
	probes->bpf = NULL;
}
