// SPDX-License-Identifier: MIT
/* Says whose time a sample is: which session's, and which statement's. */
#include "pgstall/trace/sources/activity/active_rows.h"

#include <stdio.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "pgstall/model/labels.h"
#include "pgstall/server/statement_text.h"
#include "pgstall/server/wait_events.h"

/* The server cuts a text at a fixed length, so how it ends depends on its constants. */
#define FINGERPRINTED_BYTES 512

#define MOST_KNOWN_STATEMENTS 2048

/* A query id can have several texts. Its rows all get the first, so that they stay one owner. */
struct known_statement {
	uint64_t fingerprint, query_id;
	char text[STATEMENT_TEXT_SIZE];
	UT_hash_handle hh, id_hh;
};

void active_rows_close(struct active_rows *rows)
{
	HASH_CLEAR(id_hh, rows->by_query_id);
	rows_free(rows->by_fingerprint, free);
}

static struct active_owner owner_of(const struct known_statement *known)
{
	struct active_owner owner = { .who.query_id = known->query_id };

	memcpy(owner.text, known->text, sizeof(owner.text));
	return owner;
}

/* Gives `owner` the query id that its fingerprint has been seen with, if there is one. */
static void owner_recognise(const struct active_rows *rows, struct active_owner *owner)
{
	struct known_statement *known;

	HASH_FIND(hh, rows->by_fingerprint, &owner->fingerprint, sizeof(uint64_t), known);
	if (known)
		*owner = owner_of(known);
}

static struct active_owner owner_of_text(const struct active_rows *rows, const char *raw)
{
	struct active_owner owner = { 0 };
	char text[FINGERPRINTED_BYTES];
	uInt length;

	statement_normalise(raw, text, sizeof(text));
	length = strlen(text);
	if (length)
		owner.fingerprint = (uint64_t)adler32(1, (const Bytef *)text, length) << 31 ^
				    crc32(0, (const Bytef *)text, length);
	if (rows->with_text)
		text_clean(owner.text, sizeof(owner.text), text, length);
	else
		snprintf(owner.text, sizeof(owner.text), "%s", statement_command(text));
	return owner;
}

static struct active_owner statement_of(struct active_rows *rows, uint64_t query_id,
					const char *raw)
{
	struct known_statement *known;
	struct active_owner owner;

	HASH_FIND(id_hh, rows->by_query_id, &query_id, sizeof(query_id), known);
	if (known)
		return owner_of(known);
	owner = owner_of_text(rows, raw);
	if (!query_id) {
		owner_recognise(rows, &owner);
		return owner;
	}
	if (!owner.fingerprint)
		return (struct active_owner){ .who.query_id = query_id };
	if (HASH_COUNT(rows->by_fingerprint) == MOST_KNOWN_STATEMENTS)
		active_rows_close(rows);
	known = xcalloc(1, sizeof(*known));
	*known = (struct known_statement){ .fingerprint = owner.fingerprint, .query_id = query_id };
	memcpy(known->text, owner.text, sizeof(known->text));
	HASH_ADD(hh, rows->by_fingerprint, fingerprint, sizeof(uint64_t), known);
	HASH_ADD(id_hh, rows->by_query_id, query_id, sizeof(uint64_t), known);
	return owner_of(known);
}

static const char *unless_empty(const char *text)
{
	return text[0] ? text : NULL;
}

static struct active_owner session_of(const struct backend *backend, const struct backend *leader,
				      struct snapshot *snapshot)
{
	const struct backend_status *status =
		leader->status.valid ? &leader->status : &backend->status;

	return (struct active_owner){
		.pid = (pid_t)leader->pid,
		.inner_pid = (pid_t)leader->inner_pid,
		.who = { .database = status->database,
			 .user = status->user,
			 .backend_type =
				 snapshot_intern(snapshot, unless_empty(leader->slot.backend_type)),
			 .application = snapshot_intern(snapshot, status->application),
			 .client = snapshot_intern(snapshot, unless_empty(leader->slot.client)) },
	};
}

static void row_count(const struct row_table *table, struct snapshot *snapshot,
		      const struct active_key *key, const struct backend *backend, uint64_t ns)
{
	struct active_row *row = row_get(table, snapshot, key);

	row->active_ns += ns;
	row->workers_ns += backend->kind == PROCESS_PARALLEL_WORKER ? ns : 0;
}

/* Naming an LWLock takes several system calls, and most samples of a poll share a few events. */
struct recent_event {
	uint32_t info;
	struct wait_event_name name;
};

#define RECENT_EVENTS 13

static struct wait_event_name event_name(struct server *server, struct recent_event *recent,
					 uint32_t info)
{
	if (!info)
		return (struct wait_event_name){ WAIT_CPU, WAIT_CPU };
	recent += info % RECENT_EVENTS;
	if (recent->info != info)
		server_wait_event(server, info, &recent->name);
	recent->info = info;
	return recent->name;
}

static void totals_count(struct snapshot *snapshot, uint32_t event, uint64_t ns)
{
	snapshot->activity.tallies[TALLY_ACTIVE_NS] += ns;
	snapshot->activity.tallies[TALLY_BLOCKED_NS] += event >> 24 == WAIT_CLASS_LOCK ? ns : 0;
}

static void connecting_count(const struct backend *backend, struct wait_event_name wait,
			     uint64_t ns, struct snapshot *snapshot)
{
	struct active_key session = { .owner.who.others = true, .wait = wait };
	struct active_key statement = { .owner.text = "(connecting)", .wait = wait };

	totals_count(snapshot, backend->sleep_event, ns);
	row_count(&session_rows, snapshot, &session, backend, ns);
	row_count(&statement_rows, snapshot, &statement, backend, ns);
}

void active_rows_add(struct active_rows *rows, const struct backends *backends, uint64_t ns,
		     struct snapshot *snapshot)
{
	struct recent_event recent[RECENT_EVENTS] = { 0 };

	for (size_t i = 0; backends->connecting && i < backends->count; i++) {
		const struct backend *backend = backends->all[i];

		if (backend_is_connecting(backend))
			connecting_count(backend,
					 event_name(rows->server, recent, backend->sleep_event), ns,
					 snapshot);
	}
	for (size_t i = 0; i < backends->sample_count; i++) {
		const struct backend_sample *sample = &backends->samples[i];
		struct backend *backend = sample->backend;
		struct active_key key;
		uint32_t event = backend_wait_event(backend);

		if (!backend_is_active(backend))
			continue;
		key.wait = event_name(rows->server, recent, event);
		totals_count(snapshot, event, sample->weight * ns);

		key.owner = backend_is_in_statement(backend)
				    ? statement_of(rows, backend->status.query_id, sample->text)
				    : (struct active_owner){ .text = "(between statements)" };
		row_count(&statement_rows, snapshot, &key, backend, sample->weight * ns);

		key.owner = session_of(backend, backend_leader(backends, backend), snapshot);
		row_count(&session_rows, snapshot, &key, backend, ns);
		if (sample->weight == 1)
			continue;
		/* The sessions that it stands for were not read, so their time has no pid. */
		key.owner.pid = key.owner.inner_pid = 0;
		key.owner.who.others = true;
		row_count(&session_rows, snapshot, &key, backend, (sample->weight - 1) * ns);
	}
}

void active_rows_finish(const struct active_rows *rows, struct snapshot *snapshot)
{
	struct snapshot old = *snapshot;

	if (!rows->by_fingerprint)
		return;
	table_forget(&statement_rows, snapshot);
	for_each_row_of(each, &statement_rows, &old) {
		struct active_row row = *(struct active_row *)each;

		owner_recognise(rows, &row.key.owner);
		row_merge(&statement_rows, snapshot, &row, NULL);
	}
	table_clear(&statement_rows, &old);
}
