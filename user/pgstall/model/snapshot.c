// SPDX-License-Identifier: MIT
/* Lists the row tables of a snapshot, and does to all of them what each describes. */
#include "pgstall/model/snapshot.h"

#include "pgstall/model/labels.h"

/* Recordings and reports have the tables in this order, so a new one goes last. */
const struct row_table *const row_tables[] = {
	&lock_rows,	  &hash_table_rows, &section_fault_rows, &open_wait_rows,
	&wait_event_rows, &lock_root_rows,  &session_rows,	 &statement_rows,
	&profile_rows,	  &cpu_stack_rows,  &hint_spin_rows,	 NULL,
};

void snapshot_trim(struct snapshot *snapshot)
{
	for_each_table(table)
		if (table->trim)
			table->trim(snapshot);
}

void snapshot_rank(struct snapshot *snapshot)
{
	for_each_table(table)
		table_rank(table, snapshot);
}

void snapshot_finish(struct snapshot *snapshot)
{
	for_each_table(table)
		if (table->finish)
			table->finish(snapshot);
	snapshot_rank(snapshot);
}

void snapshot_scale_calls(struct snapshot *snapshot, double scale)
{
	struct lock_row *lock, *next;
	struct table_row *table, *next_table;

	table = snapshot->tables;
	HASH_CLEAR(hh, snapshot->tables);
	for (; table; table = next_table) {
		next_table = table->hh.next;
		calls_scale(&table->lookups, scale);
		if (calls_are_empty(&table->lookups))
			free(table);
		else
			HASH_ADD(hh, snapshot->tables, key, sizeof(table->key), table);
	}
	lock = snapshot->locks;
	HASH_CLEAR(hh, snapshot->locks);
	for (; lock; lock = next) {
		next = lock->hh.next;
		calls_scale(&lock->acquires, scale);
		if (lock_is_empty(lock))
			lock_free(lock);
		else
			HASH_ADD(hh, snapshot->locks, key, sizeof(lock->key), lock);
	}
}

void snapshot_clear(struct snapshot *snapshot)
{
	for_each_table(table)
		table_clear(table, snapshot);
	labels_free(snapshot);
	*snapshot = (struct snapshot){ .conditions = snapshot->conditions };
}
