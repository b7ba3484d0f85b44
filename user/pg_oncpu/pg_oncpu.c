// SPDX-License-Identifier: MIT
/* The extension's start-up, settings and view. */
#include "postgres.h"

#include "access/htup_details.h"
#include "fmgr.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "pg_oncpu/provider.h"
#include "pg_oncpu/shared.h"
#include "pg_oncpu/wait.h"

PG_MODULE_MAGIC;
PG_FUNCTION_INFO_V1(pg_oncpu_stats);
PGDLLEXPORT void _PG_init(void);

/* As many turns as PostgreSQL allows itself at most: some tens of microseconds. */
#define DEFAULT_MAX_SPINS 1000
#define MAX_MAX_SPINS 1000000

/* As long as PostgreSQL's shortest sleep. More gained nothing in the benchmark. */
#define DEFAULT_MAX_LINGER_US 1000
#define MAX_MAX_LINGER_US 1000000

enum column {
	COLUMN_PROVIDER,
	COLUMN_POLICY,
	COLUMN_PROBLEM,
	COLUMN_SITES,
	COLUMN_MAPPED_SITES,
	COLUMN_COUNTERS,
	COLUMNS = COLUMN_COUNTERS + COUNTERS,
};

static const struct config_enum_entry policies[] = {
	[POLICY_STOCK] = { "stock", POLICY_STOCK, false },
	[POLICY_YIELD] = { "yield", POLICY_YIELD, false },
	[POLICY_HINT] = { "hint", POLICY_HINT, false },
	{ NULL, 0, false },
};

struct shared *shared;

static int policy = POLICY_HINT;
static int max_spins = DEFAULT_MAX_SPINS;
static int max_linger_us = DEFAULT_MAX_LINGER_US;

/* Settled in the postmaster, once: they outlast a restart after a crash, as the hook does. */
static struct scan *scan;
static bool hooked;
static struct error problem;

static shmem_startup_hook_type next_shmem_startup;

static void policy_assign(int value, void *extra pg_attribute_unused())
{
	if (shared && !IsUnderPostmaster)
		shared->policy = value;
}

static void max_spins_assign(int value, void *extra pg_attribute_unused())
{
	if (shared && !IsUnderPostmaster)
		shared->max_spins = value;
}

static void max_linger_assign(int value, void *extra pg_attribute_unused())
{
	if (shared && !IsUnderPostmaster)
		shared->max_linger_us = value;
}

static void settings_define(void)
{
	DefineCustomEnumVariable("pg_oncpu.policy", "How to wait for a spinlock.", NULL, &policy,
				 POLICY_HINT, policies, PGC_SIGHUP, 0, NULL, policy_assign, NULL);
	DefineCustomIntVariable("pg_oncpu.max_spins",
				"How many turns to spin for a holder that seems to be running.",
				NULL, &max_spins, DEFAULT_MAX_SPINS, 1, MAX_MAX_SPINS, PGC_SIGHUP,
				0, NULL, max_spins_assign, NULL);
	DefineCustomIntVariable("pg_oncpu.max_linger_us",
				"How long to spin for a holder that is queued on another CPU.",
				NULL, &max_linger_us, DEFAULT_MAX_LINGER_US, 0, MAX_MAX_LINGER_US,
				PGC_SIGHUP, 0, NULL, max_linger_assign, NULL);
#if PG_VERSION_NUM >= 150000
	MarkGUCPrefixReserved("pg_oncpu");
#else
	EmitWarningsOnPlaceholders("pg_oncpu");
#endif
}

static void shared_init(void)
{
	bool found;

	shared = ShmemInitStruct("pg_oncpu", sizeof(*shared), &found);
	for (int shard = 0; shard < SHARDS; shard++)
		for (int counter = 0; counter < COUNTERS; counter++)
			pg_atomic_init_u64(&shared->shards[shard].counters[counter], 0);
	pg_atomic_init_u32(&shared->provider_seen, 0);
	shared->policy = policy;
	shared->max_spins = max_spins;
	shared->max_linger_us = max_linger_us;
}

static int calls_retarget(void)
{
	server_spins_per_delay = (const int *)scan->spins_per_delay;
	for (size_t i = 0; i < scan->call_count; i++)
		scan->calls[i].hook =
			(uintptr_t)(scan->counts_inline[i] ? wait_hook_counted : wait_hook);
	return patch_apply(scan->calls, scan->call_count, &problem);
}

static void hook_install(void)
{
	scan = scan_server(&problem);
	hooked = scan && !provider_init(scan, &problem) && !calls_retarget();
	if (hooked)
		provider_start();
	else
		ereport(WARNING, errmsg("pg_oncpu is off: %s", problem.text),
			errdetail("The server is unchanged, and spinlocks wait as they do without "
				  "pg_oncpu."));
}

/* By now every preloaded library is in memory, and no other process has been forked. */
static void shmem_startup(void)
{
	bool first = !shared;

	if (next_shmem_startup)
		next_shmem_startup();
	shared_init();
	if (first)
		hook_install();
	if (hooked)
		provider_check();
}

#if PG_VERSION_NUM >= 150000
static shmem_request_hook_type next_shmem_request;

static void shmem_request(void)
{
	if (next_shmem_request)
		next_shmem_request();
	RequestAddinShmemSpace(sizeof(struct shared));
}
#endif

void _PG_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		return;
	settings_define();
#if PG_VERSION_NUM >= 150000
	next_shmem_request = shmem_request_hook;
	shmem_request_hook = shmem_request;
#else
	RequestAddinShmemSpace(sizeof(struct shared));
#endif
	next_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = shmem_startup;
}

static int64 counter_sum(enum counter counter)
{
	int64 sum = 0;

	for (int shard = 0; shard < SHARDS; shard++)
		sum += pg_atomic_read_u64(&shared->shards[shard].counters[counter]);
	return sum;
}

Datum pg_oncpu_stats(PG_FUNCTION_ARGS)
{
	Datum values[COLUMNS];
	bool nulls[COLUMNS] = {
		[COLUMN_PROBLEM] = hooked, [COLUMN_SITES] = !scan, [COLUMN_MAPPED_SITES] = !scan
	};
	TupleDesc row;

	if (!shared)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("pg_oncpu was not preloaded"),
			errhint("Add it to shared_preload_libraries and restart the server."));
	if (get_call_result_type(fcinfo, NULL, &row) != TYPEFUNC_COMPOSITE || row->natts != COLUMNS)
		elog(ERROR,
		     "pg_oncpu_stats does not match the library; create the extension again");

	values[COLUMN_PROVIDER] = CStringGetTextDatum(hooked ? provider_name() : "none");
	values[COLUMN_POLICY] = CStringGetTextDatum(policies[shared->policy].name);
	values[COLUMN_PROBLEM] = CStringGetTextDatum(problem.text);
	values[COLUMN_SITES] = Int32GetDatum(scan ? scan->site_count : 0);
	values[COLUMN_MAPPED_SITES] = Int32GetDatum(scan ? scan->mapped_count : 0);
	for (int counter = 0; counter < COUNTERS; counter++) {
		values[COLUMN_COUNTERS + counter] = Int64GetDatum(counter_sum(counter));
		nulls[COLUMN_COUNTERS + counter] = !hooked;
	}
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(row), values, nulls));
}
