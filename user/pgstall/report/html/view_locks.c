// SPDX-License-Identifier: MIT
/* Gives the table of light locks, with what each row opens into. */
#include <inttypes.h>

#include "pgstall/model/figures.h"
#include "pgstall/model/histogram.h"
#include "pgstall/model/json_build.h"
#include "pgstall/model/labels.h"
#include "pgstall/report/describe.h"
#include "pgstall/report/html/view.h"
#include "pgstall/report/text_detail.h"
#include "pgstall/report/verdict/time.h"
#include "pgstall/report/verdict/waits.h"

#define HOLDER_COLUMNS 60
#define PIDS_NAMED 3
#define PARTS_SHOWN 10

static struct label lock_id(const struct lock_key *key)
{
	return label_of("%d %" PRIx64 " %u %u %s %s %u", key->kind, key->address,
			key->page.relfilenode, key->page.block, lock_label(key).text, key->function,
			key->line);
}

/* What its name does not say. An address would tell a reader nothing. */
static struct label lock_note(const struct snapshot *snapshot, const struct lock_key *key)
{
	struct lock_key unplaced = *key;

	if (key->page.relfilenode)
		return page_label(snapshot, &key->page);
	unplaced.address = 0;
	return lock_kinds[key->kind].is_implied ? (struct label){ "" } : lock_place(&unplaced);
}

/* The time that the verdict counts for a row, its open waits included. */
static double verdict_ns(const struct wait_list *list, const struct lock_row *row)
{
	double ns = 0;

	for_each_wait(wait, list)
		if (wait->row == row ||
		    (wait->unfinished && !memcmp(wait->key, &row->key, sizeof(row->key))))
			ns += wait->ns;
	return ns;
}

static struct label pids_label(const struct lock_row *row, enum holder_state state)
{
	struct label label = { "" };
	size_t named = 0;

	for (size_t i = 0; i < row->holder_count && named <= PIDS_NAMED; i++) {
		const struct holder *holder = &row->holders[i];

		if (holder->state == state && holder->pid)
			label_extend(&label,
				     named++ < PIDS_NAMED
					     ? format_pid(holder->pid, holder->inner_pid).text
					     : "...",
				     sizeof(label.text) - 1);
	}
	return label;
}

/* These parts add up to the row's wait time. */
static json_t *json_of_holders(const struct lock_row *row, const struct lock_figures *figures)
{
	const char *format = "{ss ss so}";
	json_t *array = json_array();

	for (int state = 0; state < HOLDER_STATE_COUNT; state++) {
		uint64_t ns = figures->holder_ns[state];

		if (state == HOLDER_UNKNOWN)
			ns -= MIN(ns, row->waits.unexamined_ns);
		if (ns)
			array_put(array,
				  json_pack(format, "state", holder_state_names[state], "pids",
					    pids_label(row, state).text, "ns", json_of_count(ns)));
	}
	if (row->waits.unexamined_ns)
		array_put(array, json_pack(format, "state", "unexamined", "pids", "", "ns",
					   json_of_count(row->waits.unexamined_ns)));
	if (row->waits.runqueue_ns)
		array_put(array, json_pack(format, "state", "woken", "pids", "", "ns",
					   json_of_count(row->waits.runqueue_ns)));
	return array;
}

static json_t *json_of_tags(const struct snapshot *snapshot, const struct lock_row *row)
{
	json_t *array = json_array();

	for (size_t i = 0; i < MIN(row->tag_count, PARTS_SHOWN); i++) {
		const struct lock_tag *tag = &row->tags[i].tag;

		array_put(array,
			  json_pack("{ss so}", "label",
				    label_of("%s %s", tag->type,
					     tag_is_sum(tag) ? OTHERS
							     : tag_object(snapshot, tag).text)
					    .text,
				    "waits", json_of_count(row->tags[i].waits)));
	}
	return array;
}

static json_t *json_of_functions(const struct lock_row *row)
{
	json_t *array = json_array();

	for (size_t i = 0; i < MIN(row->function_count, PARTS_SHOWN); i++)
		array_put(array, json_pack("{ss so}", "label", row->functions[i].name, "cpu_ns",
					   json_of_count(row->functions[i].cpu_ns)));
	return array;
}

static json_t *json_of_row(const struct snapshot *snapshot, const struct lock_row *row,
			   const struct wait_list *list)
{
	json_t *object =
		json_pack("{ss ss ss}", "id", lock_id(&row->key).text, "label",
			  lock_label(&row->key).text, "note", lock_note(snapshot, &row->key).text);
	struct lock_figures figures;

	lock_figures(snapshot, row, &figures);
	object_set(object, "waits", json_of_count(row->waits.count));
	object_set(object, "wait_ns", json_of_count(row->waits.wait_ns));
	object_set(object, "open_ns", json_of_count(row->waits.open_ns));
	object_set(object, "verdict_ns", json_of_real(verdict_ns(list, row)));
	object_set(object, "lower_bound", json_boolean(row->waits.lower_bound));
	object_set(object, "p50_ns", json_of_real(figures.p50_ns));
	object_set(object, "p99_ns", json_of_real(figures.p99_ns));
	object_set(object, "max_ns", json_of_real(figures.max_ns));
	object_set(object, "acquires", json_of_real(figures.acquires.count));
	object_set(object, "held_ns", json_of_real(figures.held_ns));
	object_set(object, "holder",
		   json_string(holders_label(snapshot, row, HOLDER_COLUMNS).text));
	object_set(object, "holders",
		   lock_holders_known(row) && !snapshot->conditions.basic_tracer
			   ? json_of_holders(row, &figures)
			   : json_null());
	object_set(object, "histogram", histogram_report(row->buckets));
	object_set(object, "tags", json_of_tags(snapshot, row));
	object_set(object, "functions", json_of_functions(row));
	return object;
}

static json_t *json_of_rows(const struct snapshot *snapshot)
{
	struct verdict verdict = { 0 };
	json_t *array = json_array();
	const struct lock_row *row;
	struct wait_list list;
	size_t count = 0;

	verdict_split_time(snapshot, &verdict);
	list = waits_list(snapshot, &verdict);
	for_each_row(row, snapshot->locks)
		if (lock_was_waited_for(row) && count++ < VIEW_ROWS)
			array_put(array, json_of_row(snapshot, row, &list));
	free(list.waits);
	return view_table(array, count);
}

json_t *view_locks(const struct snapshot *snapshot)
{
	struct snapshot locks;
	json_t *table;

	if (snapshot->conditions.by <= BY_CLASS)
		return json_of_rows(snapshot);
	snapshot_regroup(snapshot, BY_LOCK, &locks);
	table = json_of_rows(&locks);
	snapshot_clear(&locks);
	return table;
}

static bool is_part_of(const struct lock_key *part, const struct lock_key *whole, enum grouping by)
{
	struct lock_key key = *part;

	if (by == BY_CLASS) {
		lock_key_fold(&key, part);
		return key.kind == whole->kind && !strcmp(key.name, whole->name);
	}
	key.waiter = (struct who){ 0 };
	return !memcmp(&key, whole, sizeof(key));
}

/* A query has a name only with a login, but the table of statements may have its text. */
static struct label group_label(const struct snapshot *snapshot, const struct who *who)
{
	const char *text = snapshot_name(snapshot, name_key_of(NAME_QUERY, who->query_id));
	const struct active_row *row;

	if (who_is_nobody(who))
		return (struct label){ "(not known)" };
	if (!who->query_id)
		return who_label(snapshot, who, snapshot->conditions.by);
	for_each_row(row, snapshot->statements)
		if (!text && row->key.owner.who.query_id == who->query_id && row->key.owner.text[0])
			text = row->key.owner.text;
	return text ? label_of("%s", text) : label_of("query id %" PRId64, (int64_t)who->query_id);
}

/* `parts` has the rows that make up one lock. */
static json_t *json_of_groups(const struct snapshot *snapshot, const struct snapshot *parts)
{
	const struct lock_row *row;
	json_t *array = json_array();
	bool holders_known = true;
	double held_ns = 0;
	size_t count;
	struct group *groups = snapshot_groups(parts, &count);

	for_each_row(row, parts->locks)
		holders_known &= lock_holders_known(row);
	for (size_t i = 0; i < count; i++)
		held_ns += (double)groups[i].held_ns;
	/* If no holder was named, nobody is known to have caused nothing. */
	holders_known &= held_ns > 0;
	for (const struct group *group = groups; group < groups + count; group++)
		if ((group->waits || group->held_ns) && json_array_size(array) < PARTS_SHOWN)
			array_put(array, json_pack("{ss so so so}", "label",
						   group_label(snapshot, &group->who).text, "waits",
						   json_of_count(group->waits), "wait_ns",
						   json_of_count(group->wait_ns), "caused_ns",
						   json_of_count_if(holders_known || group->held_ns,
								    group->held_ns)));
	free(groups);
	return array;
}

json_t *view_groups(const struct snapshot *snapshot, enum grouping rows)
{
	const struct lock_row *lock, *row;
	json_t *object = json_object();
	struct snapshot locks;
	size_t count = 0;

	snapshot_regroup(snapshot, rows == BY_CLASS ? BY_CLASS : BY_LOCK, &locks);
	/* Folding can rank these rows a little differently from the view's. */
	for (lock = locks.locks; lock && count++ < 2 * VIEW_ROWS; lock = lock->hh.next) {
		struct snapshot parts = { 0 };

		for_each_row(row, snapshot->locks)
			if (is_part_of(&row->key, &lock->key, rows))
				lock_add_row(snapshot_lock(&parts, &row->key), row);
		object_set(object, lock_id(&lock->key).text, json_of_groups(snapshot, &parts));
		snapshot_clear(&parts);
	}
	snapshot_clear(&locks);
	return object;
}
