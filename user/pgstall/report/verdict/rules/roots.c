// SPDX-License-Identifier: MIT
/* Rules for heavyweight locks, from the processes at the roots of their queues. */
#include "pgstall/report/verdict/culprit.h"
#include "pgstall/report/verdict/rules.h"

/* docs/verdict.md explains this. */
#define LASTING_SHARE 0.6

bool wait_is_behind_lasting_root(const struct snapshot *snapshot, const struct wait *wait)
{
	/* In a long queue every transaction is old by the time that it reaches the front. */
	return wait->root && lock_root_lasted(wait->root) &&
	       (double)wait->root->blocking_ns >=
		       LASTING_SHARE * (double)MIN(snapshot->length_ns, STUCK_NS);
}

static double behind_lasting(const struct snapshot *snapshot, const struct wait *wait, bool fits)
{
	return fits && wait_is_behind_lasting_root(snapshot, wait) ? wait->ns : 0;
}

static double behind_idle_transaction(const struct snapshot *snapshot, const struct wait *wait)
{
	return behind_lasting(snapshot, wait, wait->doing == ROOT_IDLE_IN_TRANSACTION);
}

static double behind_idle_session(const struct snapshot *snapshot, const struct wait *wait)
{
	return behind_lasting(snapshot, wait, wait->doing == ROOT_IDLE);
}

static double behind_statement(const struct snapshot *snapshot, const struct wait *wait)
{
	return behind_lasting(snapshot, wait, true);
}

static double behind_prepared(const struct snapshot *snapshot, const struct wait *wait)
{
	return behind_lasting(snapshot, wait, wait->doing == ROOT_PREPARED);
}

static double in_deadlock(const struct snapshot *snapshot, const struct wait *wait)
{
	(void)snapshot;
	return wait->doing == ROOT_DEADLOCKED ? wait->ns : 0;
}

/* A wait that has only its event matches by name, and one behind a root by its cause. */
static double with_cause(const struct wait *wait, enum heavy_cause cause)
{
	return !wait->root || wait->root->key.cause == cause ? wait->ns : 0;
}

#define CAUSE_PORTION(function, cause)                                                             \
	static double function(const struct snapshot *snapshot, const struct wait *wait)           \
	{                                                                                          \
		(void)snapshot;                                                                    \
		return with_cause(wait, cause);                                                    \
	}

CAUSE_PORTION(for_notify, CAUSE_NOTIFY)
CAUSE_PORTION(for_extension, CAUSE_EXTEND)
CAUSE_PORTION(for_row, CAUSE_ROW)
CAUSE_PORTION(for_key, CAUSE_KEY)
CAUSE_PORTION(for_relation, CAUSE_RELATION)
CAUSE_PORTION(for_transaction, CAUSE_TRANSACTION)
CAUSE_PORTION(for_advisory, CAUSE_ADVISORY)

static struct process_label locker_label(const struct heavy_locker *locker)
{
	return process_label(locker->pid, locker->inner_pid,
			     locker->application[0] ? locker->application : locker->backend_type);
}

/* Over all that the root is in the way of. */
static double most_blocked(const struct snapshot *snapshot, const struct lock_root_row *root)
{
	const struct lock_root_row *row;
	double count = 0;

	for_each_row(row, snapshot->lock_roots)
		if (row->key.pid == root->key.pid &&
		    row->key.prepared_xid == root->key.prepared_xid)
			count += (double)row->most_blocked;
	return count;
}

static void say_queue(const struct lock_root_row *root, struct finding *finding)
{
	const struct lock_root_peak *peak = &root->peak;
	const char *held = heavy_mode_names[peak->root.mode];
	const char *wanted = heavy_mode_names[peak->first.mode];

	if (root->key.cause == CAUSE_ROW || root->key.cause == CAUSE_KEY)
		prose_add(&finding->evidence, "It has %s that %s needs.",
			  root->key.cause == CAUSE_ROW ? "locked a row" : "written a unique key",
			  locker_label(&peak->first).text);
	else if (root->key.cause == CAUSE_TRANSACTION)
		prose_add(&finding->evidence, "%s waits for it to end.",
			  locker_label(&peak->first).text);
	else if (held && wanted)
		prose_add(&finding->evidence, "It holds %s, and %s wants %s.", held,
			  locker_label(&peak->first).text, wanted);
	if (peak->behind_first)
		prose_add(&finding->evidence, "%u more %s only because that request is ahead.",
			  peak->behind_first, peak->behind_first > 1 ? "wait" : "waits");
	if (peak->other_roots)
		prose_add(&finding->evidence, "%u younger transaction%s in its way too.",
			  peak->other_roots, peak->other_roots > 1 ? "s are" : " is");
	if (!root->blocked_now)
		prose_add(&finding->evidence, "The queue lasted about %s, and has cleared.",
			  format_ns((double)root->blocking_ns).text);
}

/* The rule's title is the subject of the finding's. */
static const struct lock_root_row *say_root(const struct snapshot *snapshot,
					    const struct family *family, struct finding *finding)
{
	const struct lock_root_row *root = family->root.wait->root;
	double blocked = most_blocked(snapshot, root);
	char subject[sizeof(finding->title)];

	memcpy(subject, finding->title, sizeof(subject));
	finding_retitle(finding, "%.48s %s %.0f session%s", subject,
			root->blocked_now ? "blocks" : "blocked", blocked, plural(blocked));
	finding->root = root;
	finding->pid = root->key.pid;
	say_queue(root, finding);
	if (family->root_count > 1)
		prose_add(&finding->evidence, "It caused %.0f%% of this, and %zu others the rest.",
			  percent(family->root.ns, family->ns), family->root_count - 1);
	return root;
}

/* A pid is worth a command only while it is still in the way. */
static void advise_ending(const struct lock_root_row *root, const char *how, const char *function,
			  struct finding *finding)
{
	const struct heavy_locker *holder = &root->peak.root, *first = &root->peak.first;

	if (!root->blocked_now)
		return;
	if (function)
		prose_add(&finding->next_step, "%s SELECT %s(%d).", how, function,
			  pid_in_sql(holder->pid, holder->inner_pid));
	if (root->peak.behind_first)
		prose_add(&finding->next_step, "Or free the queue with pg_cancel_backend(%d).",
			  pid_in_sql(first->pid, first->inner_pid));
}

static void advise_timeout(const struct lock_root_row *root, struct finding *finding)
{
	if (root->peak.behind_first)
		prose_add(&finding->next_step, "Give DDL a lock_timeout.");
}

static void say_locker(const struct heavy_locker *locker, const char *state,
		       struct finding *finding)
{
	if (locker->transaction_ns)
		prose_add(&finding->who, "%s, %s; its transaction is %s old.",
			  locker_label(locker).text, state,
			  format_ns((double)locker->transaction_ns).text);
	else
		prose_add(&finding->who, "%s, %s.", locker_label(locker).text, state);
}

static bool describe_idle_transaction(const struct snapshot *snapshot, const struct family *family,
				      struct finding *finding)
{
	const struct lock_root_row *root = say_root(snapshot, family, finding);

	say_locker(&root->peak.root, "idle in transaction", finding);
	advise_ending(root, "Have it commit, or roll it back with", "pg_terminate_backend",
		      finding);
	prose_add(&finding->next_step, "Set idle_in_transaction_session_timeout.");
	advise_timeout(root, finding);
	return true;
}

static bool describe_idle_session(const struct snapshot *snapshot, const struct family *family,
				  struct finding *finding)
{
	const struct lock_root_row *root = say_root(snapshot, family, finding);

	say_locker(&root->peak.root, "idle, with a lock that outlives transactions", finding);
	advise_ending(root, "Have it unlock, or end it with", "pg_terminate_backend", finding);
	prose_add(&finding->next_step, "pg_advisory_xact_lock() cannot be left behind.");
	return true;
}

static bool describe_statement(const struct snapshot *snapshot, const struct family *family,
			       struct finding *finding)
{
	const struct lock_root_row *root = say_root(snapshot, family, finding);
	const struct heavy_locker *locker = &root->peak.root;

	say_locker(locker, "in a statement", finding);
	if (locker->wait_event[0])
		prose_add(&finding->who, "It was last seen in %s.", locker->wait_event);
	advise_ending(root, "Let it finish, or stop it with", "pg_cancel_backend", finding);
	prose_add(&finding->next_step, "Do such work in shorter transactions.");
	advise_timeout(root, finding);
	return true;
}

static bool describe_prepared(const struct snapshot *snapshot, const struct family *family,
			      struct finding *finding)
{
	const struct lock_root_row *root = say_root(snapshot, family, finding);

	prose_add(&finding->who, "Transaction %u, prepared %s ago as '%s'. It has no process.",
		  root->key.prepared_xid, format_ns((double)root->peak.root.transaction_ns).text,
		  root->peak.gid);
	advise_ending(root, NULL, NULL, finding);
	return true;
}

/* What the holders did instead of releasing the lock, if one thing had most of the time. */
static const struct {
	const char *words, *next_step;
} doings[ROOT_DOING_COUNT] = {
	[ROOT_RUNNING] = { "running a statement", NULL },
	[ROOT_IDLE_IN_TRANSACTION] = { "waiting for its client",
				       "Commit without a further round trip to the client." },
	[ROOT_FLUSHING_WAL] = { "flushing its commit", "A quicker WAL flush shortens each turn." },
	[ROOT_AWAITING_STANDBY] = { "waiting for a synchronous standby",
				    "A quicker standby shortens each turn." },
	[ROOT_IN_IO] = { "waiting for I/O", NULL },
	[ROOT_IN_LWLOCK] = { "waiting for a light lock", NULL },
};

/* For a lock that many transactions take in turn. */
static bool describe_turns(const struct snapshot *snapshot, const struct family *family,
			   struct finding *finding)
{
	static const char *const events[HEAVY_CAUSE_COUNT] = {
		[CAUSE_OTHER_LOCK] = "Lock:*",
		[CAUSE_RELATION] = "Lock:relation",
		[CAUSE_ROW] = "Lock:transactionid|Lock:tuple",
		[CAUSE_KEY] = "Lock:transactionid|Lock:spectoken",
		[CAUSE_TRANSACTION] = "Lock:virtualxid|Lock:transactionid",
		[CAUSE_EXTEND] = "Lock:extend",
		[CAUSE_NOTIFY] = "Lock:object",
		[CAUSE_ADVISORY] = "Lock:advisory",
	};
	const struct lock_root_row *root = family->root.wait ? family->root.wait->root : NULL;
	const char *names = root ? events[root->key.cause] : family->name.wait->name.text;
	const char *name = names;
	struct wait_name largest;
	const struct wait_event_row *row;

	/* The events are ranked, so the first that fits is the largest. */
	for_each_row(row, snapshot->wait_events) {
		largest = wait_name_of(row->key.type, row->key.name);
		if (name_is_among(largest.text, names)) {
			name = largest.text;
			break;
		}
	}
	prose_add(&finding->evidence, "On average %.1f backends waited, in %.*s.",
		  backends_in(snapshot, family->ns), (int)strcspn(name, "|"), name);
	if (root && family->root.ns >= QUEUE_SHARE * family->ns)
		finding->root = root;
	for (enum root_doing doing = 0; doing < ROOT_DOING_COUNT; doing++) {
		if (!doings[doing].words || family->doing_ns[doing] <= MOST * family->ns)
			continue;
		prose_add(&finding->evidence, "For about %.0f%% of that the holder was %s.",
			  percent(family->doing_ns[doing], family->ns), doings[doing].words);
		if (doings[doing].next_step)
			prose_add(&finding->next_step, "%s", doings[doing].next_step);
	}
	say_sessions(snapshot, names, &finding->who);
	if (root && root->peak.root.pid)
		prose_add(&finding->who, "Holders take turns, such as %s.",
			  locker_label(&root->peak.root).text);
	return true;
}

static bool describe_extension(const struct snapshot *snapshot, const struct family *family,
			       struct finding *finding)
{
	if (major_of(snapshot) < 16)
		prose_add(&finding->next_step, "PostgreSQL 16 and later hold this lock far less.");
	return describe_turns(snapshot, family, finding);
}

#define ROOT_RULE(id_, title_, events, portion_, confirm_, next_step_)                             \
	{                                                                                          \
		.id = (id_), .title = (title_), .waits = BEHIND_ROOT events,                       \
		.portion = (portion_), .confirm = (confirm_), .next_step = (next_step_),           \
		.has_own_evidence = true                                                           \
	}

const struct rule root_rules[] = {
	/* These two locks are held briefly, however old the transactions that take them are. */
	ROOT_RULE(
		"notify_lock", "NOTIFY makes commits take one lock in turn", "", for_notify,
		describe_turns,
		"Notify less often, or outside the busy transactions: each that has notified holds "
		"a cluster-wide lock until its commit is flushed."),
	ROOT_RULE("relation_extension", "Writers queue to extend one relation", "|Lock:extend",
		  for_extension, describe_extension,
		  "Load it from fewer sessions, or give each a partition of its own."),

	ROOT_RULE(
		"deadlock", "Sessions deadlock", "", in_deadlock, describe_turns,
		"Take locks in the same order everywhere. The server's log names the statements."),
	ROOT_RULE("idle_transaction", "An idle transaction", "", behind_idle_transaction,
		  describe_idle_transaction, NULL),
	ROOT_RULE("prepared_transaction", "A prepared transaction", "", behind_prepared,
		  describe_prepared,
		  "Ask its transaction manager how it ended, then COMMIT PREPARED or ROLLBACK "
		  "PREPARED it (see pg_prepared_xacts)."),
	ROOT_RULE("session_lock", "An idle session's lock", "", behind_idle_session,
		  describe_idle_session, NULL),
	ROOT_RULE("long_statement", "A long transaction", "", behind_statement, describe_statement,
		  NULL),

	ROOT_RULE("hot_rows", "Transactions queue for the same rows", "|Lock:tuple", for_row,
		  describe_turns,
		  "Spread the updates over more rows, or make them last in their transactions. "
		  "Consumers of a queue can use SKIP LOCKED."),
	ROOT_RULE("same_keys", "Transactions insert the same unique keys", "|Lock:spectoken",
		  for_key, describe_turns,
		  "Send each key from one session, and commit soon after writing it."),
	ROOT_RULE("table_locks", "Transactions queue for locks on a table", "|Lock:relation",
		  for_relation, describe_turns,
		  "Look for DDL, TRUNCATE or LOCK TABLE among them: log_lock_waits names the "
		  "statements."),
	ROOT_RULE("older_transactions", "A command waits for older transactions to end",
		  "|Lock:virtualxid", for_transaction, describe_turns,
		  "CREATE INDEX CONCURRENTLY and its like do that, and block no reader or writer "
		  "meanwhile. End long transactions to let it go on."),
	ROOT_RULE("advisory_locks", "Sessions queue for advisory locks", "|Lock:advisory",
		  for_advisory, describe_turns,
		  "The application takes these. Use more keys, hold them for less time, or use "
		  "pg_try_advisory_lock()."),
	ROOT_RULE("heavyweight_locks", "Sessions queue for heavyweight locks", "", NULL,
		  describe_turns, "Cause unknown. pgstall blockers shows the queues."),
	{ 0 },
};
