/* SPDX-License-Identifier: GPL-2.0 */
/* The basic tracer's uprobes in PostgreSQL's spin loops, in place of bpf/trace/spin_probes.h. */
#ifndef BPF_TRACE_BASIC_SPINS_H
#define BPF_TRACE_BASIC_SPINS_H

#include "bpf/trace/basic_waits.h"
#include "bpf/trace/meter.h"
#include "bpf/trace/spin_probes.h"

/* In place of a cookie: the index among settings.points of the probe at each address. */
HASH_MAP(basic_points, __u64, __u32, MAX_POINTS);

/* Begins a wait of the current task, with the key in the probes' room. False if it is too late. */
__verified_once int basic_spin_open(__u32 sleeps_unseen, bool is_late)
{
	struct basic_task *state = basic_find(task_current_untyped());
	struct basic_room *room = basic_room_of(BASIC_PROBE);
	struct basic_wait *wait;
	__u64 first = 0, lock;

	if (!state || !room || !basic_wait_finish(state, room, BASIC_PROBE))
		return false;
	wait = &state->wait;
	basic_wait_reset(wait, room->key.kind);
	wait->key = room->key;
	wait->lower_bound = is_late;
	wait->sleeps = wait->sleeps_unseen = sleeps_unseen;
	site_remember(wait->key.site.function, wait->key.site.file);
	basic_identity_read(BASIC_PROBE);
	lock = wait->key.address;
	if (wait->key.kind == WAIT_SPIN_LOOP) {
		__u64 size = settings.buffer_descriptor_size, all = buffers_locate(&first);

		user_read(&wait->key.tranche, sizeof(__u16), lock - LWLOCK_STATE_OFFSET, NULL);
		if (size && lock - first < all)
			buffer_tag_read(&wait->key.page, lock - (lock - first) % size);
	}
	wait->begin = basic_mark(state, bpf_ktime_get_ns());
	return true;
}

static __always_inline void basic_spin_key(struct basic_room *room, enum wait_kind kind, __u64 lock,
					   const struct spin_status *status)
{
	room->key = (struct wait_key){ .address = lock,
				       .site = { status->function, status->file },
				       .line = status->line,
				       .kind = kind };
}

static __always_inline bool basic_spin_is_open(const struct basic_wait *wait, enum wait_kind kind,
					       const struct spin_status *status)
{
	return wait->begin.alive_ns && wait->key.kind == kind &&
	       wait->key.site.function == status->function &&
	       (kind == WAIT_S_LOCK || status->delays == wait->sleeps + 1);
}

static __always_inline void basic_spin_entry(struct basic_room *room,
					     const struct point_setting *point)
{
	const struct pt_regs *regs = &room->regs;
	struct spin_status status = { .file = PT_REGS_PARM2(regs),
				      .line = PT_REGS_PARM3(regs),
				      .function = PT_REGS_PARM4(regs) };

	basic_spin_key(room, WAIT_S_LOCK, PT_REGS_PARM1(regs), &status);
	if (settings.sites_by_caller)
		room->key.caller = rule_apply(&point->caller, regs, NULL) & CODE_ADDRESS_MASK;
	basic_spin_open(0, false);
}

static __always_inline void basic_spin_attempt(struct basic_task *state, struct basic_room *room,
					       const struct point_setting *point,
					       struct spin_status *status)
{
	bool is_open = basic_spin_is_open(&state->wait, WAIT_S_LOCK, status);

	spin_counts_complete(status, &room->regs, point, is_open, &state->wait.sleeps);
	if (!is_open) {
		basic_spin_key(room, WAIT_S_LOCK, rule_apply(&point->lock, &room->regs, NULL),
			       status);
		if (!basic_spin_open(status->delays, true))
			return;
	}
	state->wait.spins = status->spins;
	state->wait.sleeps = status->delays;
	state->wait.dozing = false;
	state->wait.end = basic_mark(state, bpf_ktime_get_ns());
}

static __always_inline void basic_spin_sleep(struct basic_task *state, struct basic_room *room,
					     const struct point_setting *point,
					     const struct spin_status *status)
{
	__u64 from = rule_apply(&point->caller, &room->regs, NULL) & CODE_ADDRESS_MASK;
	const struct caller_setting *caller = bpf_map_lookup_elem(&spin_callers, &from);
	enum wait_kind kind = caller && caller->in_s_lock ? WAIT_S_LOCK : WAIT_SPIN_LOOP;
	struct basic_wait *wait = &state->wait;

	if (!basic_spin_is_open(wait, kind, status)) {
		basic_spin_key(room, kind,
			       caller ? rule_apply(&caller->lock, &room->regs, NULL) : 0, status);
		if (!basic_spin_open(status->delays - 1, true))
			return;
	}
	wait->earlier_spins += (__s32)status->spins;
	wait->spins = 0;
	wait->sleeps = status->delays;
	wait->dozing = true;
	wait->end = basic_mark(state, bpf_ktime_get_ns());
}

/* The registers are in the probes' room. */
__verified_once int basic_probe_run(__u32 index)
{
	const struct point_setting *point = (const void *)&settings.points[index % MAX_POINTS];
	struct basic_task *state = basic_followed(task_current_untyped());
	struct basic_room *room = basic_room_of(BASIC_PROBE);
	struct spin_status status;

	if (!state || !room)
		return 0;
	basic_write_begin(state);
	if (point->role == SPIN_ENTRY) {
		basic_spin_entry(room, point);
	} else if (spin_status_read(&status, rule_apply(&point->detail, &room->regs, NULL))) {
		if (point->role == SPIN_ATTEMPT)
			basic_spin_attempt(state, room, point, &status);
		else
			basic_spin_sleep(state, room, point, &status);
	}
	basic_write_end(state);
	return 0;
}

SEC("uprobe")
int basic_probe(struct pt_regs *regs)
{
	__u64 address = REGS_IP(regs), started;
	const __u32 *index = bpf_map_lookup_elem(&basic_points, &address);
	struct basic_room *room = basic_room_of(BASIC_PROBE);

	if (!index || !room)
		return 0;
	started = meter_start(settings.points[*index % MAX_POINTS].meter);
	bpf_probe_read_kernel(&room->regs, sizeof(*regs), regs);
	basic_probe_run(*index);
	return meter_stop(METER_EMULATED, started);
}

#endif
