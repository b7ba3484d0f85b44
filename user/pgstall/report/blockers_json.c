// SPDX-License-Identifier: MIT
/* Who blocks whom, as one line of JSON. */
#include "base/units.h"
#include "base/util.h"
#include "pgstall/model/fields_json.h"
#include "pgstall/model/json_build.h"
#include "pgstall/model/labels.h"
#include "pgstall/report/blockers.h"
#include "pgstall/report/json.h"
#include "pgstall/report/json_rows.h"
#include "pgstall/report/lock_roots.h"

#define SCHEMA 1

/* Each of n waiters for one lock can have all those ahead of it in its way. */
#define BLOCKERS_LISTED 100

static const char *const status_names[STATUS_COUNT] = {
	[STATUS_HELD] = "held",	      [STATUS_NO_HOLDER] = "no holder found",
	[STATUS_FREE] = "free",	      [STATUS_CHANGING] = "changing hands",
	[STATUS_UNKNOWN] = "unknown",
};

static const char *unless_empty(const char *text)
{
	return text[0] ? text : NULL;
}

static json_t *json_of_backend(const struct blockers *blockers, const struct backend *backend)
{
	const struct backend_identity *who = &backend->identity;
	size_t next = 0;

	while (backend->waits_for && blockers->locks[next] != backend->waits_for)
		next++;
	return json_checked(json_pack(
		"{so so ss so so so ss? ss? ss? so}", "pid", json_of_pid(backend->task.pid),
		"inner_pid", json_of_pid(backend->inner_pid), "state",
		holder_state_names[backend->task.state], "query_id",
		json_of_count_if(who->query_id, who->query_id), "database_oid",
		json_of_count_if(who->database, who->database), "user_oid",
		json_of_count_if(who->user, who->user), "backend_type",
		unless_empty(who->backend_type), "wait_event_type", backend->wait_type,
		"kernel_function", unless_empty(backend->kernel_function), "waits_for",
		json_of_count_if(backend->waits_for, next)));
}

static json_t *json_of_lockers(const struct blockers *blockers, const struct contended_lock *lock,
			       const struct lockers *lockers)
{
	json_t *array = json_array();

	for_each_locker(locker, *lockers) {
		bool has_mode =
			lock_kinds[lock->key.kind].has_modes && locker->mode != MODE_UNKNOWN;

		array_put(
			array,
			object_extend(
				json_of_backend(blockers, locker->backend),
				json_pack("{sb ss? so}", "inferred",
					  locker->inferred || locker->woken, "mode",
					  has_mode ? wait_mode_names[locker->mode] : NULL, "sleeps",
					  json_of_count_if(locker->sleeps >= 0, locker->sleeps))));
	}
	return array;
}

static json_t *json_of_contended_lock(const struct blockers *blockers,
				      const struct contended_lock *lock)
{
	json_t *chain = json_array();

	for (size_t i = 0; i < lock->chain_length; i++)
		array_put(chain, json_integer(lock->chain[i]->task.pid));
	return object_extend(
		json_of_key(&blockers->context, &lock->key),
		json_pack("{ss? so ss so sI so so sb}", "page_kind",
			  page_kind_names[lock->page_kind], "partition",
			  json_of_count_if(lock->key.partition >= 0, lock->key.partition), "status",
			  status_names[lock->status], "holders",
			  json_of_lockers(blockers, lock, &lock->holders), "unseen_holders",
			  (json_int_t)lock->unseen_holders, "waiters",
			  json_of_lockers(blockers, lock, &lock->waiters), "chain", chain,
			  "deadlock", lock->deadlock));
}

/* A process as above, and its session. Either may be NULL, and what it would give is then null. */
static json_t *json_of_session(const struct blockers *blockers, const struct backend *backend,
			       const struct graph_proc *proc)
{
	static const struct backend no_backend = { .task.state = HOLDER_UNKNOWN };
	static const struct graph_proc no_proc;
	json_t *object;

	proc = proc ?: &no_proc;
	object = fields_report(json_object(), heavy_locker_fields, &proc->who);
	json_object_del(object, "mode");
	object = object_extend(object, json_of_backend(blockers, backend ?: &no_backend));
	object_set(object, "state_ns", json_of_count_if(proc->state_ns, proc->state_ns));
	object_set(object, "leader_pid",
		   json_of_pid(proc->leader && proc->leader != proc ? proc->leader->who.pid : 0));
	object_set(object, "prepared_xid",
		   json_of_count_if(proc->prepared_xid, proc->prepared_xid));
	object_set(object, "gid", json_of_text(proc->gid));
	return object;
}

static json_t *json_of_heavy_locker(const struct blockers *blockers, const struct graph_proc *proc,
				    enum heavy_mode mode)
{
	json_t *object = json_of_session(blockers, backend_find(blockers, proc->who.pid), proc);

	object_set(object, "mode", json_of_text(heavy_mode_names[mode]));
	return object;
}

static json_t *json_of_relation(const struct snapshot *context, const struct lock_tag *tag)
{
	struct name_key key;

	if (!name_key_of_tag(tag, &key))
		return json_null();
	return json_pack("{so so so}", "database_oid", json_of_count(key.database), "oid",
			 json_of_count(key.id), "name", json_of_text(snapshot_name(context, key)));
}

/* What a waiter wants. */
static json_t *json_of_want(const struct snapshot *context, const struct graph_proc *waiter)
{
	return json_pack(
		"{ss so so}", "cause", heavy_cause_names[waiter->cause], "object",
		json_of_text(heavy_object_label(context, waiter->cause, &waiter->object).text),
		"relation", json_of_relation(context, &waiter->object));
}

static json_t *json_of_heavy_waiter(const struct blockers *blockers,
				    const struct graph_proc *waiter)
{
	struct graph_procs leaders = graph_blockers_of(waiter, BLOCKERS_LISTED + 1);
	json_t *pids = json_array();

	for (size_t i = 0; i < MIN(leaders.count, BLOCKERS_LISTED); i++)
		array_put(pids, json_integer(leaders.list[i]->who.pid));
	free(leaders.list);
	return object_extend(object_extend(json_of_heavy_locker(blockers, waiter, waiter->who.mode),
					   json_of_want(&blockers->context, waiter)),
			     json_pack("{so so sb}", "wait_ns",
				       json_of_count_if(waiter->wait_ns, waiter->wait_ns),
				       "blocked_by", pids, "blocked_by_more",
				       leaders.count > BLOCKERS_LISTED));
}

static json_t *json_of_heavy_lock(const struct blockers *blockers, const struct graph_lock *lock)
{
	json_t *holders = json_array(), *waiters = json_array();
	const uint32_t *fields = lock->tag.fields;

	for_each_hold(hold, lock->holds)
		array_put(holders,
			  json_of_heavy_locker(blockers, hold->proc, heavy_strongest(hold->modes)));
	for_each_proc(waiter, lock->queue)
		array_put(waiters, json_of_heavy_waiter(blockers, waiter));
	return json_pack("{so so s[oooo] so so}", "type", json_of_text(lock->tag.type), "object",
			 json_of_text(tag_object(&blockers->context, &lock->tag).text), "fields",
			 json_of_count(fields[0]), json_of_count(fields[1]),
			 json_of_count(fields[2]), json_of_count(fields[3]), "holders", holders,
			 "waiters", waiters);
}

static json_t *json_of_root(const struct blockers *blockers, const struct root *root)
{
	json_t *object = json_of_session(blockers, root->backend, root->heavy);
	json_t *holds = json_array();

	if (root->heavy)
		for_each_hold(hold, root->heavy->group_holds) {
			json_t *want = json_of_want(&blockers->context, graph_waiter_against(hold));

			object_set(want, "type", json_of_text(hold->lock->tag.type));
			object_set(want, "mode",
				   json_of_text(heavy_mode_names[heavy_strongest(hold->modes)]));
			array_put(holds, want);
		}
	object_set(object, "holds", holds);
	object_set(object, "blocks", json_of_count(root->blocked));
	return object;
}

void blockers_write_json(FILE *out, const struct blockers *blockers)
{
	json_t *locks = json_array(), *roots = json_array(), *lacks = json_array(), *report;
	const struct conditions *conditions = &blockers->context.conditions;
	json_t *heavy_locks = json_array();
	const struct graph_lock *lock;

	for (size_t i = 0; i < blockers->lock_count; i++)
		array_put(locks, json_of_contended_lock(blockers, blockers->locks[i]));
	for (size_t i = 0; i < blockers->root_count; i++)
		array_put(roots, json_of_root(blockers, &blockers->roots[i]));
	for_each_row(lock, blockers->graph.locks)
		array_put(heavy_locks, json_of_heavy_lock(blockers, lock));
	for (size_t i = 0; i < conditions->unavailable_count; i++)
		array_put(lacks, json_pack("{ss ss}", "what", conditions->unavailable[i].what,
					   "reason", conditions->unavailable[i].reason));
	report = json_pack("{si ss s{si so ss} sI so so so so}", "schema", SCHEMA, "time",
			   format_instant(blockers->time_ns).text, "server", "pid", conditions->pid,
			   "inner_pid", json_of_pid(conditions->inner_pid), "version",
			   conditions->version, "processes", (json_int_t)blockers->backend_count,
			   "locks", locks, "heavyweight_locks", heavy_locks, "roots", roots,
			   "unavailable", lacks);
	json_write_line(out, report);
}
