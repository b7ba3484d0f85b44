// SPDX-License-Identifier: MIT
/* Tries the kernel's BPF features with the smallest programs that need them. */
#include "kernel/trials.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>

#include "base/util.h"
#include "kernel/features.h"
#include "kernel/uprobe_link.h"

#define RETURN_ZERO                                                                                \
	{ .code = BPF_ALU64 | BPF_MOV | BPF_K },                                                   \
	{                                                                                          \
		.code = BPF_JMP | BPF_EXIT                                                         \
	}

/* The tracepoint's own data, `preempt`, `prev`, `next` and `prev_state`. */
#define SWITCH_ARGUMENTS 5

static const struct bpf_insn nothing[] = { RETURN_ZERO };

static bool program_loads(enum bpf_prog_type type, const struct bpf_insn *code, size_t count)
{
	int program = bpf_prog_load(type, NULL, "GPL", code, count, NULL);

	if (program >= 0)
		close(program);
	return program >= 0;
}

bool trial_any_program(void)
{
	return program_loads(BPF_PROG_TYPE_KPROBE, nothing, ARRAY_SIZE(nothing));
}

static bool probes_may_call(enum bpf_func_id helper)
{
	return libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, helper, NULL) > 0;
}

bool trial_task_storage(void)
{
	return probes_may_call(BPF_FUNC_task_storage_get);
}

bool trial_task_registers(void)
{
	return probes_may_call(BPF_FUNC_task_pt_regs);
}

bool trial_attach_cookies(void)
{
	return probes_may_call(BPF_FUNC_get_attach_cookie);
}

bool trial_timers(void)
{
	return probes_may_call(BPF_FUNC_timer_start);
}

/* A verifier may know the instruction before the processor's JIT does, as on arm64 until 5.18. */
bool trial_atomics(void)
{
	static const struct bpf_insn code[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_STX | BPF_MEM | BPF_DW, .dst_reg = BPF_REG_10, .off = -8 },
		{ .code = BPF_STX | BPF_ATOMIC | BPF_DW,
		  .dst_reg = BPF_REG_10,
		  .off = -8,
		  .imm = BPF_CMPXCHG },
		RETURN_ZERO,
	};

	return program_loads(BPF_PROG_TYPE_KPROBE, code, ARRAY_SIZE(code));
}

/*
 * Sleepable iterators came with this helper, for its sake. A syscall program is the one sleepable
 * kind that loads without a search of the kernel's BTF. libbpf would credit a kind that the kernel
 * does not know with every helper.
 */
bool trial_remote_reads(void)
{
	return libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_SYSCALL, NULL) > 0 &&
	       libbpf_probe_bpf_helper(BPF_PROG_TYPE_SYSCALL, BPF_FUNC_copy_from_user_task, NULL) >
		       0;
}

/* An old kernel refuses such a map to a perf_event program, and to a uprobe's logs a warning. */
bool trial_map_allocator(void)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
	int map = bpf_map_create(BPF_MAP_TYPE_HASH, NULL, sizeof(int), sizeof(int), 1, &options);
	const struct bpf_insn code[] = {
		{ .code = BPF_LD | BPF_IMM | BPF_DW, .src_reg = BPF_PSEUDO_MAP_FD, .imm = map },
		{ 0 },
		RETURN_ZERO,
	};
	bool loads = map >= 0 && program_loads(BPF_PROG_TYPE_PERF_EVENT, code, ARRAY_SIZE(code));

	if (map >= 0)
		close(map);
	return loads;
}

/* A kernel that has these links gets as far as objecting that "/" is not a regular file. */
bool trial_uprobe_links(void)
{
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = ATTACH_UPROBE_MULTI);
	int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", nothing, ARRAY_SIZE(nothing),
				    &options);
	struct multi_link_attr attr = { .program_fd = program,
					.path = (uintptr_t) "/",
					.offsets = (uintptr_t) & (__u64){ 0 },
					.count = 1 };
	bool objects = program >= 0 && uprobe_link_create(attr) < 0 && errno == EBADF;

	if (program >= 0)
		close(program);
	return objects;
}

/* The programs ask libbpf the same as they load: see switch_state() in bpf/lib/sched.h. */
bool trial_switch_state(void)
{
	struct btf *btf = btf__load_vmlinux_btf();
	int id = btf ? btf__find_by_name_kind(btf, "btf_trace_sched_switch", BTF_KIND_TYPEDEF) : -1;
	const struct btf_type *pointer =
		id > 0 ? btf__type_by_id(btf, btf__resolve_type(btf, id)) : NULL;
	bool has = pointer && btf_vlen(btf__type_by_id(btf, pointer->type)) >= SWITCH_ARGUMENTS;

	btf__free(btf);
	return has;
}

bool trial_iterator_filter(void)
{
	struct btf *btf = btf__load_vmlinux_btf();
	bool has = btf && btf__find_by_name_kind(btf, "bpf_iter_task_type", BTF_KIND_ENUM) > 0;

	btf__free(btf);
	return has;
}

/* The answer is kept, because reading the kernel's BTF takes milliseconds. */
struct task_lookup_ids kernel_task_lookup_ids(void)
{
	static struct task_lookup_ids ids;
	struct btf *btf = ids.from_pid ? NULL : btf__load_vmlinux_btf();

	if (btf) {
		ids.release = btf__find_by_name_kind(btf, "bpf_task_release", BTF_KIND_FUNC);
		ids.from_pid = btf__find_by_name_kind(btf, "bpf_task_from_pid", BTF_KIND_FUNC);
	}
	btf__free(btf);
	return ids;
}

bool trial_task_lookup(void)
{
	struct task_lookup_ids ids = kernel_task_lookup_ids();

	return ids.from_pid > 0 && ids.release > 0;
}
