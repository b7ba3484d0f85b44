// SPDX-License-Identifier: MIT
/* Finds the process, application or statement that has most of a finding's time. */
#include "pgstall/report/verdict/culprit.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "pgstall/model/labels.h"
#include "pgstall/report/verdict/prose.h"

/* A session is named only if polls found it in these waits for about this long. */
#define LEAST_SAMPLED_NS (0.4 * NS_PER_S)

#define STATEMENT_COLUMNS 60

struct process_label process_label(pid_t pid, pid_t inner_pid, const char *name)
{
	struct process_label label;
	bool named = name && name[0];

	snprintf(label.text, sizeof(label.text), "pid %s%s%.64s%s", format_pid(pid, inner_pid).text,
		 named ? " (" : "", named ? name : "", named ? ")" : "");
	return label;
}

bool blame_transaction(const struct long_transaction *transaction, struct finding *finding)
{
	if (!transaction->pid || transaction->age_ns < STUCK_NS)
		return false;
	finding->pid = transaction->pid;
	prose_add(&finding->who, "%s has had a transaction open for %s%s.",
		  process_label(transaction->pid, transaction->inner_pid, transaction->application)
			  .text,
		  format_ns((double)transaction->age_ns).text,
		  transaction->state == SESSION_IDLE_IN_TRANSACTION ? ", and is idle in it" : "");
	return true;
}

/* Some time of something that `key` identifies, and that `source` describes. */
struct stake {
	uint64_t key; /* 0: of nothing that can be named */
	double ns;
	const void *source;
};

struct stakes {
	struct stake *items;
	size_t count;
	double ns;
};

static void stakes_add(struct stakes *stakes, uint64_t key, double ns, const void *source)
{
	stakes->ns += ns;
	if (key)
		*ARRAY_APPEND(stakes->items, stakes->count) = (struct stake){ key, ns, source };
}

static int by_key(const void *first, const void *second)
{
	return DESCENDING(((const struct stake *)first)->key, ((const struct stake *)second)->key);
}

/* The sum for the key that has most of `whole`, or else zeroes. It frees the stakes. */
static struct stake stakes_winner(struct stakes *stakes, double whole)
{
	struct stake sum = { 0 }, winner = { 0 };

	if (stakes->count)
		qsort(stakes->items, stakes->count, sizeof(*stakes->items), by_key);
	for (size_t i = 0; i < stakes->count; i++) {
		if (sum.key == stakes->items[i].key)
			sum.ns += stakes->items[i].ns;
		else
			sum = stakes->items[i];
		/* Two that take turns have half each, and neither is to blame. */
		if (sum.ns > 1.2 * MOST * whole)
			winner = sum;
	}
	free(stakes->items);
	return winner;
}

static const char *session_name(const struct snapshot *snapshot, const struct who *who)
{
	const char *application = snapshot_text(snapshot, who->application);

	return application && application[0] ? application
					     : snapshot_text(snapshot, who->backend_type);
}

bool blame_holder(const struct snapshot *snapshot, const struct family *family,
		  struct finding *finding)
{
	struct stakes stakes = { 0 };
	const struct holder *holder;
	struct stake winner;

	for (size_t i = 0; i < family->count; i++) {
		const struct lock_row *row = family->members[i].wait->row;

		/* What was not examined counts against every holder, so none is extrapolated. */
		for (size_t j = 0; row && j < row->holder_count; j++)
			stakes_add(&stakes, (uint64_t)row->holders[j].pid,
				   family->members[i].ns *
					   ratio((double)row->holders[j].wait_ns,
						 (double)row->waits.wait_ns -
							 (double)row->waits.runqueue_ns),
				   &row->holders[j]);
	}
	winner = stakes_winner(&stakes, family->ns);
	if (!(holder = winner.source))
		return false;
	finding->pid = holder->pid;
	prose_add(
		&finding->who, "%s held the lock for %.0f%% of that time.",
		process_label(holder->pid, holder->inner_pid, session_name(snapshot, &holder->who))
			.text,
		percent(winner.ns, family->ns));
	return true;
}

static uint64_t key_of_session(const struct active_owner *owner)
{
	return (uint64_t)owner->pid;
}

static uint64_t key_of_application(const struct active_owner *owner)
{
	return owner->who.application;
}

static uint64_t key_of_statement(const struct active_owner *owner)
{
	return owner->who.query_id ? owner->who.query_id : owner->fingerprint;
}

/* NULL unless one owner, by `key_of`, has most of a table's time in those waits. */
static const struct active_owner *find_owner(const struct snapshot *snapshot,
					     const struct row_table *table, const char *waits,
					     uint64_t (*key_of)(const struct active_owner *))
{
	struct stakes stakes = { 0 };
	struct stake winner;

	for_each_row_of(next, table, snapshot) {
		const struct active_row *row = next;

		if (name_is_among(wait_name_of(row->key.wait.type, row->key.wait.name).text, waits))
			stakes_add(&stakes, key_of(&row->key.owner), (double)row->active_ns,
				   &row->key.owner);
	}
	winner = stakes_winner(&stakes, stakes.ns);
	return winner.ns >= LEAST_SAMPLED_NS ? winner.source : NULL;
}

/* "UPDATE (query id 42)" */
static struct prose statement_label(const struct snapshot *snapshot,
				    const struct active_owner *owner)
{
	const char *text = snapshot_name(snapshot, name_key_of(NAME_QUERY, owner->who.query_id));
	struct prose label = { "" };

	if (!text)
		text = owner->text[0] ? owner->text : "one statement";
	prose_add(&label, "%.*s%s", STATEMENT_COLUMNS, text,
		  strlen(text) > STATEMENT_COLUMNS ? ".." : "");
	if (owner->who.query_id)
		prose_add(&label, "(query id %" PRId64 ")", (int64_t)owner->who.query_id);
	return label;
}

const struct active_owner *say_sessions(const struct snapshot *snapshot, const char *waits,
					struct prose *prose)
{
	const struct active_owner *session, *application, *statement;
	struct prose who = { "" };
	const char *name;

	session = find_owner(snapshot, &session_rows, waits, key_of_session);
	application = find_owner(snapshot, &session_rows, waits, key_of_application);
	statement = find_owner(snapshot, &statement_rows, waits, key_of_statement);
	name = application ? snapshot_text(snapshot, application->who.application) : NULL;
	if (session)
		prose_add(&who, "%s",
			  process_label(session->pid, session->inner_pid,
					session_name(snapshot, &session->who))
				  .text);
	else if (name && name[0])
		prose_add(&who, "sessions of %s", name);
	else if (statement)
		prose_add(&who, "sessions");
	if (statement)
		prose_add(&who, "in %s", statement_label(snapshot, statement).text);
	if (who.text[0])
		prose_add(prose, "%s: mostly %s.", strcmp(waits, WAIT_CPU) ? "Waiting" : "Running",
			  who.text);
	return session;
}
