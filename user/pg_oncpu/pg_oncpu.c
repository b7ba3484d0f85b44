// SPDX-License-Identifier: MIT
/* The extension's start-up and settings. */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/guc.h"

#include "pg_oncpu/lwlock.h"
#include "pg_oncpu/provider.h"
#include "pg_oncpu/shared.h"
#include "pg_oncpu/views.h"
#include "pg_oncpu/wait.h"

PG_MODULE_MAGIC;
PGDLLEXPORT void _PG_init(void);

/* As many turns as PostgreSQL allows itself at most: some tens of microseconds. */
#define DEFAULT_MAX_SPINS 1000
#define MAX_MAX_SPINS 1000000

/* Outlasts a brief preemption. Ten times as much cost throughput and tail latency. */
#define DEFAULT_MAX_LINGER_US 100
#define MAX_MAX_LINGER_US 1000000

/*
 * Seven looks at the widest gap. With three, one spinner in 60 finds a busy lock taken every time
 * by mere chance, and the queue that those form lengthens the slowest transactions.
 */
#define DEFAULT_MAX_LWLOCK_SPIN_US 50
#define MAX_MAX_LWLOCK_SPIN_US 1000000

/* In the model of 64 CPUs, more spinners win no more turns, and fewer leave the lock idle. */
#define DEFAULT_MAX_LWLOCK_SPINNERS 8

const struct config_enum_entry policies[] = {
	[POLICY_STOCK] = { "stock", POLICY_STOCK, false },
	[POLICY_YIELD] = { "yield", POLICY_YIELD, false },
	[POLICY_HINT] = { "hint", POLICY_HINT, false },
	[POLICY_BLIND] = { "blind", POLICY_BLIND, false },
	{ NULL, 0, false },
};

struct installation installed;
struct shared *shared;
struct tranche_stats *tranche_stats;

int own_policy = POLICY_HINT;
static int max_spins = DEFAULT_MAX_SPINS;
static int max_linger_us = DEFAULT_MAX_LINGER_US;
static int max_lwlock_spin_us = DEFAULT_MAX_LWLOCK_SPIN_US;
static int max_lwlock_spinners = DEFAULT_MAX_LWLOCK_SPINNERS;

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

static void max_lwlock_spin_assign(int value, void *extra pg_attribute_unused())
{
	if (shared && !IsUnderPostmaster)
		shared->max_lwlock_spin_us = value;
}

static void max_lwlock_spinners_assign(int value, void *extra pg_attribute_unused())
{
	if (shared && !IsUnderPostmaster)
		shared->max_lwlock_spinners = value;
}

static void settings_define(void)
{
	DefineCustomEnumVariable("pg_oncpu.policy", "How to wait for a spinlock or an LWLock.",
				 NULL, &own_policy, POLICY_HINT, policies, PGC_SIGHUP, 0, NULL,
				 policy_assign, NULL);
	DefineCustomIntVariable("pg_oncpu.max_spins",
				"How many turns to spin for a holder that seems to be running.",
				NULL, &max_spins, DEFAULT_MAX_SPINS, 1, MAX_MAX_SPINS, PGC_SIGHUP,
				0, NULL, max_spins_assign, NULL);
	DefineCustomIntVariable("pg_oncpu.max_linger_us",
				"How long to spin for a holder that is queued on another CPU.",
				NULL, &max_linger_us, DEFAULT_MAX_LINGER_US, 0, MAX_MAX_LINGER_US,
				PGC_SIGHUP, 0, NULL, max_linger_assign, NULL);
	DefineCustomIntVariable("pg_oncpu.max_lwlock_spin_us",
				"How long to spin for an LWLock before queueing for it.", NULL,
				&max_lwlock_spin_us, DEFAULT_MAX_LWLOCK_SPIN_US, 0,
				MAX_MAX_LWLOCK_SPIN_US, PGC_SIGHUP, 0, NULL, max_lwlock_spin_assign,
				NULL);
	DefineCustomIntVariable("pg_oncpu.max_lwlock_spinners",
				"How many processes may go on spinning for one LWLock at once.",
				"0 means any number.", &max_lwlock_spinners,
				DEFAULT_MAX_LWLOCK_SPINNERS, 0, MAX_SEATS, PGC_SIGHUP, 0, NULL,
				max_lwlock_spinners_assign, NULL);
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
	memset(shared, 0, sizeof(*shared));
	for (int shard = 0; shard < SHARDS; shard++)
		for (int counter = 0; counter < COUNTERS; counter++)
			pg_atomic_init_u64(&shared->shards[shard].counters[counter], 0);
	for (int row = 0; row < ONCPU_BUCKETS; row++)
		for (int seat = 0; seat < MAX_SEATS; seat++)
			pg_atomic_init_u64(&shared->seats[row][seat], 0);
	pg_atomic_init_u32(&shared->last_result, 0);
	pg_atomic_init_u32(&shared->full_minute, 0);
	pg_atomic_init_u32(&shared->demand.statements, 0);
	pg_atomic_init_u32(&shared->demand.uses, 0);
	shared->policy = own_policy;
	shared->max_spins = max_spins;
	shared->max_linger_us = max_linger_us;
	shared->max_lwlock_spin_us = max_lwlock_spin_us;
	shared->max_lwlock_spinners = max_lwlock_spinners;
}

static void tranche_stats_init(void)
{
	bool found;

	tranche_stats = ShmemInitStruct(TRANCHE_STATS_NAME, sizeof(*tranche_stats), &found);
	memset(tranche_stats, 0, sizeof(*tranche_stats));
	tranche_stats->version = TRANCHE_STATS_VERSION;
	tranche_stats->magic = TRANCHE_STATS_MAGIC;
}

static int spinlock_hooks_install(struct scan *scan, struct error *error)
{
	server_spins_per_delay = (const int *)scan->spins_per_delay;
	for (size_t i = 0; i < scan->call_count; i++)
		scan->calls[i].hook =
			(uintptr_t)(scan->counts_inline[i] ? wait_hook_counted : wait_hook);
	return patch_apply(scan->calls, scan->call_count, error);
}

static void hooks_install(void)
{
	struct error *problem = &installed.problem;
	struct scan *scan = installed.scan = scan_server(problem);

	if (!scan || provider_init(scan, problem) || spinlock_hooks_install(scan, problem)) {
		ereport(WARNING, errmsg("pg_oncpu is off: %s", problem->text),
			errdetail("The server is unchanged, and waits for locks as it does without "
				  "pg_oncpu."));
		return;
	}
	installed.spinlocks = true;
	installed.lwlocks = !lwlock_hooks_install(scan, problem);
	if (!installed.lwlocks)
		ereport(WARNING, errmsg("pg_oncpu is off for LWLocks: %s", problem->text),
			errdetail("It is still on for spinlocks."));
	provider_start();
}

/* By now every preloaded library is in memory, and no other process has been forked. */
static void shmem_startup(void)
{
	static bool tried;

	if (next_shmem_startup)
		next_shmem_startup();
	shared_init();
	if (!tried)
		hooks_install();
	tried = true;
	if (installed.lwlocks)
		tranche_stats_init();
	if (installed.spinlocks)
		provider_check();
}

#if PG_VERSION_NUM >= 150000
static shmem_request_hook_type next_shmem_request;

static void shmem_request(void)
{
	if (next_shmem_request)
		next_shmem_request();
	RequestAddinShmemSpace(sizeof(struct shared) + sizeof(struct tranche_stats));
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
	RequestAddinShmemSpace(sizeof(struct shared) + sizeof(struct tranche_stats));
#endif
	next_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = shmem_startup;
}
