// SPDX-License-Identifier: MIT
/* Builds a snapshot row by row, in bounded memory. */
#include "pgstall/model/snapshot.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/util.h"
#include "pgstall/model/labels.h"

const char *const hot_mode_names[HOT_MODE_COUNT] = {
	[HOT_SAMPLED] = "sampled",
	[HOT_EXACT] = "exact",
	[HOT_OFF] = "off",
};

const char *const wait_counting_names[WAIT_COUNTING_COUNT] = {
	[WAITS_EXACT] = "exact",
	[WAITS_SLEEPS] = "sleeps",
};

const char *const grouping_names[GROUPING_COUNT] = {
	[BY_LOCK] = "lock",	    [BY_CLASS] = "class", [BY_QUERY] = "query",
	[BY_DATABASE] = "database", [BY_USER] = "user",	  [BY_BACKEND] = "backend",
	[BY_CALLER] = "caller",
};

const char *const wait_mode_names[MODE_COUNT] = {
	[MODE_EXCLUSIVE] = "exclusive",
	[MODE_SHARED] = "shared",
	[MODE_UNTIL_FREE] = "until_free",
	[MODE_UNKNOWN] = "unknown",
	[MODE_SHARE_EXCLUSIVE] = "share_exclusive",
};

const char *const holder_state_names[HOLDER_STATE_COUNT] = {
	[HOLDER_PREEMPTED] = "preempted", [HOLDER_THROTTLED] = "throttled",
	[HOLDER_FAULTING] = "faulting",	  [HOLDER_SLEEPING] = "sleeping",
	[HOLDER_STOPPED] = "stopped",	  [HOLDER_RUNNING] = "running",
	[HOLDER_UNKNOWN] = "unknown",
};

const char *const loss_names[LOST_COUNT] = {
	[LOST_TASK_STATE] = "task_state",
	[LOST_SWITCHES] = "switches",
	[LOST_WAIT_TABLE] = "wait_table",
	[LOST_HOLDER_TABLE] = "holder_table",
	[LOST_TAG_TABLE] = "tag_table",
	[LOST_STACK_TABLE] = "stack_table",
	[LOST_FAULT_TABLE] = "fault_table",
	[LOST_HOT_TABLE] = "hot_table",
	[LOST_HOT_UNMATCHED] = "hot_unmatched",
	[LOST_HOT_WINDOWS] = "hot_windows",
	[LOST_MEMORY_READS] = "memory_reads",
	[LOST_COUNTER_READS] = "counter_reads",
	[LOST_IMPOSSIBLE_VALUES] = "impossible_values",
};

void lock_key_init(struct lock_key *key, enum lock_kind kind, const char *name)
{
	memset(key, 0, sizeof(*key));
	key->kind = kind;
	key->partition = -1;
	snprintf(key->name, sizeof(key->name), "%s", name);
}

void lock_key_init_others(struct lock_key *key, enum lock_kind kind)
{
	lock_key_init(key, kind, OTHERS);
	key->folded = true;
}

void conditions_lack(struct conditions *conditions, const char *what, const char *reason)
{
	struct unavailable *entry = &conditions->unavailable[conditions->unavailable_count];

	if (conditions->unavailable_count == MAX_UNAVAILABLE)
		return;
	snprintf(entry->what, sizeof(entry->what), "%s", what);
	snprintf(entry->reason, sizeof(entry->reason), "%s", reason);
	conditions->unavailable_count++;
}

struct lock_row *snapshot_lock(struct snapshot *snapshot, const struct lock_key *key)
{
	struct lock_row *row;

	HASH_FIND(hh, snapshot->locks, key, sizeof(*key), row);
	if (!row) {
		row = xcalloc(1, sizeof(*row));
		row->key = *key;
		HASH_ADD(hh, snapshot->locks, key, sizeof(*key), row);
	}
	return row;
}

struct table_row *snapshot_table(struct snapshot *snapshot, const char *name, bool shared)
{
	struct table_key key = { .shared = shared };
	struct table_row *row;

	snprintf(key.name, sizeof(key.name), "%s", name);
	HASH_FIND(hh, snapshot->tables, &key, sizeof(key), row);
	if (row)
		return row;
	if (HASH_COUNT(snapshot->tables) >= SNAPSHOT_NAMED_ROWS && strcmp(name, OTHERS) != 0)
		return snapshot_table(snapshot, OTHERS, shared);
	row = xcalloc(1, sizeof(*row));
	row->key = key;
	HASH_ADD(hh, snapshot->tables, key, sizeof(key), row);
	return row;
}

struct section_fault_row *snapshot_fault(struct snapshot *snapshot, const struct lock_key *key)
{
	struct section_fault_row *row;
	struct lock_key others;

	HASH_FIND(hh, snapshot->faults, key, sizeof(*key), row);
	if (row)
		return row;
	if (HASH_COUNT(snapshot->faults) >= SNAPSHOT_NAMED_ROWS && !key->folded) {
		lock_key_init_others(&others, key->kind);
		return snapshot_fault(snapshot, &others);
	}
	row = xcalloc(1, sizeof(*row));
	row->key = *key;
	HASH_ADD(hh, snapshot->faults, key, sizeof(*key), row);
	return row;
}

static void counts_add(struct count *to, const struct count *from, double scale)
{
	for (int i = 0; i < COUNTER_COUNT; i++) {
		to[i].value += from[i].value * scale;
		to[i].enabled += from[i].enabled * scale;
		to[i].running += from[i].running * scale;
	}
}

void calls_add(struct calls *to, const struct calls *from, double scale)
{
	to->count += from->count * scale;
	to->blocked += from->blocked * scale;
	to->usage.ns += from->usage.ns * scale;
	counts_add(to->usage.counters, from->usage.counters, scale);
}

void lock_add_waits(struct lock_row *row, const struct waits *waits, const uint64_t *buckets)
{
	struct waits *to = &row->waits;

	to->count += waits->count;
	to->wait_ns += waits->wait_ns;
	to->max_ns = MAX(to->max_ns, waits->max_ns);
	to->runqueue_ns += waits->runqueue_ns;
	to->unexamined_ns += waits->unexamined_ns;
	to->spins += waits->spins;
	to->sleeps += waits->sleeps;
	to->impossible += waits->impossible;
	for (int i = 0; i < MODE_COUNT; i++)
		to->modes[i] += waits->modes[i];
	to->lower_bound += waits->lower_bound;
	to->under_floor += waits->under_floor;
	to->hot_overlap += waits->hot_overlap;
	to->cpu_ns += waits->cpu_ns;
	counts_add(to->counters, waits->counters, 1);
	to->open += waits->open;
	to->open_ns += waits->open_ns;
	if (!buckets)
		return;
	if (!row->buckets)
		row->buckets = xcalloc(HISTOGRAM_BUCKETS, sizeof(*row->buckets));
	for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
		row->buckets[i] += buckets[i];
}

/* A full row forgets who its smallest holder was, and keeps the state and the time. */
void lock_add_holding(struct lock_row *row, struct holder added)
{
	struct holder *smallest = NULL;

	if (!added.wait_ns)
		return;
	for (size_t i = 0; i < row->holder_count; i++) {
		struct holder *holder = &row->holders[i];

		if (holder->pid == added.pid && holder->state == added.state &&
		    !memcmp(&holder->who, &added.who, sizeof(added.who))) {
			holder->wait_ns += added.wait_ns;
			return;
		}
		if (holder->pid && (!smallest || holder->wait_ns < smallest->wait_ns))
			smallest = holder;
	}
	if (!added.pid && row->holder_count >= 2 * ROW_HOLDERS && !who_is_nobody(&added.who)) {
		lock_add_holder(row, 0, added.state, added.wait_ns);
		return;
	}
	if (!added.pid || !smallest || row->holder_count < ROW_HOLDERS) {
		*ARRAY_APPEND(row->holders, row->holder_count) = added;
		return;
	}
	if (smallest->wait_ns < added.wait_ns) {
		struct holder evicted = *smallest;

		*smallest = added;
		added = evicted;
	}
	/* Its query or user goes later than its pid, since there are fewer of those. */
	added.pid = added.inner_pid = 0;
	lock_add_holding(row, added);
}

void lock_add_holder(struct lock_row *row, pid_t pid, enum holder_state state, uint64_t wait_ns)
{
	lock_add_holding(row, (struct holder){ .wait_ns = wait_ns, .pid = pid, .state = state });
}

/* A full row adds its rarest tag to a sum for that type. */
void lock_add_tag(struct lock_row *row, struct tag_count added)
{
	struct tag_count *rarest = NULL;

	for (size_t i = 0; i < row->tag_count; i++) {
		struct tag_count *entry = &row->tags[i];

		if (!memcmp(&entry->tag, &added.tag, sizeof(added.tag))) {
			entry->waits += added.waits;
			return;
		}
		if (!tag_is_sum(&entry->tag) && (!rarest || entry->waits < rarest->waits))
			rarest = entry;
	}
	if (tag_is_sum(&added.tag) || !rarest || row->tag_count < ROW_TAGS) {
		*ARRAY_APPEND(row->tags, row->tag_count) = added;
		return;
	}
	if (rarest->waits <= added.waits) {
		struct tag_count evicted = *rarest;

		*rarest = added;
		added = evicted;
	}
	memset(added.tag.fields, 0, sizeof(added.tag.fields));
	lock_add_tag(row, added);
}

void lock_add_row(struct lock_row *to, const struct lock_row *from)
{
	lock_add_waits(to, &from->waits, from->buckets);
	calls_add(&to->acquires, &from->acquires, 1);
	for (size_t i = 0; i < from->holder_count; i++)
		lock_add_holding(to, from->holders[i]);
	for (size_t i = 0; i < from->tag_count; i++)
		lock_add_tag(to, from->tags[i]);
}

void snapshot_add_open_wait(struct snapshot *snapshot, const struct open_wait *wait)
{
	struct lock_row *row = snapshot_lock(snapshot, &wait->key);

	row->waits.open++;
	row->waits.open_ns += wait->wait_ns;
	*ARRAY_APPEND(snapshot->open_waits, snapshot->open_wait_count) = *wait;
}

void lock_free(struct lock_row *row)
{
	free(row->buckets);
	free(row->holders);
	free(row->tags);
	free(row);
}

static void calls_scale(struct calls *calls, double scale)
{
	struct calls scaled = { 0 };

	calls_add(&scaled, calls, scale);
	*calls = scaled;
}

void snapshot_scale_calls(struct snapshot *snapshot, double scale)
{
	struct lock_row *lock, *next;
	struct table_row *table;

	if (scale == 0)
		rows_free(snapshot->tables, free);
	for_each_row(table, snapshot->tables)
		calls_scale(&table->lookups, scale);
	lock = snapshot->locks;
	HASH_CLEAR(hh, snapshot->locks);
	for (; lock; lock = next) {
		next = lock->hh.next;
		calls_scale(&lock->acquires, scale);
		if (scale == 0 && !lock_was_waited_for(lock))
			lock_free(lock);
		else
			HASH_ADD(hh, snapshot->locks, key, sizeof(lock->key), lock);
	}
}

void snapshot_clear(struct snapshot *snapshot)
{
	rows_free(snapshot->locks, lock_free);
	rows_free(snapshot->tables, free);
	rows_free(snapshot->faults, free);
	free(snapshot->open_waits);
	labels_free(snapshot);
	*snapshot = (struct snapshot){ .conditions = snapshot->conditions };
}
