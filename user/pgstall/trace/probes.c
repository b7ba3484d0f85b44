// SPDX-License-Identifier: MIT
/* Turns a probe plan into the programs' settings, and loads and attaches them. */
#include "pgstall/trace/probes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/util.h"
#include "pgstall/server/layout.h"
#include "pgstall/trace/lock_tags.h"
#include "pgstall/trace/sleeps.h"
#include "binary/unwind.h"
#include "pgstall/trace/code_file.h"
#include "pgstall/trace/host.h"
#include "pgstall/trace/overlay.h"

/* An LRU map lets each CPU keep this many entries for itself. */
#define LRU_RESERVE 128

static const struct oncpu_rule no_rule = { .base = ONCPU_REG_NONE, .index = ONCPU_REG_NONE };

static struct oncpu_rule rule_at(const struct probes *probes, const struct location *location)
{
	if (!location->known)
		return no_rule;
	return rule_for_probes(rule_relocate(location->rule, probes->cluster->bias));
}

static __u8 register_of(const struct location *location)
{
	return location->known ? location->rule.base + 1 : 0;
}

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

static void plan_spins(struct probes *probes, struct conditions *conditions)
{
	const struct spin_plan *spin = &probes->plan.spin;

	if (probes->plan.spin_problem) {
		conditions_lack(conditions, "spinlocks", probes->plan.spin_problem);
		return;
	}
	probes_add(
		probes, &probes->server, SPIN_ENTRY, &spin->entry,
		(struct point_setting){ .caller = rule_at(probes, &spin->entry_return_address) });
	for (size_t i = 0; i < spin->attempt_count; i++)
		probes_add(probes, &probes->server, SPIN_ATTEMPT, &spin->attempts[i].point,
			   (struct point_setting){
				   .lock = rule_at(probes, &spin->attempts[i].lock),
				   .detail = rule_at(probes, &spin->attempts[i].status),
				   .spins_register = register_of(&spin->attempts[i].spins),
				   .delays_register = register_of(&spin->attempts[i].delays) });
	for (const struct spin_sleep *sleep = spin->sleeps;
	     sleep < spin->sleeps + spin->sleep_count; sleep++)
		probes_add(
			probes, &probes->server, SPIN_SLEEP, &sleep->point,
			(struct point_setting){ .caller = rule_at(probes, &sleep->return_address),
						.detail = rule_at(probes, &sleep->status) });
}

static void plan_sleeps(struct probes *probes, const struct server *server,
			struct conditions *conditions)
{
	struct sleep_settings *settings = &probes->bpf->rodata->settings.sleeps;
	const struct sleep_plan *sleeps = &probes->plan.sleeps;

	server_sleep_settings(server, settings);
	if (!sleeps->sleeper_count)
		conditions_lack(conditions, "lock tags, and the callers of LWLock waits",
				probes->plan.sleep_problem ?: "no function that sleeps was found");
	if (!settings->event_pointer) {
		conditions_lack(conditions, "waits for LWLocks",
				"the backends' wait events cannot be read");
		conditions->waits = WAITS_SLEEPS;
	}
	if (conditions->waits != WAITS_EXACT)
		return;
	if (probes->plan.sleep_problem) {
		conditions_lack(conditions, "--waits exact", probes->plan.sleep_problem);
		conditions->waits = WAITS_SLEEPS;
	}
	for (size_t i = 0; i < sleeps->point_count; i++)
		probes_add(probes, &probes->server, SEMAPHORE_WAIT, &sleeps->points[i],
			   (struct point_setting){ 0 });
}

static bool plan_hot(struct probes *probes, enum hot_function_id id, const char *what,
		     const struct hot_function *function, const char *problem,
		     struct conditions *conditions)
{
	if (!problem && !probes->return_probes && !function->return_count)
		problem = "its returns were not all found, and return probes are not safe here";
	if (problem)
		conditions_lack(conditions, what, problem);
	else
		probes_add_hot(probes, &probes->server, id, function);
	return !problem;
}

static void plan_hot_functions(struct probes *probes, struct conditions *conditions)
{
	const struct probe_plan *plan = &probes->plan;

	conditions->has_acquires = plan_hot(probes, HOT_ACQUIRE, "LWLock acquisitions",
					    &plan->acquire, plan->acquire_problem, conditions);
	conditions->own_content_locks = probes->facts->own_content_locks;
	/* A failed check of the layout has said why already. */
	conditions->has_lookups =
		probes->facts->table_name_offset &&
		plan_hot(probes, HOT_HASH_SEARCH, "hash lookups", &plan->hash_search,
			 plan->hash_search_problem, conditions);
}

int probes_open(struct probes *probes, const struct cluster *cluster, const struct server *server,
		struct conditions *conditions, struct error *error)
{
	struct trace_settings *settings;
	const char *problem;

	probes->bpf = trace_bpf__open();
	if (!probes->bpf)
		return error_bpf(error, "open the BPF programs", -errno);
	probes->cluster = cluster;
	probes->facts = server_facts(server);
	probes->return_probes = host_return_probes_are_safe(cluster->pid);
	probes->server = (struct uprobe_file){ .fd = -1, .image = cluster->image };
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
	settings->table_name_offset = probes->facts->table_name_offset;
	settings->table_shared_offset = probes->facts->table_shared_offset;

	plan_build(cluster->image, &probes->plan);
	plan_spins(probes, conditions);
	plan_sleeps(probes, server, conditions);
	problem = server_lock_tag_settings(server, &probes->bpf->rodata->lock_tag_settings);
	if (problem)
		conditions_lack(conditions, "lock tags", problem);
	if (!probes->point_count && !settings->sleeps.event_pointer)
		return error_set(
			error,
			"neither the spinlocks of %s (%s) nor its wait events can be read; pgstall knows gcc's and clang's builds of PostgreSQL 13 to 19",
			cluster->exe, probes->plan.spin_problem);
	if (conditions->hot != HOT_OFF)
		plan_hot_functions(probes, conditions);
	return 0;
}

static int fill_maps(struct probes *probes, const struct counters *counters)
{
	const struct spin_plan *spin = &probes->plan.spin;
	int result = 0;

	for (size_t i = 0; i < spin->caller_count && !result; i++) {
		__u64 address = spin->callers[i].return_address + probes->cluster->bias;
		struct caller_setting caller = { .lock = rule_at(probes, &spin->callers[i].lock),
						 .in_s_lock = spin->callers[i].in_s_lock };

		result = bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.spin_callers), &address,
					     &caller, BPF_ANY);
	}
	for (int index = 0; index < COUNTER_COUNT * counters->cpus && !result; index++) {
		const int *fds = counters->fds[index / counters->cpus];

		if (fds && fds[index % counters->cpus] >= 0)
			result = bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.counters),
						     &index, &fds[index % counters->cpus], BPF_ANY);
	}
	return result;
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
	bpf_map__set_max_entries(bpf->maps.histories, MAX(bpf_map__max_entries(bpf->maps.histories),
							  (__u32)counters->cpus * LRU_RESERVE));
	if (!probes->server.hot_entries.count) {
		bpf_program__set_autoload(bpf->progs.hot_entry, false);
		bpf_program__set_autoload(bpf->progs.hot_return, false);
		bpf_map__set_max_entries(bpf->maps.hot_calls, 1);
	}
	result = trace_bpf__load(bpf);
	if (!result)
		result = fill_maps(probes, counters);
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

static int attach_fault_ends(struct probes *probes, __u64 event)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE, .config = event, .sample_period = 1, .exclude_kernel = 1
	};
	int result = 0;

	for (__u32 cpu = 0; cpu < probes->bpf->rodata->settings.cpus && !result; cpu++) {
		int fd = event_open(&attr, (int)cpu);

		if (fd < 0 && errno == ENODEV)
			continue;
		if (fd < 0)
			return -errno;
		result = attachments_add(
			&probes->fault_hooks,
			bpf_program__attach_perf_event(probes->bpf->progs.fault_served, fd));
		if (result)
			close(fd);
	}
	return result;
}

int probes_attach_detail(struct probes *probes, struct error *error)
{
	int result = attach_fault_ends(probes, PERF_COUNT_SW_PAGE_FAULTS_MIN);

	if (!result)
		result = attach_fault_ends(probes, PERF_COUNT_SW_PAGE_FAULTS_MAJ);
	if (!result)
		result = attachments_add(&probes->fault_hooks,
					 bpf_program__attach(probes->bpf->progs.fault_start));
	return result ? error_bpf(error, "attach the probes", result) : 0;
}

void probes_detach_detail(struct probes *probes)
{
	attachments_close(&probes->fault_hooks);
}

int probes_attach(struct probes *probes, struct error *error)
{
	/* Each comes before the hooks that begin what it ends. */
	struct bpf_program *hooks[] = { probes->bpf->progs.sched_exit,
					probes->bpf->progs.sched_waking,
					probes->bpf->progs.sched_switch,
					probes->bpf->progs.sched_fork };
	int result = uprobe_attach(&probes->server.waits, probes->server.fd, EVERY_PROCESS,
				   &probes->attachments);

	for (size_t i = 0; i < ARRAY_SIZE(hooks) && !result; i++)
		result = attachments_add(&probes->attachments, bpf_program__attach(hooks[i]));
	return result ? error_bpf(error, "attach the probes", result)
		      : probes_attach_detail(probes, error);
}

void probes_synchronize(const struct probes *probes)
{
	int token = bpf_map__fd(probes->bpf->maps.grace_token);

	bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.grace), &(__u32){ 0 }, &token, BPF_ANY);
}

void probes_close(struct probes *probes)
{
	attachments_move(&probes->attachments, &probes->fault_hooks);
	attachments_close(&probes->attachments);
	if (probes->bpf && probes->server.fd >= 0)
		close(probes->server.fd);
	trace_bpf__destroy(probes->bpf);
	probes->bpf = NULL;
}
