// SPDX-License-Identifier: MIT
/* Who blocks whom, as one line of JSON. */
#include "base/units.h"
#include "pgstall/model/json_build.h"
#include "pgstall/report/blockers.h"
#include "pgstall/report/json.h"
#include "pgstall/report/json_rows.h"

#define SCHEMA 1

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
		"{si so ss so so so ss? ss? ss? so}", "pid", backend->task.pid, "inner_pid",
		json_of_pid(backend->inner_pid), "state", holder_state_names[backend->task.state],
		"query_id", json_of_count_if(who->query_id, who->query_id), "database_oid",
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
		json_pack("{so ss so sI so so sb}", "partition",
			  json_of_count_if(lock->key.partition >= 0, lock->key.partition), "status",
			  status_names[lock->status], "holders",
			  json_of_lockers(blockers, lock, &lock->holders), "unseen_holders",
			  (json_int_t)lock->unseen_holders, "waiters",
			  json_of_lockers(blockers, lock, &lock->waiters), "chain", chain,
			  "deadlock", lock->deadlock));
}

void blockers_write_json(FILE *out, const struct blockers *blockers)
{
	json_t *locks = json_array(), *roots = json_array(), *lacks = json_array(), *report;
	const struct conditions *conditions = &blockers->context.conditions;

	for (size_t i = 0; i < blockers->lock_count; i++)
		array_put(locks, json_of_contended_lock(blockers, blockers->locks[i]));
	for (size_t i = 0; i < blockers->root_count; i++)
		array_put(roots, object_extend(json_of_backend(blockers, blockers->roots[i]),
					       json_pack("{sI}", "blocks",
							 (json_int_t)blockers->roots[i]->blocked)));
	for (size_t i = 0; i < conditions->unavailable_count; i++)
		array_put(lacks, json_pack("{ss ss}", "what", conditions->unavailable[i].what,
					   "reason", conditions->unavailable[i].reason));
	report = json_pack("{si ss s{si so ss} sI so so so}", "schema", SCHEMA, "time",
			   format_instant(blockers->time_ns).text, "server", "pid", conditions->pid,
			   "inner_pid", json_of_pid(conditions->inner_pid), "version",
			   conditions->version, "processes", (json_int_t)blockers->backend_count,
			   "locks", locks, "roots", roots, "unavailable", lacks);
	json_write_line(out, report);
}
