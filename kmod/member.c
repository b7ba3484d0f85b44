// SPDX-License-Identifier: GPL-2.0
/*
 * Follows members through the scheduler's tracepoints, and lets others help or await them.
 *
 * Lock order: the scheduler's locks, or members_lock; then member.lock; then a timer base. An
 * interrupt can wake a member, and so take member.lock under the scheduler's locks. That lock, and
 * members_lock around it, are therefore held only with interrupts off.
 */
#include <linux/binfmts.h>
#include <linux/hashtable.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/tracepoint.h>

#include "compat.h"
#include "holds.h"
#include "member.h"
#include "state.h"

static DEFINE_RAW_SPINLOCK(members_lock);
static DEFINE_READ_MOSTLY_HASHTABLE(members, 14);

static struct oncpu_slot *slot_of(const struct table *table, u64 id)
{
	return &table->shared->table.slots[ONCPU_ID_SLOT(id)];
}

/* Under RCU. For a task that is no member, this is usually one load of an empty bucket. */
static __always_inline struct member *member_find(const struct task_struct *task)
{
	struct member *member;

	hash_for_each_possible_rcu(members, member, node, (unsigned long)task)
		if (READ_ONCE(member->task) == task)
			return member;
	return NULL;
}

/* Swaps `from` for `to` in one way of the address's bucket. */
static bool bucket_swap(struct table *table, u64 address, u64 from, u64 to)
{
	u64 *bucket = table->shared->table.holders[ONCPU_BUCKET(address)];

	for (int way = 0; way < ONCPU_WAYS; way++)
		if (READ_ONCE(bucket[way]) == from && cmpxchg(&bucket[way], from, to) == from)
			return true;
	return false;
}

/* Unlists a member that runs again or has left, and wakes the tasks that await it. */
static void member_resume(struct member *member, u64 word)
{
	struct oncpu_slot *slot = slot_of(member->table, member->id);

	oncpu_holds_withdraw(member->table->shared, ONCPU_ID_SLOT(member->id));
	if (slot->address) {
		bucket_swap(member->table, slot->address, member->id, 0);
		WRITE_ONCE(slot->address, 0);
	}
	WRITE_ONCE(slot->runs, slot->runs + 1);
	/* Readers load the word last, and take it to vouch for the rest of the slot. */
	smp_store_release(&slot->word, word);
	if (member->awaited) {
		member->awaited = false;
		oncpu_table_wake_soon(member->table);
	}
}

static void switch_in(struct member *member)
{
	WRITE_ONCE(slot_of(member->table, member->id)->cpu, smp_processor_id());
	member_resume(member, member->id | ONCPU_RUNNING);
}

static void switch_out(struct member *member)
{
	struct table *table = member->table;
	struct oncpu_slot *slot = slot_of(table, member->id);
	u64 address;

	if (READ_ONCE(table->shared->table.paused))
		return;
	/* Not the tracepoint's `preempt`, which is false when user code is preempted. */
	WRITE_ONCE(slot->word, member->id | oncpu_state_off_cpu(task_is_running(current)));
	/* Midway through exec, the memory is already that of a program that never joined. */
	if (current->in_execve)
		return;
	oncpu_holds_publish(table->shared, ONCPU_ID_SLOT(member->id), &member->holds);
	address = oncpu_table_held_address(table);
	if (!address)
		return;
	WRITE_ONCE(slot->address, address);
	if (!bucket_swap(table, address, 0, member->id))
		atomic64_inc((atomic64_t *)&table->shared->table.dropped);
}

static void wake_up_member(struct member *member)
{
	struct oncpu_slot *slot = slot_of(member->table, member->id);

	/* A task can be woken before it has got off its CPU. */
	if (slot->word == (member->id | ONCPU_SLEEPING))
		WRITE_ONCE(slot->word, member->id | ONCPU_PREEMPTED);
}

/* Interrupts are usually off already, but not in sched_wakeup when a task wakes itself. */
static __always_inline void member_update(struct task_struct *task, void (*update)(struct member *))
{
	struct member *member = member_find(task);
	unsigned long flags;

	if (likely(!member))
		return;
	raw_spin_lock_irqsave(&member->lock, flags);
	if (member->task)
		update(member);
	raw_spin_unlock_irqrestore(&member->lock, flags);
}

static void on_switch(void *data, bool preempt, struct task_struct *prev,
		      struct task_struct *next MORE_OF_SWITCH)
{
	rcu_read_lock();
	member_update(prev, switch_out);
	member_update(next, switch_in);
	rcu_read_unlock();
}

static void on_wakeup(void *data, struct task_struct *task)
{
	rcu_read_lock();
	member_update(task, wake_up_member);
	rcu_read_unlock();
}

static int member_insert(struct member *member, pid_t pid)
{
	struct table *table = member->table;
	struct oncpu_slot *slot;
	u32 index;

	lockdep_assert_held(&members_lock);
	if (member_find(current))
		return -EBUSY;
	index = find_next_zero_bit(table->used, ONCPU_SLOTS, table->next_slot);
	if (index == ONCPU_SLOTS)
		index = find_first_zero_bit(table->used, ONCPU_SLOTS);
	if (index == ONCPU_SLOTS)
		return -ENOSPC;
	__set_bit(index, table->used);
	table->next_slot = index + 1;
	table->generation = table->generation % ONCPU_GENERATIONS + 1;

	/* With interrupts off we cannot be switched out, so the slot is right from the start. */
	member->id = ONCPU_ID(table->generation, index, pid);
	member->task = current;
	slot = slot_of(table, member->id);
	WRITE_ONCE(slot->cpu, smp_processor_id());
	smp_store_release(&slot->word, member->id | ONCPU_RUNNING);
	rcu_assign_pointer(table->members[index], member);
	hash_add_rcu(members, &member->node, (unsigned long)current);
	return 0;
}

/* Only the caller can join: nobody else's registers are ours to publish. */
struct member *oncpu_member_join(const struct oncpu_token *token)
{
	struct member *member = kzalloc(sizeof(*member), GFP_KERNEL_ACCOUNT);
	pid_t pid = task_pid_vnr(current);
	int error;

	if (!member)
		return ERR_PTR(-ENOMEM);
	raw_spin_lock_init(&member->lock);
	member->table = oncpu_table_get(token);
	error = PTR_ERR_OR_ZERO(member->table);
	if (error)
		goto free;

	rcu_read_lock();
	raw_spin_lock_irq(&members_lock);
	error = member_insert(member, pid);
	raw_spin_unlock_irq(&members_lock);
	rcu_read_unlock();
	if (!error)
		return member;
	oncpu_table_put(member->table);
free:
	kfree(member);
	return ERR_PTR(error);
}

/* Any task may call this, any number of times. */
void oncpu_member_leave(struct member *member)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&members_lock, flags);
	if (member->task) {
		raw_spin_lock(&member->lock);
		WRITE_ONCE(member->task, NULL);
		member_resume(member, 0);
		raw_spin_unlock(&member->lock);
		hash_del_rcu(&member->node);
		RCU_INIT_POINTER(member->table->members[ONCPU_ID_SLOT(member->id)], NULL);
		__clear_bit(ONCPU_ID_SLOT(member->id), member->table->used);
	}
	raw_spin_unlock_irqrestore(&members_lock, flags);
}

void oncpu_member_free(struct member *member)
{
	oncpu_member_leave(member);
	oncpu_table_put(member->table);
	kfree_rcu(member, rcu);
}

/* Each part of member.holds exposes the task's memory, so only the task itself may set it. */
static int record_set(struct member *member, void *part, const void *value, size_t size)
{
	int error = -EPERM;

	raw_spin_lock_irq(&member->lock);
	if (member->task == current) {
		memcpy(part, value, size);
		error = 0;
	}
	raw_spin_unlock_irq(&member->lock);
	return error;
}

int oncpu_member_set_holds(struct member *member, const struct oncpu_hold_list *list)
{
	return record_set(member, &member->holds.list, list, sizeof(*list));
}

int oncpu_member_set_array(struct member *member, const struct oncpu_hold_array *array)
{
	return record_set(member, &member->holds.array, array, sizeof(*array));
}

/* The file may live on in a child, and the ranges mean nothing in a new program. */
static void task_leave(struct task_struct *task)
{
	struct member *member;

	rcu_read_lock();
	member = member_find(task);
	if (member)
		oncpu_member_leave(member);
	rcu_read_unlock();
}

static void on_exit(void *data, struct task_struct *task MORE_OF_EXIT)
{
	task_leave(task);
}

static void on_exec(void *data, struct task_struct *task, pid_t old_pid, struct linux_binprm *bprm)
{
	task_leave(task);
}

/* Under RCU. */
static struct member *member_by_id(struct table *table, u64 id)
{
	struct member *member = rcu_dereference(table->members[ONCPU_ID_SLOT(id)]);

	return member && member->id == id ? member : NULL;
}

int oncpu_member_yield(struct table *table, u64 id)
{
	struct task_struct *task;
	struct member *member;
	int yielded;

	rcu_read_lock();
	member = member_by_id(table, id);
	/* It had yet to exit, so its task_struct outlasts this read-side section. */
	task = member ? READ_ONCE(member->task) : NULL;
	if (task)
		get_task_struct(task);
	rcu_read_unlock();
	if (!task)
		return -ESRCH;
	yielded = yield_to(task, true);
	put_task_struct(task);
	return yielded > 0;
}

/* If the member has not run, this also asks for a wake-up when it does. */
static bool member_has_run(struct table *table, u64 id, u32 runs)
{
	const struct oncpu_slot *slot = slot_of(table, id);
	struct member *member;
	bool has_run = true;

	rcu_read_lock();
	member = member_by_id(table, id);
	if (member) {
		raw_spin_lock_irq(&member->lock);
		has_run = !member->task || slot->runs != runs || slot->word == (id | ONCPU_RUNNING);
		member->awaited |= !has_run;
		raw_spin_unlock_irq(&member->lock);
	}
	rcu_read_unlock();
	return has_run;
}

int oncpu_member_await(struct table *table, u64 id, u32 runs, u32 timeout_ns)
{
	int error = wait_event_interruptible_hrtimeout(
		table->sleepers, member_has_run(table, id, runs), ns_to_ktime(timeout_ns));

	/* A restart would begin the timeout again. */
	if (error == -ERESTARTSYS)
		return -EINTR;
	return error ? -ETIMEDOUT : 0;
}

/* The scheduler exports none of these, so they are found by name. */
static struct hook {
	const char *name;
	void *probe;
	struct tracepoint *tracepoint;
} hooks[] = {
	{ "sched_process_exit", on_exit },
	{ "sched_process_exec", on_exec },
	{ "sched_switch", on_switch },
	{ "sched_wakeup", on_wakeup },
};

static void __init hook_match(struct tracepoint *tracepoint, void *unused)
{
	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++)
		if (!strcmp(tracepoint->name, hooks[i].name))
			hooks[i].tracepoint = tracepoint;
}

static void hooks_unregister(size_t count)
{
	while (count--)
		tracepoint_probe_unregister(hooks[count].tracepoint, hooks[count].probe, NULL);
	tracepoint_synchronize_unregister();
}

int __init oncpu_hooks_attach(void)
{
	for_each_kernel_tracepoint(hook_match, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(hooks); i++) {
		const struct hook *hook = &hooks[i];
		int error = -ENOENT;

		if (hook->tracepoint)
			error = tracepoint_probe_register(hook->tracepoint, hook->probe, NULL);
		if (error) {
			pr_err("oncpu: cannot attach to the tracepoint %s\n", hook->name);
			hooks_unregister(i);
			return error;
		}
	}
	return 0;
}

void oncpu_hooks_detach(void)
{
	hooks_unregister(ARRAY_SIZE(hooks));
}
