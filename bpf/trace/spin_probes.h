/* SPDX-License-Identifier: GPL-2.0 */
/* The uprobes in PostgreSQL's spin loops. None of them runs with the spinlock held. */
#ifndef BPF_TRACE_SPIN_PROBES_H
#define BPF_TRACE_SPIN_PROBES_H

#include "bpf/trace/waits.h"

/* By the return address of each call of perform_spin_delay. */
HASH_MAP(spin_callers, __u64, struct caller_setting, 256);

/* Copies of the sites' names, which may be in a library that only a short-lived backend loaded. */
HASH_MAP(sites, struct site_key, struct site_text, 2048);

__verified_once int site_remember(__u64 function, __u64 file)
{
	struct site_key site = { .function = function, .file = file };
	struct site_text text;

	if (bpf_map_lookup_elem(&sites, &site))
		return 0;
	__builtin_memset(&text, 0, sizeof(text));
	/* A page that is not resident cannot be read from here; user space then does it. */
	if (bpf_probe_read_user_str(text.function, sizeof(text.function), (void *)function) > 0 &&
	    bpf_probe_read_user_str(text.file, sizeof(text.file), (void *)file) > 0)
		bpf_map_update_elem(&sites, &site, &text, BPF_NOEXIST);
	return 0;
}

/* Counts the task's last wait and fills in the key of its next. */
static __always_inline void spin_prepare(struct task_state *state, enum wait_kind kind, __u64 lock,
					 const struct spin_status *status,
					 const struct pt_regs *regs,
					 const struct point_setting *point)
{
	struct wait_key *key = &state->wait.key;

	wait_finish(state);
	wait_reset(&state->wait, kind);
	key->address = lock;
	key->site = (struct site_key){ .function = status->function, .file = status->file };
	key->line = status->line;
	site_remember(status->function, status->file);
	waiter_identity_read(state, &key->identity, regs, point);
	if (kind == WAIT_SPIN_LOOP) {
		user_read(&key->tranche, sizeof(key->tranche), lock - LWLOCK_STATE_OFFSET, NULL);
		page_read(&key->page, lock);
	}
}

/* s_lock(lock, file, line, function) */
static __always_inline void spin_entry(struct task_state *state, struct pt_regs *regs,
				       const struct point_setting *point)
{
	struct spin_status status = { .file = PT_REGS_PARM2(regs),
				      .line = PT_REGS_PARM3(regs),
				      .function = PT_REGS_PARM4(regs) };

	spin_prepare(state, WAIT_S_LOCK, PT_REGS_PARM1(regs), &status, regs, point);
	if (settings.sites_by_caller)
		state->wait.key.caller = rule_apply(&point->caller, regs, NULL) & CODE_ADDRESS_MASK;
	mark_take(state, &state->wait.begin);
	wait_publish(&state->wait);
}

/* Opens a prepared wait that is seen only now, after `sleeps` sleeps. */
static __always_inline void spin_open_late(struct task_state *state, __u32 sleeps)
{
	state->wait.lower_bound = true;
	state->wait.by_scheduler = state->wait.key.kind == WAIT_SPIN_LOOP;
	state->wait.sleeps = state->wait.sleeps_unseen = sleeps;
	mark_take(state, &state->wait.begin);
	wait_publish(&state->wait);
}

static __always_inline bool spin_is_open(const struct wait *wait, enum wait_kind kind,
					 const struct spin_status *status)
{
	/* Without an entry probe, only the count of sleeps tells one wait from the next. */
	return wait->ticket && wait->key.kind == kind &&
	       wait->key.site.function == status->function &&
	       (kind == WAIT_S_LOCK || status->delays == wait->sleeps + 1);
}

static __always_inline bool spin_status_read(struct spin_status *status, __u64 address)
{
	if (user_read(status, sizeof(*status), address, NULL))
		return true;
	lose(LOST_MEMORY_READS);
	return false;
}

/* At an exchange, the loop's counts may not be in its status. `sleeps` is an open wait's. */
static __always_inline void spin_counts_complete(struct spin_status *status,
						 const struct pt_regs *regs,
						 const struct point_setting *point, bool is_open,
						 const __u32 *sleeps)
{
	if (point->spins_register)
		status->spins =
			register_read(regs, point->spins_register - 1) + point->spins_offset;
	/*
	 * gcc 14 stores `delays` only on the way to perform_spin_delay, which then leaves `spins`
	 * above 0 or meets our probe on its sleep. Until then it is stack garbage.
	 */
	if (point->delays_register)
		status->delays = register_read(regs, point->delays_register - 1);
	else if (!status->spins || point->spins_register)
		status->delays = is_open ? *sleeps : 0;
}

/* The lock looked free and the exchange comes next: unless it fails, the wait ends here. */
static __always_inline void spin_attempt(struct task_state *state, struct pt_regs *regs,
					 const struct point_setting *point)
{
	struct spin_status status;
	__u64 address;

	address = rule_apply(&point->detail, regs, NULL);
	if (spin_status_read(&status, address)) {
		bool is_open = spin_is_open(&state->wait, WAIT_S_LOCK, &status);

		spin_counts_complete(&status, regs, point, is_open, &state->wait.sleeps);
		if (!is_open) {
			spin_prepare(state, WAIT_S_LOCK, rule_apply(&point->lock, regs, NULL),
				     &status, regs, point);
			spin_open_late(state, status.delays);
		}
		/* Counts that are not in memory cannot show later that the loop went on. */
		state->wait.status = point->spins_register ? 0 : address;
		state->wait.attempt_ip = REGS_IP(regs);
		state->wait.spins = status.spins;
		state->wait.sleeps = status.delays;
		mark_take(state, &state->wait.end);
	}
}

static __always_inline void spin_sleep(struct task_state *state, struct pt_regs *regs,
				       const struct point_setting *point)
{
	const struct caller_setting *caller;
	struct spin_status status;
	enum wait_kind kind;
	struct wait *wait;
	__u64 from;

	if (!spin_status_read(&status, rule_apply(&point->detail, regs, NULL)))
		return;
	wait = &state->wait;
	from = rule_apply(&point->caller, regs, NULL) & CODE_ADDRESS_MASK;
	caller = bpf_map_lookup_elem(&spin_callers, &from);
	kind = caller && caller->in_s_lock ? WAIT_S_LOCK : WAIT_SPIN_LOOP;
	if (!spin_is_open(wait, kind, &status)) {
		spin_prepare(state, kind, caller ? rule_apply(&caller->lock, regs, NULL) : 0,
			     &status, regs, point);
		spin_open_late(state, status.delays - 1);
	}
	wait->earlier_spins += (__s32)status.spins; /* a negative count must stay impossible */
	wait->spins = 0;
	wait->sleeps = status.delays;
	wait->slept = false;
	if (kind == WAIT_S_LOCK)
		wait->end.ns = 0;
	else
		mark_take(state, &wait->end);
}

#endif
