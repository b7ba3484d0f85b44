// SPDX-License-Identifier: MIT
/* The table of kernel features, and the variable that withholds them. */
#include "kernel/features.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernel/arch/ordering.h"
#include "kernel/trials.h"

#if BARRIERS_NEED_ATOMICS
#define BASIC "the tracer cannot run"
#else
#define BASIC "only the basic tracer runs"
#endif
#define NO_PROVIDER "oncpu needs its module"

static const struct feature {
	struct kernel_feature_text text;
	bool (*trial)(void);
	uint32_t needs; /* earlier features, without which we cannot use it */
} features[KERNEL_FEATURE_COUNT] = {
	[KERNEL_TASK_STORAGE] = { { "task-storage", "BPF storage in each task", BASIC },
				  trial_task_storage },
	[KERNEL_TASK_REGISTERS] = { { "task-registers", "bpf_task_pt_regs",
				      BASIC "; " NO_PROVIDER },
				    trial_task_registers },
	[KERNEL_ATOMICS] = { { "atomics", "BPF's compare-and-swap", BASIC "; " NO_PROVIDER },
			     trial_atomics },
	[KERNEL_ATTACH_COOKIES] = { { "attach-cookies", "bpf_get_attach_cookie", BASIC },
				    trial_attach_cookies },
	[KERNEL_TIMERS] = { { "timers", "BPF timers", NO_PROVIDER }, trial_timers },
	[KERNEL_REMOTE_READS] = { { "remote-reads",
				    "bpf_copy_from_user_task in sleepable iterators",
				    "pgstall reads for its iterator; a wait may show a poll late" },
				  trial_remote_reads,
				  KERNEL_FULL_TRACER },
	[KERNEL_SWITCH_STATE] = { { "switch-state", "sched_switch's prev_state",
				    "a wait for I/O that ends as it begins may count twice" },
				  trial_switch_state },
	[KERNEL_MAP_ALLOCATOR] = { { "map-allocator", "maps that probes may allocate from",
				     "a trace takes 8 MB more" },
				   trial_map_allocator },
	[KERNEL_ITERATOR_FILTER] = { { "iterator-filter", "iterators over one process",
				       "each request to oncpu serve visits every task" },
				     trial_iterator_filter },
	[KERNEL_TASK_LOOKUP] = { { "task-lookup", "bpf_task_from_pid",
				   "each poll visits every task of the host" },
				 trial_task_lookup,
				 KERNEL_FULL_TRACER | KERNEL_FEATURE(REMOTE_READS) },
	[KERNEL_UPROBE_LINKS] = { { "uprobe-links", "many uprobes in one link",
				    "probes attach and detach more slowly" },
				  trial_uprobe_links },
	[KERNEL_SAFE_RETURN_PROBES] = { { "return-probes",
					  "return probes that no seccomp filter sees",
					  "--hot exact must find and probe every ret instruction" },
					trial_safe_return_probes },
};

const struct kernel_feature_text *kernel_feature_describe(enum kernel_feature feature)
{
	return &features[feature].text;
}

struct kernel_feature_names kernel_features_name(uint32_t set)
{
	struct kernel_feature_names names = { "" };
	size_t used = 0;

	for (int i = 0; i < KERNEL_FEATURE_COUNT; i++)
		if (set & 1U << i && used < sizeof(names.text))
			used += snprintf(names.text + used, sizeof(names.text) - used, "%s%s",
					 used ? ", " : "", features[i].text.name);
	return names;
}

static uint32_t feature_named(const char *name, size_t length)
{
	for (int i = 0; i < KERNEL_FEATURE_COUNT; i++)
		if (strlen(features[i].text.name) == length &&
		    !memcmp(features[i].text.name, name, length))
			return 1U << i;
	return 0;
}

static int withheld_parse(uint32_t *set, struct error *error)
{
	const char *name = getenv(KERNEL_LACKS_VARIABLE) ?: "";

	for (size_t length; *(name += strspn(name, ", ")); name += length) {
		length = strcspn(name, ", ");
		if (!feature_named(name, length))
			return error_usage(error,
					   KERNEL_LACKS_VARIABLE " names %.*s; choose from %s",
					   length < 64 ? (int)length : 64, name,
					   kernel_features_name(~0U).text);
		*set |= feature_named(name, length);
	}
	return 0;
}

int kernel_features_check(struct error *error)
{
	/*
	 * Until 5.11 BPF's memory counts as locked. libbpf lifts that limit at the first load,
	 * which must come before the caller gives up CAP_SYS_RESOURCE.
	 */
	trial_any_program();
	return withheld_parse(&(uint32_t){ 0 }, error);
}

uint32_t kernel_features_withheld(void)
{
	struct error ignored;
	uint32_t set = 0;

	withheld_parse(&set, &ignored);
	for (int i = 0; i < KERNEL_FEATURE_COUNT; i++)
		set |= set & features[i].needs ? 1U << i : 0;
	return set;
}

static bool trial_passes(enum kernel_feature feature)
{
	/* Two threads may both make a trial, and then get the same answer. */
	static _Atomic enum {
		UNTRIED,
		PASSED,
		FAILED
	} answers[KERNEL_FEATURE_COUNT];

	if (answers[feature] == UNTRIED)
		answers[feature] =
			features[feature].trial() || !trial_any_program() ? PASSED : FAILED;
	return answers[feature] == PASSED;
}

bool kernel_has(enum kernel_feature feature)
{
	if (kernel_features_withheld() & 1U << feature)
		return false;
	for (int i = 0; i < KERNEL_FEATURE_COUNT; i++)
		if (features[feature].needs & 1U << i && !trial_passes(i))
			return false;
	return trial_passes(feature);
}

uint32_t kernel_lacks(uint32_t wanted)
{
	uint32_t lacking = 0;

	for (int i = 0; i < KERNEL_FEATURE_COUNT; i++)
		if (wanted & 1U << i && !kernel_has(i))
			lacking |= 1U << i;
	return lacking;
}
