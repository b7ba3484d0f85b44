// SPDX-License-Identifier: MIT
/*
 * Waits for LWLocks, content locks and group updates, from the scheduler hook or, with --waits
 * exact, from a uprobe on each call of sem_wait; and the lock tags behind waits for LockManager.
 */
#include "pgstall/server/state.h"
#include "pgstall/server/symbols/lock_names.h"
#include "pgstall/trace/drain.h"
#include "pgstall/trace/lock_tags.h"
#include "pgstall/trace/waits.h"

_Static_assert(LWLOCK_STRIDE == PG_LWLOCK_STRIDE, "the probes index the same array");

/* Gathers the addresses and the numbers by which the probes name a sleep. */
static void sleep_settings_fill(const struct server *server, struct sleep_settings *settings)
{
	const struct layout *layout = server->layout;

	*settings = (struct sleep_settings){
		.event_pointer = server->facts.wait_event_pointer,
		.lwlocks_pointer = server->variables.main_lwlocks,
		.individual_locks = server->current->partitions.individual_locks,
		.own_content_locks = server->facts.own_content_locks,
	};
	if (!server_fits(server, CHECK_VERSION))
		return;
	settings->proc_array_event = PG_WAIT_EVENT(WAIT_CLASS_IPC, layout->ipc.proc_array_group);
	settings->xact_event = PG_WAIT_EVENT(WAIT_CLASS_IPC, layout->ipc.xact_group);
	if (layout->spin_delay_event)
		settings->spin_delay_event =
			PG_WAIT_EVENT(WAIT_CLASS_TIMEOUT, layout->spin_delay_event);
	if (!server_fits(server, CHECK_PROCS))
		return;
	settings->proc_pointer = server->variables.own_proc;
	settings->procs_pointer = server->variables.proc_global;
	settings->proc_size = layout->proc.size;
	settings->lwlock_flag = layout->proc.lwlock_waiting;
	settings->proc_array_flag = layout->proc.proc_array_group;
	settings->xact_flag = layout->proc.xact_group;
	if (!settings->event_pointer) {
		settings->event_pointer = server->variables.own_proc;
		settings->event_offset = layout->proc.wait_event;
	}
}

static void plan_sleeps(struct probes *probes, const struct server *server,
			struct conditions *conditions)
{
	struct sleep_settings *settings = &probes->bpf->rodata->settings.sleeps;
	const struct sleep_plan *sleeps = &probes->plan.sleeps;

	sleep_settings_fill(server, settings);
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

static bool lwlock_probe(struct trace *trace, void *state)
{
	struct trace_bpf *bpf = trace->probes.bpf;
	const char *problem;

	plan_sleeps(&trace->probes, trace->server, &trace->conditions);
	problem = server_lock_tag_settings(trace->server, &bpf->rodata->lock_tag_settings);
	if (problem)
		conditions_lack(&trace->conditions, "lock tags", problem);
	return bpf->rodata->settings.sleeps.event_pointer;
}

static bool lwlock_name_wait(struct trace *trace, const struct wait_key *wait, pid_t pid,
			     struct lock_key *key)
{
	switch (wait->kind) {
	case WAIT_LWLOCK:
		name_lwlock(trace->server, LOCK_LWLOCK, wait->address, wait->tranche, pid, key);
		key->page = page_of(&wait->page);
		key->folded = wait->folded;
		return true;
	case WAIT_PROC_ARRAY_GROUP:
	case WAIT_XACT_GROUP:
		/* A group update has no address, so folding its row loses nothing. */
		lock_key_init(key, LOCK_GROUP_UPDATE,
			      server_group_update_name(trace->server,
						       wait->kind == WAIT_PROC_ARRAY_GROUP));
		return true;
	default:
		return false;
	}
}

static bool take_tag(void *context, const void *raw_key, const void *value)
{
	const struct drain *drain = context;
	const struct tag_key *key = raw_key;
	const struct wait_link *wait = waits_find(drain->epoch, key->row);
	struct tag_count entry = { .waits = *(const __u64 *)value };

	if (wait) {
		server_describe_lock_tag(drain->trace->server, key->tag, &entry.tag);
		lock_add_tag(wait->row, entry);
	}
	return key->row % EPOCHS == drain->epoch->number;
}

static void lwlock_collect(struct trace *trace, void *state, const struct epoch *epoch)
{
	struct trace_bpf *bpf = trace->probes.bpf;

	if (flag_take(&trace->probes.control->tagged[epoch->number]))
		map_drain(bpf->maps.tags, take_tag, &(struct drain){ trace, epoch });
}

const struct source lwlock_source = {
	.name = "lwlock",
	.probe = lwlock_probe,
	.name_wait = lwlock_name_wait,
	.collect = lwlock_collect,
};
