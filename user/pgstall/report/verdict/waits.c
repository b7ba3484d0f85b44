// SPDX-License-Identifier: MIT
/* Lists the waits of every source, so that no time is in the list twice. */
#include "pgstall/report/verdict/waits.h"

#include <stdio.h>

#include "base/alloc.h"
#include "pgstall/model/figures.h"
#include "pgstall/report/verdict/time.h"

/* The polls before a root has lasted stand for a little more than that time. */
#define ROOT_BEGINNING_NS (ROOT_LASTING_NS * 3 / 2)

static struct wait *add(struct wait_list *list, const char *name, enum time_part part, double ns)
{
	struct wait *wait = ARRAY_APPEND(list->waits, list->count);

	*wait = (struct wait){ .part = part, .ns = fmax(ns, 0) };
	snprintf(wait->name.text, sizeof(wait->name.text), "%s", name);
	return wait;
}

static struct wait *add_lock(struct wait_list *list, const struct lock_key *key, double ns)
{
	struct wait *wait = add(list, key->name, PART_LOCKS, ns);
	char *plus = strrchr(wait->name.text, '+');

	if (plus && lock_kinds[key->kind].has_offset)
		*plus = 0;
	wait->key = key;
	return wait;
}

static void add_row(struct wait_list *list, const struct lock_row *row, double within)
{
	const struct waits *waits = &row->waits;
	struct wait *wait = add_lock(
		list, &row->key, within * ((double)waits->wait_ns - (double)waits->runqueue_ns));

	wait->row = row;
	wait->ended = (double)waits->count;
	wait->max_ns = (double)waits->max_ns;
	for (size_t i = 0; i < row->holder_count && lock_holders_known(row); i++)
		wait->holder_ns[row->holders[i].state] +=
			within * (double)row->holders[i].wait_ns / lock_examined_share(row);
}

static void add_locks(struct wait_list *list, const struct snapshot *snapshot)
{
	const struct lock_row *row;

	for_each_row(row, snapshot->locks)
		if (row->waits.count)
			add_row(list, row, lock_share_within(snapshot, row));
	for (size_t i = 0; i < snapshot->open_wait_count; i++) {
		const struct open_wait *open = &snapshot->open_waits[i];
		struct wait *wait =
			add_lock(list, &open->key, (double)MIN(open->wait_ns, snapshot->length_ns));

		wait->unfinished = open;
		wait->open = 1;
		wait->max_ns = (double)open->wait_ns;
	}
}

static double part_listed(const struct wait_list *list, enum time_part part)
{
	double ns = 0;

	for_each_wait(wait, list)
		ns += wait->part == part ? wait->ns : 0;
	return ns;
}

static void scale_part(struct wait_list *list, enum time_part part, double scale)
{
	for_each_wait(wait, list) {
		if (wait->part != part)
			continue;
		wait->ns *= scale;
		for (int i = 0; i < HOLDER_STATE_COUNT; i++)
			wait->holder_ns[i] *= scale;
	}
}

/*
 * Until a root has lasted, its waiters are in the row for short transactions. If that row has no
 * more than this beginning, this returns the root's own row in its place.
 */
static const struct lock_root_row *root_in_the_end(const struct snapshot *snapshot,
						   const struct lock_root_row *row)
{
	struct lock_root_key key;
	const struct lock_root_row *own;

	if (lock_root_lasted(row) || row->blocking_ns > ROOT_BEGINNING_NS)
		return row;
	memcpy(&key, &row->key, sizeof(key));
	key.pid = row->peak.root.pid;
	HASH_FIND(hh, snapshot->lock_roots, &key, sizeof(key), own);
	return own && own->blocking_ns >= row->blocking_ns ? own : row;
}

/* Polls say who was in the way, and the scheduler for how long. */
static void add_roots(struct wait_list *list, const struct snapshot *snapshot, double all_ns)
{
	const struct lock_root_row *row;

	for_each_row(row, snapshot->lock_roots) {
		for (enum root_doing doing = 0; doing < ROOT_DOING_COUNT; doing++) {
			struct wait *wait;

			if (!row->doing_ns[doing])
				continue;
			wait = add(list, BEHIND_ROOT, PART_HEAVYWEIGHT,
				   (double)row->doing_ns[doing]);
			wait->root = root_in_the_end(snapshot, row);
			wait->doing = doing;
		}
	}
	/* A poll that saw a few of the waits says nothing about the rest. */
	if (part_listed(list, PART_HEAVYWEIGHT) >= QUEUE_SHARE * all_ns)
		scale_part(list, PART_HEAVYWEIGHT,
			   ratio(all_ns, part_listed(list, PART_HEAVYWEIGHT)));
}

static bool is_listed(const struct wait_list *list, const char *name)
{
	for_each_wait(wait, list)
		if (!strcmp(wait->name.text, name))
			return true;
	return false;
}

/* A holder that is stopped or paging sleeps under no event, for the same reason as its waiters. */
static double absent_holder_ns(const struct wait_list *list, const struct snapshot *snapshot)
{
	double ns = 0;

	for_each_wait(wait, list)
		ns += wait->holder_ns[HOLDER_STOPPED] + wait->holder_ns[HOLDER_FAULTING];
	return fmin(ns, (double)snapshot->length_ns);
}

static void add_events(struct wait_list *list, const struct snapshot *snapshot,
		       double heavyweight_ns)
{
	double rootless = 1 - ratio(part_listed(list, PART_HEAVYWEIGHT), heavyweight_ns);
	const struct wait_event_row *row;

	for_each_row(row, snapshot->wait_events) {
		struct wait_name name = wait_name_of(row->key.type, row->key.name);
		enum time_part part = event_part(row);
		struct wait *wait;

		if (part == PART_CLIENT || name_is_among(name.text, "Timeout:SpinDelay") ||
		    (part == PART_LOCKS && is_listed(list, name.text)))
			continue;
		wait = add(list, name.text, part,
			   event_own_ns(snapshot, row) * (part == PART_HEAVYWEIGHT ? rootless : 1));
		if (!strcmp(name.text, WAIT_EVENT_NONE))
			wait->ns = fmax(wait->ns - absent_holder_ns(list, snapshot), 0);
		wait->event = row;
		wait->ended = (double)row->waits;
		wait->open = (double)row->open;
		wait->max_ns = (double)row->max_ns;
	}
}

struct wait_list waits_list(const struct snapshot *snapshot, const struct verdict *verdict)
{
	const double *part_ns = verdict->part_ns;
	struct wait_list list = { 0 };

	add_locks(&list, snapshot);
	add_roots(&list, snapshot, fmax(part_ns[PART_HEAVYWEIGHT], 0));
	add_events(&list, snapshot, part_ns[PART_HEAVYWEIGHT]);
	if (!verdict->sleeps_are_timed) {
		add(&list, SAMPLED_HEAVYWEIGHT, PART_HEAVYWEIGHT,
		    part_ns[PART_HEAVYWEIGHT] - part_listed(&list, PART_HEAVYWEIGHT));
		add(&list, SAMPLED_IO, PART_IO, part_ns[PART_IO]);
		add(&list, SAMPLED_OTHER, PART_OTHER, part_ns[PART_OTHER]);
	}
	/* Rows also have the waits of the checkpointer and its like, which are not backends. */
	for (enum time_part part = PART_LOCKS; part < PART_COUNT; part++)
		scale_part(&list, part,
			   fmin(ratio(fmax(part_ns[part], 0), part_listed(&list, part)), 1));
	return list;
}

bool wait_is_among(const struct wait *wait, const char *names)
{
	if (name_is_among(wait->name.text, names))
		return true;
	return wait->key && lock_kinds[wait->key->kind].has_site &&
	       (name_is_among(wait->key->name, names) || name_is_among(wait->key->function, names));
}

double wait_longer_than(const struct wait *wait, double ns)
{
	const uint64_t *buckets = wait->row	? wait->row->buckets
				  : wait->event ? wait->event->buckets
						: NULL;
	double shorter = 0;

	if (wait->max_ns <= ns)
		return 0;
	for (unsigned int i = 0; buckets && (double)histogram_edge(i) <= ns; i++)
		shorter += (double)buckets[i] * (double)histogram_edge(i);
	return fmax(wait->ns - shorter, 0);
}
