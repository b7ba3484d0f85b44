// SPDX-License-Identifier: MIT
/* Chooses the fallbacks of the tracer's programs. docs/kernels.md describes each. */
#include "pgstall/trace/fallbacks.h"

#include <string.h>

#include "base/alloc.h"
#include "bpf/shared/lent_memory.h"
#include "bpf/shared/task_lookup.h"
#include "kernel/arch/ordering.h"
#include "kernel/features.h"

#define BASIC_PREFIX "basic_"

bool tracer_is_basic(void)
{
	return kernel_lacks(KERNEL_FULL_TRACER);
}

int fallbacks_substitute(struct trace_bpf *bpf, struct error *error)
{
	if (!tracer_is_basic())
		return 0;
	if (BARRIERS_NEED_ATOMICS)
		return error_set(error,
				 "the kernel lacks %s, which tracing needs on this processor; "
				 "boot Linux 5.18 or later",
				 kernel_features_name(kernel_lacks(KERNEL_FULL_TRACER)).text);
	bpf->progs.wait_probe = bpf->progs.basic_probe;
	bpf->progs.sched_switch = bpf->progs.basic_switch;
	bpf->progs.sched_waking = bpf->progs.basic_waking;
	bpf->progs.sched_fork = bpf->progs.basic_fork;
	bpf->progs.sched_exit = bpf->progs.basic_exit;
	bpf->progs.process_list = bpf->progs.process_list_adopt = bpf->progs.basic_list;
	return 0;
}

static bool name_is_basic(const char *name)
{
	return !strncmp(name, BASIC_PREFIX, strlen(BASIC_PREFIX));
}

/* Leaves out the programs of the other tracer, and the maps that only they use. */
static void other_tracer_omit(struct trace_bpf *bpf, bool basic)
{
	struct bpf_program *program;
	struct bpf_map *map;

	bpf_object__for_each_program(program, bpf->obj) {
		if (name_is_basic(bpf_program__name(program)) != basic)
			bpf_program__set_autoload(program, false);
	}
	for (map = NULL; (map = bpf_object__next_map(bpf->obj, map));) {
		if (basic ? map == bpf->maps.tasks : name_is_basic(bpf_map__name(map)))
			bpf_map__set_autocreate(map, false);
	}
}

/* See bpf/shared/task_lookup.h. */
static void task_lookup_link(struct bpf_program *program)
{
	struct task_lookup_ids ids = kernel_task_lookup_ids();
	size_t count = bpf_program__insn_cnt(program);
	struct bpf_insn *code = xcalloc(count, sizeof(*code));

	memcpy(code, bpf_program__insns(program), count * sizeof(*code));
	for (struct bpf_insn *call = code; call < code + count; call++) {
		if (call->code != (BPF_JMP | BPF_CALL) ||
		    (call->imm != CALL_TASK_FROM_PID && call->imm != CALL_TASK_RELEASE))
			continue;
		call->src_reg = BPF_PSEUDO_KFUNC_CALL;
		call->imm = call->imm == CALL_TASK_FROM_PID ? ids.from_pid : ids.release;
	}
	if (bpf_program__set_insns(program, code, count))
		out_of_memory();
	free(code);
}

void fallbacks_choose(struct trace_bpf *bpf)
{
	/* The programs find out about sched_switch for themselves, which takes no time. */
	bpf->rodata->lacking_features =
		kernel_features_withheld() | kernel_lacks(KERNEL_FEATURE(REMOTE_READS));
	/* That helper needs a typed pointer, and the basic programs have none to their task. */
	if (tracer_is_basic())
		bpf->rodata->lacking_features |= KERNEL_FEATURE(TASK_REGISTERS);
	other_tracer_omit(bpf, tracer_is_basic());
	if (kernel_has(KERNEL_REMOTE_READS)) {
		bpf_program__set_flags(bpf->progs.process_list, BPF_F_SLEEPABLE);
		bpf_program__set_flags(bpf->progs.process_list_adopt, BPF_F_SLEEPABLE);
	} else {
		bpf_map__set_max_entries(bpf->maps.lent_pieces, LENT_PIECES);
	}
	if (kernel_has(KERNEL_TASK_LOOKUP))
		task_lookup_link(bpf->progs.process_list_by_pid);
	if (!tracer_is_basic() && !kernel_has(KERNEL_MAP_ALLOCATOR))
		bpf_map__set_map_flags(bpf->maps.private_mappings, 0);
}
