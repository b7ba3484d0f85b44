// SPDX-License-Identifier: MIT
/*
 * Waits for spinlocks, buffer headers and the wait lists of LWLocks, from uprobes in PostgreSQL's
 * spin loops. No other source sees spins.
 */
#include <bpf/bpf.h>
#include <stdio.h>

#include "base/text.h"
#include "base/util.h"
#include "pgstall/server/layout.h"
#include "pgstall/server/symbols/lock_names.h"
#include "pgstall/trace/drain.h"
#include "pgstall/trace/source.h"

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

static bool spin_probe(struct trace *trace, void *state)
{
	struct probes *probes = &trace->probes;
	const struct spin_plan *spin = &probes->plan.spin;

	if (probes->plan.spin_problem) {
		conditions_lack(&trace->conditions, "spinlocks", probes->plan.spin_problem);
		return false;
	}
	if (spin->probed_every_turn)
		conditions_lack(
			&trace->conditions, "undisturbed spins and cycles",
			"each turn of this server's s_lock meets a probe (on arm64, before PostgreSQL 18 or with inline atomics), so a waiter makes fewer turns, and spins longer before it sleeps");
	probes_add(
		probes, &probes->server, SPIN_ENTRY, &spin->entry,
		(struct point_setting){ .caller = rule_at(probes, &spin->entry_return_address) });
	for (size_t i = 0; i < spin->attempt_count; i++)
		probes_add(probes, &probes->server, SPIN_ATTEMPT, &spin->attempts[i].point,
			   (struct point_setting){
				   .lock = rule_at(probes, &spin->attempts[i].lock),
				   .detail = rule_at(probes, &spin->attempts[i].status),
				   .spins_register = register_of(&spin->attempts[i].spins),
				   .spins_offset = (__s8)spin->attempts[i].spins.rule.offset,
				   .delays_register = register_of(&spin->attempts[i].delays) });
	for (const struct spin_sleep *sleep = spin->sleeps;
	     sleep < spin->sleeps + spin->sleep_count; sleep++)
		probes_add(
			probes, &probes->server, SPIN_SLEEP, &sleep->point,
			(struct point_setting){ .caller = rule_at(probes, &sleep->return_address),
						.detail = rule_at(probes, &sleep->status) });
	return true;
}

/* Tells the probe in perform_spin_delay where each of that function's callers has its lock. */
static int spin_start(struct trace *trace, void *state, struct error *error)
{
	struct probes *probes = &trace->probes;
	const struct spin_plan *spin = &probes->plan.spin;
	int result = 0;

	for (size_t i = 0; i < spin->caller_count && !result; i++) {
		__u64 address = spin->callers[i].return_address + probes->cluster->bias;
		struct caller_setting caller = { .lock = rule_at(probes, &spin->callers[i].lock),
						 .in_s_lock = spin->callers[i].in_s_lock };

		result = bpf_map_update_elem(bpf_map__fd(probes->bpf->maps.spin_callers), &address,
					     &caller, BPF_ANY);
	}
	return result ? error_bpf(error, "load the BPF programs", result) : 0;
}

static void site_read(const struct probes *probes, struct server *server,
		      const struct site_key *site, pid_t pid, struct site_text *text)
{
	if (!bpf_map_lookup_elem(bpf_map__fd(probes->bpf->maps.sites), site, text)) {
		/* The probes keep only the start of a long path. */
		if (strnlen(text->file, sizeof(text->file)) >= sizeof(text->file) - 1)
			name_source_file(server, pid, site->file, text->file);
		text_clean(text->function, sizeof(text->function), text->function,
			   sizeof(text->function));
		text_clean(text->file, sizeof(text->file), text->file, sizeof(text->file));
		return;
	}
	if (!server_read_constant(server, pid, site->function, text->function,
				  sizeof(text->function)))
		text->function[0] = '\0';
	text->file[0] = '\0';
	name_source_file(server, pid, site->file, text->file);
}

/* The loops other than s_lock's tell which they are by the function in their SpinDelayStatus. */
static void name_spin(const struct probes *probes, struct server *server,
		      const struct wait_key *wait, pid_t pid, struct lock_key *key)
{
	bool loop = wait->kind == WAIT_SPIN_LOOP;
	struct site_text site;

	site_read(probes, server, &wait->site, pid, &site);
	if (loop && !strcmp(site.function, "LWLockWaitListLock")) {
		if (wait->address || wait->folded)
			name_lwlock(server, LOCK_WAIT_LIST,
				    wait->address ? wait->address - LWLOCK_STATE_OFFSET : 0,
				    wait->tranche, pid, key);
		else
			lock_key_init(key, LOCK_WAIT_LIST, "LWLocks");
	} else if (loop && (!strcmp(site.function, "LockBufHdr") ||
			    !strcmp(site.function, "WaitBufHdrUnlocked"))) {
		name_address(server, LOCK_BUFFER_HEADER, wait->address, pid, key);
	} else {
		name_address(server, LOCK_SPINLOCK, wait->address, pid, key);
		snprintf(key->function, sizeof(key->function), "%s", site.function);
		snprintf(key->file, sizeof(key->file), "%s", site.file);
		key->line = wait->line;
	}
}

static bool spin_name_wait(struct trace *trace, const struct wait_key *wait, pid_t pid,
			   struct lock_key *key)
{
	if (wait->kind != WAIT_S_LOCK && wait->kind != WAIT_SPIN_LOOP)
		return false;
	name_spin(&trace->probes, trace->server, wait, pid, key);
	name_site_by_caller(trace->identities.symbols, pid, wait->caller, key);
	key->page = page_of(&wait->page);
	key->folded = wait->folded;
	return true;
}

const struct source spin_source = {
	.name = "spin",
	.probe = spin_probe,
	.start = spin_start,
	.name_wait = spin_name_wait,
};
