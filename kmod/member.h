/* SPDX-License-Identifier: GPL-2.0 */
/* A task's stay in a table, which the scheduler's tracepoints keep current. */
#ifndef ONCPU_MEMBER_H
#define ONCPU_MEMBER_H

#include "hold_list.h"
#include "table.h"

/**
 * struct member - one task in one table; it belongs to an open file, and outlives the task
 * @node: in the hash of members by task: changed under members_lock, read under RCU
 * @task: NULL once it has left. Holds no reference, since a task leaves as it exits. Written
 *	  under both members_lock and @lock.
 * @lock: covers @awaited, @holds and the slot. Nests inside the scheduler's locks, and is
 *	  held only with interrupts off.
 * @awaited: somebody sleeps until it runs
 * @holds: where the task records its locks
 * @id: constant
 * @table: constant; the member holds a reference
 * @rcu: frees it
 */
struct member {
	struct hlist_node node;
	struct task_struct *task;
	raw_spinlock_t lock;
	bool awaited;
	struct hold_records holds;
	u64 id;
	struct table *table;
	struct rcu_head rcu;
};

struct member *oncpu_member_join(const struct oncpu_token *token);
void oncpu_member_leave(struct member *member);
void oncpu_member_free(struct member *member);
int oncpu_member_set_holds(struct member *member, const struct oncpu_hold_list *list);
int oncpu_member_set_array(struct member *member, const struct oncpu_hold_array *array);
int oncpu_member_yield(struct table *table, u64 id);
int oncpu_member_await(struct table *table, u64 id, u32 runs, u32 timeout_ns);

int oncpu_hooks_attach(void);
void oncpu_hooks_detach(void);

#endif
