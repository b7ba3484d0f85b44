/* SPDX-License-Identifier: GPL-2.0 */
/* A table: its shared memory, its code ranges and its sleepers. */
#ifndef ONCPU_TABLE_H
#define ONCPU_TABLE_H

#include <linux/hrtimer.h>
#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/uidgid.h>
#include <linux/wait.h>

#include "oncpu_uapi.h"

struct range_list {
	size_t count;
	struct oncpu_range ranges[];
};

/**
 * struct table - one table, alive while any file is bound to it
 * @node: in the list of tables, under tables_lock
 * @ref: one for each bound file; reaches 0 only under tables_lock
 * @owner: with @pid_ns and @token, the table's name
 * @pid_ns: where the PIDs in @shared mean something
 * @token: the secret that members present
 * @shared: what user space maps. Each slot is written under its member's lock.
 * @members: by slot; read under RCU. members_lock covers this and the next three.
 * @used: the slots that have a member
 * @next_slot: slots are handed out in turn, so that one is reused as late as possible
 * @generation: counts joins
 * @ranges: replaced whole under @ranges_lock, and read under RCU; may be NULL
 * @ranges_lock: held across the grace period, so that old lists cannot pile up
 * @sleepers: tasks that await a member
 * @grace: wakes @sleepers, which the scheduler's hooks cannot do under the runqueue lock
 */
struct table {
	struct list_head node;
	struct kref ref;
	kuid_t owner;
	struct pid_namespace *pid_ns;
	struct oncpu_token token;
	struct oncpu_mapping *shared;
	struct member __rcu *members[ONCPU_SLOTS];
	DECLARE_BITMAP(used, ONCPU_SLOTS);
	u32 next_slot;
	u32 generation;
	struct range_list __rcu *ranges;
	struct mutex ranges_lock;
	wait_queue_head_t sleepers;
	struct hrtimer grace;
};

struct table *oncpu_table_get(const struct oncpu_token *token);
void oncpu_table_put(struct table *table);
int oncpu_table_add_ranges(struct table *table, const struct oncpu_range __user *from, u32 count);
int oncpu_table_pause(struct table *table, bool paused);
u64 oncpu_table_held_address(struct table *table);
void oncpu_table_wake_soon(struct table *table);

#endif
