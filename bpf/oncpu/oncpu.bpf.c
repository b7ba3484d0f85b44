// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps oncpu's tables current from the scheduler's tracepoints, for hosts that load no modules.
 *
 * The tables are frozen, so even the server changes them only through `control`. That runs beside
 * the hooks with no lock: a slot's word changes by compare-and-swap, and only while it bears the
 * member's id.
 */
#include <asm/errno.h>

#include "bpf/oncpu/kernel.h"
#include "bpf/oncpu/holds.h"
#include "bpf/shared/oncpu.h"
#include "bpf/lib/barrier.h"
#include "bpf/lib/rule.h"
#include "bpf/lib/sched.h"
#include "kmod/state.h"

char LICENSE[] SEC("license") = "GPL";

struct member {
	__u64 id;
	__u32 table;
	__u32 exec_id; /* the kernel's count of the task's execs, as of the join */
	/* Its slot may show it off its CPU. Padding here would fail the verifier of Linux 5.15. */
	__u64 away;
	struct hold_records holds;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 4 * ONCPU_TABLES_PER_USER * ONCPU_SLOTS);
	__type(key, __u64); /* the task's address */
	__type(value, struct member);
} members SEC(".maps");

/* Each table has one mappable value in each of these. */
#define PER_TABLE(name, value)                                                                     \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);                                          \
		__uint(max_entries, MAX_TABLES);                                                   \
		__uint(key_size, sizeof(__u32));                                                   \
		__array(                                                                           \
			values, struct {                                                           \
				__uint(type, BPF_MAP_TYPE_ARRAY);                                  \
				__uint(map_flags, BPF_F_MMAPABLE);                                 \
				__uint(max_entries, 1);                                            \
				__uint(key_size, sizeof(__u32));                                   \
				__uint(value_size, sizeof(value));                                 \
			});                                                                        \
	} name SEC(".maps")

PER_TABLE(tables, struct oncpu_mapping);
PER_TABLE(range_lists, struct range_list);
PER_TABLE(wanted, struct wanted);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 18);
} wakes SEC(".maps");

struct grace {
	struct bpf_timer timer;
	__u64 running;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct grace);
} grace SEC(".maps");

/*
 * A bit for each process that may have a member, so that any other task costs one load. It goes by
 * the process's id, since a thread's own changes when it execs.
 */
__u64 member_pids[PID_MAX_LIMIT / 64];
struct command command;
__u64 lost_wakes;

static __always_inline struct task_struct___oncpu *more_of(struct task_struct *task)
{
	return (struct task_struct___oncpu *)task;
}

static __always_inline __u64 *pid_word(__u32 pid)
{
	return &member_pids[pid % PID_MAX_LIMIT / 64];
}

static __always_inline __u64 pid_bit(__u32 pid)
{
	return 1ULL << pid % 64;
}

static __always_inline struct member *member_find(struct task_struct *task)
{
	__u32 pid = task->tgid;

	if (!(*pid_word(pid) & pid_bit(pid)))
		return NULL;
	return bpf_map_lookup_elem(&members, &(struct task_struct *){ task });
}

static __always_inline void *value_of(void *per_table, __u32 table)
{
	void *map = bpf_map_lookup_elem(per_table, &table);

	return map ? bpf_map_lookup_elem(map, &(__u32){ 0 }) : NULL;
}

static __always_inline struct oncpu_slot *slot_of(struct oncpu_table *table, __u64 id)
{
	return &table->slots[ONCPU_ID_SLOT(id)];
}

static __always_inline bool slot_owned(struct oncpu_slot *slot, __u64 id)
{
	/* The caller's stores to the slot must not come before this proof that it is ours. */
	return (load_acquire(slot->word) & ~ONCPU_STATE_MASK) == id;
}

static __always_inline void slot_set_state(struct oncpu_slot *slot, __u64 id, __u64 state)
{
	for (int tries = 0; tries < 2; tries++) {
		__u64 word = READ_ONCE(slot->word);

		if ((word & ~ONCPU_STATE_MASK) != id ||
		    __sync_val_compare_and_swap(&slot->word, word, id | state) == word)
			return;
	}
}

/* Swaps `from` for `to` in one way of the address's bucket. */
static __always_inline bool bucket_swap(struct oncpu_table *table, __u64 address, __u64 from,
					__u64 to)
{
	__u64 *bucket = table->holders[ONCPU_BUCKET(address)];

	for (int way = 0; way < ONCPU_WAYS; way++)
		if (bucket[way] == from &&
		    __sync_val_compare_and_swap(&bucket[way], from, to) == from)
			return true;
	return false;
}

/* The table is the first part of its map's value. */
static __always_inline struct oncpu_mapping *mapping_of(struct oncpu_table *table)
{
	return (struct oncpu_mapping *)table;
}

static __always_inline void holder_unlist(struct oncpu_table *table, __u64 id)
{
	struct oncpu_slot *slot = slot_of(table, id);
	__u64 address = READ_ONCE(slot->address);

	holds_withdraw(mapping_of(table), ONCPU_ID_SLOT(id));
	if (address) {
		bucket_swap(table, address, id, 0);
		slot->address = 0;
	}
}

static __always_inline void holder_list(struct oncpu_table *table, __u64 id, __u64 address)
{
	struct oncpu_slot *slot = slot_of(table, id);

	slot->address = address;
	if (!bucket_swap(table, address, 0, id))
		__sync_fetch_and_add(&table->dropped, 1);
	/* If the member was removed meanwhile, nobody else will take it out of the bucket. */
	if (!slot_owned(slot, id))
		bucket_swap(table, address, id, 0);
}

/* Global, so that the verifier follows it once rather than for each outcome of a search. */
__noinline int range_probe(const struct range_list *list, __u32 index, __u64 ip)
{
	return list && index < list->count && list->ranges[index % ONCPU_MAX_RANGES].start <= ip;
}

/* The address that the current task holds, or 0. */
static __always_inline __u64 held_address(struct task_struct *task, __u32 table)
{
	const struct pt_regs *regs = (const struct pt_regs *)bpf_task_pt_regs(task);
	struct range_list *list = value_of(&range_lists, table);
	struct oncpu_range range;
	__u32 sequence, index = 0;
	__u64 ip = REGS_IP(regs);

	/* Most switches are in libc's system calls, above a program's own code. */
	if (!list || ip >= list->end)
		return 0;
	/* The copy lies between two reads of the sequence, so it is whole if they agree. */
	sequence = load_acquire(list->sequence);
	for (__u32 step = ONCPU_MAX_RANGES / 2; step; step /= 2)
		index += step * range_probe(list, index + step, ip);
	range = list->ranges[index % ONCPU_MAX_RANGES];
	barrier_acquire();
	if (sequence % 2 || sequence != READ_ONCE(list->sequence))
		return 0;
	if (ip < range.start || ip >= range.end || (__u8)register_read(regs, range.if_zero))
		return 0;
	return rule_apply(&range.rule, regs, NULL);
}

static int grace_end(void *map, __u32 *key, struct grace *value)
{
	struct wake_event none = { .table = MAX_TABLES };

	__sync_lock_test_and_set(&value->running, 0);
	bpf_ringbuf_output(&wakes, &none, sizeof(none), BPF_RB_FORCE_WAKEUP);
	return 0;
}

/* BPF cannot wake a futex, so it asks the server to, once the grace period is over. */
static __always_inline void sleepers_wake(const struct member *member)
{
	struct wake_event event = { .table = member->table, .slot = ONCPU_ID_SLOT(member->id) };
	struct wanted *asked = value_of(&wanted, member->table);
	struct grace *value;
	__u8 *flag;

	if (!asked)
		return;
	flag = &asked->slots[ONCPU_ID_SLOT(member->id)];
	if (!*flag)
		return;
	*flag = 0;
	if (bpf_ringbuf_output(&wakes, &event, sizeof(event), BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(&lost_wakes, 1);
	value = bpf_map_lookup_elem(&grace, &(__u32){ 0 });
	if (value && !__sync_lock_test_and_set(&value->running, 1) &&
	    bpf_timer_start(&value->timer, ONCPU_GRACE_NS, 0))
		value->running = 0;
}

static __always_inline void mark_running(struct oncpu_table *table, const struct member *member)
{
	struct oncpu_slot *slot = slot_of(table, member->id);

	holder_unlist(table, member->id);
	slot->cpu = bpf_get_smp_processor_id();
	slot->runs++;
	/* The compare-and-swap in here makes `runs` visible before the sleepers' flag is read. */
	slot_set_state(slot, member->id, ONCPU_RUNNING);
	sleepers_wake(member);
}

static __always_inline void switch_in(struct member *member)
{
	struct oncpu_table *table;

	if (!member->away)
		return;
	member->away = false;
	table = value_of(&tables, member->table);
	if (table && slot_owned(slot_of(table, member->id), member->id))
		mark_running(table, member);
}

static __always_inline void switch_out(struct task_struct *task, struct member *member)
{
	const struct wanted *asked = value_of(&wanted, member->table);
	__u64 id = member->id, address;
	struct oncpu_table *table;
	__u32 holds;

	/* A kernel may skip a BPF program now and then, so catch up on a switch that we missed. */
	switch_in(member);
	if (!asked || asked->paused)
		return;
	table = value_of(&tables, member->table);
	if (!table || !slot_owned(slot_of(table, id), id))
		return;
	member->away = true;
	/* It may have moved while the table was paused. */
	slot_of(table, id)->cpu = bpf_get_smp_processor_id();
	/* Not the tracepoint's `preempt`, which is false when user code is preempted. */
	slot_set_state(slot_of(table, id), id, oncpu_state_off_cpu(task->__state == TASK_RUNNING));
	address = held_address(task, member->table);
	holds = holds_count(&member->holds);
	/* Midway through exec, the memory is already that of a program that never joined. */
	if ((!address && !holds) || BPF_CORE_READ_BITFIELD_PROBED(more_of(task), in_execve))
		return;
	if (address)
		holder_list(table, id, address);
	if (holds) {
		holds_publish(mapping_of(table), ONCPU_ID_SLOT(id), &member->holds, holds);
		/* If the member was removed meanwhile, nobody else will withdraw them. */
		if (!slot_owned(slot_of(table, id), id))
			holds_withdraw(mapping_of(table), ONCPU_ID_SLOT(id));
	}
}

static __always_inline void member_remove(struct task_struct *task)
{
	const struct member *found = bpf_map_lookup_elem(&members, &task);
	struct oncpu_table *table;
	struct member member;

	if (!found)
		return;
	member = *found;
	/* If two programs race to remove a member, only the one whose delete succeeds goes on. */
	if (bpf_map_delete_elem(&members, &task))
		return;
	table = value_of(&tables, member.table);
	if (!table)
		return;
	/* In this order, a hook that lists the member now is either seen here or sees the 0. */
	__sync_lock_test_and_set(&slot_of(table, member.id)->word, 0);
	holder_unlist(table, member.id);
	sleepers_wake(&member);
}

/*
 * There is no hook on sched_wakeup: it would nearly double what every other task pays.
 *
 * From Linux 7.0 the hooks on exit and exec can be preempted, and the kernel then skips them for
 * other tasks on that CPU. This one runs with interrupts off, so it makes up for those.
 */
SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *prev, struct task_struct *next)
{
	struct member *member = member_find(prev);

	if (prev->__state == TASK_DEAD ||
	    (member && member->exec_id != (__u32)more_of(prev)->self_exec_id))
		member_remove(prev);
	else if (member)
		switch_out(prev, member);
	member = member_find(next);
	if (member)
		switch_in(member);
	return 0;
}

/*
 * Also clears the process's bit if the task is its only thread. The switch hook cannot tell that,
 * since a dead task may have left the count of threads already.
 */
static __always_inline void member_leave(struct task_struct *task)
{
	__u32 pid = task->tgid;

	member_remove(task);
	if (*pid_word(pid) & pid_bit(pid) && BPF_CORE_READ(more_of(task), signal, nr_threads) == 1)
		__sync_fetch_and_and(pid_word(pid), ~pid_bit(pid));
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_task_exit, struct task_struct *task)
{
	member_leave(task);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_task_exec, struct task_struct *task)
{
	member_leave(task);
	return 0;
}

static __always_inline enum oncpu_state task_state(struct task_struct *task)
{
	if (task_on_cpu(task))
		return ONCPU_RUNNING;
	return oncpu_state_off_cpu(BPF_CORE_READ(task, __state) == TASK_RUNNING);
}

static __always_inline __u32 task_cpu(struct task_struct___oncpu *task)
{
	if (bpf_core_field_exists(task->thread_info.cpu))
		return BPF_CORE_READ(task, thread_info.cpu);
	return BPF_CORE_READ(task, cpu);
}

/* The socket behind one of the server's descriptors. It pins its peer's pid and credentials. */
static __always_inline struct sock___oncpu *command_sock(void)
{
	struct task_struct___oncpu *server = (void *)bpf_get_current_task();
	struct file___oncpu **files = BPF_CORE_READ(server, files, fdt, fd), *file = NULL;
	struct socket___oncpu *socket;

	bpf_probe_read_kernel(&file, sizeof(void *), files + command.socket);
	socket = BPF_CORE_READ(file, private_data);
	return BPF_CORE_READ(socket, sk);
}

static __always_inline struct upid *upid_at(struct pid *pid, __u32 level)
{
	return (void *)pid + bpf_core_field_offset(pid->numbers) +
	       (__u64)level * bpf_core_type_size(struct upid);
}

/* Whether `number` means this task in the namespace of `peer`. */
static __always_inline bool task_is(struct task_struct *task, struct pid *peer, int number)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	__u32 level = BPF_CORE_READ(peer, level);
	struct upid *ours = upid_at(pid, level), *theirs = upid_at(peer, level);

	return pid && peer && level <= BPF_CORE_READ(pid, level) &&
	       BPF_CORE_READ(ours, nr) == number &&
	       BPF_CORE_READ(ours, ns) == BPF_CORE_READ(theirs, ns);
}

static __always_inline bool may_see(const struct cred___oncpu *peer, struct task_struct *task)
{
	const struct cred___oncpu *cred = BPF_CORE_READ(more_of(task), real_cred);
	__u32 user = BPF_CORE_READ(peer, euid.val);

	return !user ||
	       (user == BPF_CORE_READ(cred, uid.val) && user == BPF_CORE_READ(cred, euid.val) &&
		user == BPF_CORE_READ(cred, suid.val));
}

/*
 * Ranges expose a member's registers, so only the process that connected may join. Fork, exec and
 * setuid each give a task a new `struct cred`: the same pointer rules out all three.
 */
static __always_inline bool is_peer(const struct cred___oncpu *peer, struct task_struct *task)
{
	return BPF_CORE_READ(more_of(task), real_cred) == peer &&
	       !(BPF_CORE_READ(more_of(task), flags) & PF_EXITING);
}

/*
 * Setting a timer up allocates memory, which the scheduler's hooks must not do, so each join does
 * it instead. bpf_timer_init() fails harmlessly if an earlier join has already set the timer up.
 */
static __always_inline void grace_init(void)
{
	struct grace *value = bpf_map_lookup_elem(&grace, &(__u32){ 0 });

	if (value && !bpf_timer_init(&value->timer, &grace, CLOCK_MONOTONIC))
		bpf_timer_set_callback(&value->timer, grace_end);
}

static __always_inline int member_add(const struct cred___oncpu *peer, struct task_struct *task)
{
	struct member member = { .id = command.id,
				 .table = command.table,
				 .exec_id = more_of(task)->self_exec_id,
				 .away = true,
				 .holds = command.holds };
	struct task_struct *key = task;
	struct member *found = bpf_map_lookup_elem(&members, &key);
	struct oncpu_table *table = value_of(&tables, member.table);
	struct oncpu_slot *slot;
	__u64 first;

	/* A client repeats its request to join if it gave up on the answer, or has a new list. */
	if (found) {
		if (found->table != member.table)
			return -EBUSY;
		command.id = found->id;
		found->holds = member.holds;
		return 0;
	}
	if (!table || !member.id)
		return -ENOSPC;
	grace_init();
	slot = slot_of(table, member.id);
	slot->address = 0;
	slot->cpu = task_cpu(more_of(task));
	first = member.id | task_state(task);
	/* Readers load the word last, and take it to vouch for the rest of the slot. */
	store_release(slot->word, first);
	if (bpf_map_update_elem(&members, &key, &member, BPF_NOEXIST)) {
		slot->word = 0;
		return -ENOMEM;
	}
	__sync_fetch_and_or(pid_word(task->tgid), pid_bit(task->tgid));
	/* Either the hooks see the bit, or the second look below sees what the task did. */
	barrier_after_atomic();

	/* Catch up with whatever the task did before the hooks could see it. */
	__sync_val_compare_and_swap(&slot->word, first, member.id | task_state(task));
	if (is_peer(peer, task))
		return 0;
	member_remove(task);
	return -ESRCH;
}

SEC("iter/task")
int control(struct bpf_iter__task___oncpu *ctx)
{
	struct task_struct *task = ctx->task;
	struct sock___oncpu *sock = command_sock();
	const struct cred___oncpu *peer = BPF_CORE_READ(sock, sk_peer_cred);
	const struct member *member;

	if (!task || !peer || !task_is(task, BPF_CORE_READ(sock, sk_peer_pid), command.pid))
		return 0;
	if (command.kind == COMMAND_STATE) {
		if (may_see(peer, task) && !task->exit_state)
			command.result = task_state(task);
	} else if (!is_peer(peer, task)) {
		return 0;
	} else if (command.kind == COMMAND_JOIN) {
		command.result = member_add(peer, task);
	} else {
		member = member_find(task);
		if (member && member->table == command.table)
			member_leave(task);
		command.result = 0;
	}
	return 0;
}
