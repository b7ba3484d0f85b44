// SPDX-License-Identifier: GPL-2.0
/* Makes, finds and frees tables, and keeps their code ranges. */
#include <crypto/algapi.h>
#include <linux/bsearch.h>
#include <linux/cred.h>
#include <linux/nospec.h>
#include <linux/pid_namespace.h>
#include <linux/random.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "arch.h"
#include "compat.h"
#include "ranges.h"
#include "rule.h"
#include "table.h"

static DEFINE_MUTEX(tables_lock);
static LIST_HEAD(tables);

static enum hrtimer_restart grace_end(struct hrtimer *timer)
{
	wake_up_all(&container_of(timer, struct table, grace)->sleepers);
	return HRTIMER_NORESTART;
}

/* Safe under the runqueue lock, where the scheduler starts timers of its own. */
void oncpu_table_wake_soon(struct table *table)
{
	/* A timer that is seen to be queued must fire only after our changes are visible. */
	smp_mb();
	if (!hrtimer_is_queued(&table->grace))
		hrtimer_start(&table->grace, ONCPU_GRACE_NS, HRTIMER_MODE_REL_PINNED);
}

static struct table *table_create(const struct oncpu_token *token)
{
	struct table *table = kvzalloc(sizeof(*table), GFP_KERNEL_ACCOUNT);

	if (!table)
		return ERR_PTR(-ENOMEM);
	table->shared = vmalloc_user(sizeof(*table->shared));
	if (!table->shared) {
		kvfree(table);
		return ERR_PTR(-ENOMEM);
	}
	table->shared->table.version = ONCPU_ABI_VERSION;
	table->shared->table.capabilities = ONCPU_CAP_YIELD | ONCPU_CAP_AWAIT | ONCPU_CAP_WAKEUP |
					    ONCPU_CAP_HOLDS | ONCPU_CAP_PAUSE | ONCPU_CAP_ARRAY;
	table->owner = current_euid();
	table->pid_ns = get_pid_ns(task_active_pid_ns(current));
	table->token = *token;
	/* An id from an earlier table of this name should not match one of ours. */
	table->generation = get_random_u32();
	kref_init(&table->ref);
	mutex_init(&table->ranges_lock);
	init_waitqueue_head(&table->sleepers);
	hrtimer_setup(&table->grace, grace_end, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED);
	list_add(&table->node, &tables);
	return table;
}

/* The caller's table of that name, made if need be. */
struct table *oncpu_table_get(const struct oncpu_token *token)
{
	unsigned int owned = 0;
	struct table *table;

	mutex_lock(&tables_lock);
	list_for_each_entry(table, &tables, node) {
		if (!uid_eq(table->owner, current_euid()))
			continue;
		if (table->pid_ns == task_active_pid_ns(current) &&
		    !crypto_memneq(&table->token, token, sizeof(*token))) {
			kref_get(&table->ref);
			goto out;
		}
		owned++;
	}
	table = owned < ONCPU_TABLES_PER_USER ? table_create(token) : ERR_PTR(-EDQUOT);
out:
	mutex_unlock(&tables_lock);
	return table;
}

/*
 * No hook can still be using the table: hooks touch one only under the lock of a member that has
 * not left, and every member left before its file dropped its reference.
 */
static void table_free(struct kref *ref)
{
	struct table *table = container_of(ref, struct table, ref);

	list_del(&table->node);
	hrtimer_cancel(&table->grace);
	kvfree(rcu_dereference_protected(table->ranges, true));
	put_pid_ns(table->pid_ns);
	vfree(table->shared);
	kvfree(table);
}

void oncpu_table_put(struct table *table)
{
	mutex_lock(&tables_lock);
	kref_put(&table->ref, table_free);
	mutex_unlock(&tables_lock);
}

static int ranges_replace(struct table *table, const struct oncpu_range *added, u32 count)
{
	struct range_list *old =
		rcu_dereference_protected(table->ranges, lockdep_is_held(&table->ranges_lock));
	size_t old_count = old ? old->count : 0;
	struct range_list *new;
	int error = 0;

	new = kvmalloc(struct_size(new, ranges, old_count + count), GFP_KERNEL_ACCOUNT);
	if (!new)
		return -ENOMEM;
	new->count =
		oncpu_ranges_merge(new->ranges, old ? old->ranges : NULL, old_count, added, count);
	if (new->count > ONCPU_MAX_RANGES) {
		error = -ENOSPC;
	} else if (new->count != old_count ||
		   memcmp(new->ranges, old->ranges, flex_array_size(old, ranges, old_count))) {
		rcu_assign_pointer(table->ranges, new);
		new = old;
		if (old)
			synchronize_rcu();
	}
	kvfree(new);
	return error;
}

int oncpu_table_add_ranges(struct table *table, const struct oncpu_range __user *from, u32 count)
{
	struct oncpu_range *added;
	int error;

	/* Ranges expose members' registers; holding a descriptor is not enough for that. */
	if (!uid_eq(table->owner, current_euid()))
		return -EPERM;
	if (count > ONCPU_MAX_RANGES)
		return -ENOSPC;
	if (!count)
		return 0;
	/* Copying under the lock keeps a table to one such buffer at a time. */
	error = mutex_lock_killable(&table->ranges_lock);
	if (error)
		return error;
	added = vmemdup_user(from, array_size(count, sizeof(*added)));
	if (IS_ERR(added)) {
		error = PTR_ERR(added);
	} else {
		error = oncpu_ranges_valid(added, count) ? ranges_replace(table, added, count)
							 : -EINVAL;
		kvfree(added);
	}
	mutex_unlock(&table->ranges_lock);
	return error;
}

int oncpu_table_pause(struct table *table, bool paused)
{
	if (!uid_eq(table->owner, current_euid()))
		return -EPERM;
	WRITE_ONCE(table->shared->table.paused, paused);
	return 0;
}

static u64 register_read(const void *regs, u8 number)
{
	if (number >= ONCPU_REG_COUNT)
		return 0;
	number = array_index_nospec(number, ONCPU_REG_COUNT);
	return regs_get_register((struct pt_regs *)regs, register_offsets[number]);
}

static bool word_read(void *unused, u64 address, u64 *word)
{
	return !copy_from_user_nofault(word, u64_to_user_ptr(address), sizeof(*word));
}

static int range_compare(const void *key, const void *element)
{
	const struct oncpu_range *range = element;
	unsigned long ip = *(const unsigned long *)key;

	return ip < range->start ? -1 : ip >= range->end;
}

/* The address that the current task holds, or 0. Under RCU and the runqueue lock. */
u64 oncpu_table_held_address(struct table *table)
{
	const struct range_list *list = rcu_dereference(table->ranges);
	struct pt_regs *regs = task_pt_regs(current);
	unsigned long ip = instruction_pointer(regs);
	const struct oncpu_range *range;

	if (!list)
		return 0;
	range = __inline_bsearch(&ip, list->ranges, list->count, sizeof(*range), range_compare);
	if (!range || (u8)register_read(regs, range->if_zero))
		return 0;
	return oncpu_rule_evaluate(&range->rule, register_read, regs, word_read, NULL);
}
