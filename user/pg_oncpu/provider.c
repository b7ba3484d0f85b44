// SPDX-License-Identifier: MIT
/*
 * Keeps each of the server's processes in the table of whichever provider is running.
 *
 * Only members are published as holders, and a holder may never have waited for anything. So a
 * process joins when it is forked, and checks its membership now and then, before a statement or
 * before it takes an LWLock. Joining makes system calls, so it never happens in a wait or with a
 * lock held. The postmaster takes no contended locks and never joins.
 */
#include "postgres.h"

#include <pthread.h>
#include <unistd.h>

#include "access/xact.h"
#include "datatype/timestamp.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/lwlock.h"
#include "tcop/utility.h"

#include "bpf/shared/pinned_buffers.h"
#include "pg_oncpu/demand.h"
#include "pg_oncpu/provider.h"
#include "pg_oncpu/shared.h"

/* How long the view, and the postmaster as it starts, wait for `oncpu serve`. */
#define ANSWER_TIMEOUT_MS 200

#define CHECK_PERIOD_US 100000

/* MAX_SIMUL_LWLOCKS, which is private to lwlock.c, and an element of its held_lwlocks. */
#define HELD_LWLOCKS 200
struct held_lwlock {
	LWLock *lock;
	LWLockMode mode;
};

static const struct scan *server;
static struct oncpu_token token;
static struct oncpu *table;
static bool contacted; /* since `table` was opened */
static int last_result = -EINPROGRESS;

static ExecutorStart_hook_type next_executor_start;
static ProcessUtility_hook_type next_process_utility;

static struct oncpu *table_open(void)
{
	const struct oncpu_hold_list held = { .count = server->num_held_lwlocks,
					      .entries = server->held_lwlocks,
					      .capacity = HELD_LWLOCKS,
					      .stride = sizeof(struct held_lwlock) };
	const struct oncpu_hold_array pinned = {
		.entries = server->pinned_buffers,
		.base = CONTENT_LOCK_BASE,
		.length = PINNED_BUFFERS,
		.stride = sizeof(struct pinned_buffer),
		.number_offset = offsetof(struct pinned_buffer, buffer),
		.mark_offset = offsetof(struct pinned_buffer, hold),
	};
	struct oncpu *opened = oncpu_open(&token);

	if (opened &&
	    (oncpu_add_ranges(opened, server->ranges, server->range_count) < 0 ||
	     oncpu_set_hold_list(opened, &held) < 0 || oncpu_set_hold_array(opened, &pinned) < 0)) {
		oncpu_close(opened);
		return NULL;
	}
	return opened;
}

/* A member's context switches cost a little more, so other policies do not stay. */
static void table_leave(void)
{
	struct oncpu *fresh = table_open();

	if (!fresh)
		return;
	oncpu_close(table);
	table = fresh;
	contacted = false;
}

static int table_join(int timeout_ms)
{
	contacted = true;
	return oncpu_join(table, timeout_ms);
}

const struct oncpu *provider_table(void)
{
	return oncpu_joined(table) ? table : NULL;
}

static void report_absence(int level, int result)
{
	const char *remedy = oncpu_error_remedy(result);

	ereport(level,
		result == -ENOENT
			? errmsg("pg_oncpu has no provider")
			: errmsg("pg_oncpu has no provider: %s", oncpu_error_cause(result)),
		errdetail("Processes without one wait for locks as they do without pg_oncpu. "
			  "No restart is needed."),
		remedy ? errhint("%s", remedy) : 0, errhidestmt(true));
}

/*
 * Of the backends that notice a change, the first one logs it. A full table turns some away and
 * lets others in, all day long, so that is logged once a minute at most.
 */
static void report_change(int result)
{
	pg_atomic_uint32 *logged = result == -ENOSPC ? &shared->full_minute : &shared->last_result;
	uint32 news;

	if (result == -EINPROGRESS || result == last_result)
		return;
	last_result = result;
	news = result == -ENOSPC ? (uint32)(time(NULL) / SECS_PER_MINUTE) : (uint32)result;
	if (pg_atomic_exchange_u32(logged, news) == news)
		return;
	if (result)
		report_absence(LOG_SERVER_ONLY, result);
	else
		ereport(LOG_SERVER_ONLY, errmsg("pg_oncpu has found a provider"),
			errhidestmt(true));
}

/* The result of joining, or -EINPROGRESS if that is not wanted. */
static int table_tend(int timeout_ms)
{
	bool wanted = shared->policy == POLICY_HINT;
	int result = wanted ? table_join(timeout_ms) : -EINPROGRESS;

	/* Under other policies too, since the checkpointer and its like never leave. */
	oncpu_pause(table, !wanted || demand_is_low());
	return result;
}

bool provider_tend(void)
{
	if (InterruptHoldoffCount || CritSectionCount)
		return false;
	if (IsUnderPostmaster)
		table_tend(0);
	return true;
}

static void membership_update(int timeout_ms)
{
	report_change(table_tend(timeout_ms));
	if (contacted && shared->policy != POLICY_HINT && own_policy != POLICY_HINT)
		table_leave();
}

const char *provider_name(void)
{
	static const char *const names[] = { [ONCPU_PROVIDER_NONE] = "none",
					     [ONCPU_PROVIDER_MODULE] = "module",
					     [ONCPU_PROVIDER_BPF] = "bpf" };

	membership_update(ANSWER_TIMEOUT_MS);
	return names[oncpu_provider(table)];
}

/*
 * A check of the membership touches half a dozen pages, which a backend among a hundred finds cold.
 * So a member checks only now and then, by a time that the server has read already.
 */
static void statement_begin(void)
{
	static TimestampTz checked_at;
	TimestampTz now = GetCurrentStatementStartTimestamp();
	bool reviewed = contacted && demand_note_statement();

	if (!reviewed && !last_result && (uint64)(now - checked_at) < CHECK_PERIOD_US)
		return;
	checked_at = now;
	membership_update(0);
}

static void executor_start(QueryDesc *query, int flags)
{
	statement_begin();
	(next_executor_start ? next_executor_start : standard_ExecutorStart)(query, flags);
}

#if PG_VERSION_NUM >= 140000
#define IF_READ_ONLY_TREE(...) __VA_ARGS__,
#else
#define IF_READ_ONLY_TREE(...)
#endif

static void process_utility(PlannedStmt *statement, const char *text,
			    IF_READ_ONLY_TREE(bool read_only) ProcessUtilityContext context,
			    ParamListInfo parameters, QueryEnvironment *environment,
			    DestReceiver *receiver, QueryCompletion *completion)
{
	statement_begin();
	(next_process_utility ? next_process_utility : standard_ProcessUtility)(
		statement, text, IF_READ_ONLY_TREE(read_only) context, parameters, environment,
		receiver, completion);
}

/* No hook of the server's runs in the checkpointer, the WAL writer and their like. */
static void after_fork(void)
{
	int saved_errno = errno;

	if (!IsUnderPostmaster && shared->policy == POLICY_HINT)
		table_join(0);
	errno = saved_errno;
}

int provider_init(const struct scan *scan, struct error *error)
{
	int result = oncpu_token_create(&token);

	if (result < 0)
		return error_set(error, "cannot make a token for the table: %s", strerror(-result));
	server = scan;
	table = table_open();
	return table ? 0 : error_set(error, "cannot keep the server's critical sections");
}

void provider_start(void)
{
	ReserveExternalFD();
	/* Should this fail, processes join at their first statement or LWLock. */
	pthread_atfork(NULL, NULL, after_fork);

	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = executor_start;
	next_process_utility = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
}

void provider_check(void)
{
	int result = shared->policy == POLICY_HINT ? oncpu_ping(ANSWER_TIMEOUT_MS) : 0;

	pg_atomic_write_u32(&shared->last_result, result);
	if (result)
		report_absence(WARNING, result);
}
