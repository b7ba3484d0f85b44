/* SPDX-License-Identifier: MIT */
/* How backends spent their time, and what else a verdict rests on. */
#ifndef MODEL_ACTIVITY_H
#define MODEL_ACTIVITY_H

#include <sys/types.h>

#include "pgstall/model/fields.h"
#include "pgstall/model/who.h"

/* Why a backend was asleep, outside the waits that the probes time. */
enum sleep_reason {
	ASLEEP_LWLOCK, /* since before the trace, on a server where the probes cannot see that */
	ASLEEP_HEAVYWEIGHT,
	ASLEEP_IO,
	ASLEEP_CLIENT,
	ASLEEP_IDLE, /* its client has been silent for a while, or it is a worker without work */
	ASLEEP_OTHER,
	ASLEEP_COUNT,
};

/* Each is a sum, so that the tallies of two stretches of time add up. */
enum tally {
	/*
	 * A poll takes one sample of each backend. These count polls, samples, and samples by
	 * state.
	 */
	TALLY_POLLS,
	TALLY_BACKENDS,
	TALLY_IDLE_IN_TRANSACTION,
	TALLY_IN_STATEMENT,   /* in a transaction, and not waiting for its client */
	TALLY_FAST_PATH_FULL, /* of those: a group of its fast-path slots has none free */
	TALLY_SUBXACT_OVERFLOW,

	/* Backends' own counters. What one does between its last reading and its exit is missed. */
	TALLY_BUFFER_HITS,
	TALLY_BUFFER_READS,
	TALLY_WAL_RECORDS,
	TALLY_WAL_FULL_PAGES,
	TALLY_WAL_BYTES,

	TALLY_STATEMENT_POLLS, /* at which pg_stat_statements could be read */
	TALLY_STATEMENT_EVICTIONS,

	TALLY_CHECKPOINT_WRITE_NS,
	TALLY_CHECKPOINT_SYNC_NS,

	/*
	 * The time for which the session tables, `long_transactions`, `cpu_by_kind` and the tallies
	 * from here to the next such time were taken. Without it they are not known.
	 */
	TALLY_SAMPLED_NS,
	TALLY_ACTIVE_NS,  /* estimated: the sum of the rows of either session table */
	TALLY_BLOCKED_NS, /* of that: waiting for a heavyweight lock */
	TALLY_POSTMASTER_RUNQUEUE_NS,
	TALLY_PARALLEL_RUNQUEUE_NS,
	TALLY_CHECKPOINTS, /* begun, restartpoints included */

	TALLY_FORKS_NS,		/* for which the next two are known */
	TALLY_PARALLEL_WORKERS, /* launched */
	TALLY_CONNECTIONS, /* the postmaster's other new children, such as autovacuum workers too */

	TALLY_COMMITS_NS, /* for which the next two are known */
	/*
	 * Transactions that had an xid and have ended, whether by commit or by rollback. So does a
	 * subtransaction that is rolled back, and in 13 any other too. A standby counts those that
	 * it replays.
	 */
	TALLY_COMMITS,
	/*
	 * Stretches of NO_COMMIT_NS or more without one, throughout which an active session had an
	 * xid or waited for a heavyweight lock. An idle or read-only server has none.
	 */
	TALLY_NO_COMMIT_NS,

	TALLY_TRANSACTIONS_NS, /* for which the next is known */
	TALLY_TRANSACTIONS,    /* begun, read-only ones and those of background workers too */

	TALLY_THROTTLE_NS, /* for which the next three are known; the cgroup is that of the quota */
	TALLY_QUOTA_PERIODS,
	TALLY_THROTTLED_PERIODS,
	TALLY_THROTTLED_NS, /* summed over CPUs, as the kernel does */

	TALLY_FREE_LIST_POLLS,	 /* at which the list of unused buffers was read; 19 has none */
	TALLY_FREE_LIST_STOCKED, /* of those: it had a buffer, so the pool was still filling */
	TALLY_COUNT,
};

#define NO_COMMIT_NS 1000000000ULL

/* Each is the last value seen, or 0 if that is not known. */
enum gauge {
	GAUGE_CPUS, /* that the postmaster may run on */
	GAUGE_MAX_CONNECTIONS,
	GAUGE_MAX_LOCKS, /* max_locks_per_transaction */
	GAUGE_FAST_PATH_SLOTS,
	GAUGE_SHARED_BUFFER_BYTES,
	GAUGE_HUGE_PAGES,	/* enum toggle: whether they are in use */
	GAUGE_WAL_COMPRESSION,	/* enum toggle */
	GAUGE_STATEMENTS,	/* entries of pg_stat_statements */
	GAUGE_CHECKPOINT_NS,	/* when the last one began, since 1970 */
	GAUGE_CHECKPOINT_PHASE, /* enum checkpoint_phase */
	GAUGE_CHECKPOINT_CAUSE, /* enum checkpoint_cause, of the last one that began */
	GAUGE_CHECKPOINTER_PID,
	GAUGE_CPU_QUOTA, /* thousandths of a CPU: the least of the cgroup's and its ancestors' */
	GAUGE_STANDBY,	 /* enum toggle: whether the server is in recovery */
	GAUGE_COUNT,
};

enum checkpoint_phase {
	CHECKPOINT_PHASE_UNKNOWN,
	CHECKPOINT_NONE,
	CHECKPOINT_WRITING,
	CHECKPOINT_SYNCING,
	CHECKPOINT_FINISHING, /* it logs itself, and removes or recycles old WAL */
};

enum checkpoint_cause {
	CHECKPOINT_CAUSE_UNKNOWN,
	CHECKPOINT_BY_TIME,    /* checkpoint_timeout */
	CHECKPOINT_BY_WAL,     /* max_wal_size */
	CHECKPOINT_BY_REQUEST, /* CHECKPOINT, a backup and the like */
};

/* What was so at the last poll. Each is known, even as 0, if there is a TALLY_SAMPLED_NS. */
enum headcount {
	HEADCOUNT_CONNECTIONS, /* client backends */
	HEADCOUNT_ACTIVE,      /* estimated where hundreds are, as is the next */
	HEADCOUNT_BLOCKED,     /* on a heavyweight lock */
	HEADCOUNT_WAL_SENDERS,
	HEADCOUNT_IO_WORKERS,
	HEADCOUNT_AUTOVACUUM_WORKERS,
	HEADCOUNT_COUNT,
};

/* As in pg_settings, from the postmaster: what a session or a role sets is not seen. */
enum setting {
	SETTING_CHECKPOINT_TIMEOUT, /* seconds */
	SETTING_COMMIT_DELAY,	    /* microseconds */
	SETTING_IO_METHOD,
	SETTING_IO_WORKERS, /* from 19, io_max_workers */
	SETTING_MAX_PARALLEL_WORKERS_PER_GATHER,
	SETTING_MAX_WAL_SIZE,	/* megabytes */
	SETTING_STATEMENTS_MAX, /* pg_stat_statements.max */
	SETTING_SYNCHRONOUS_COMMIT,
	SETTING_SYNCHRONOUS_STANDBY_NAMES, /* SETTING_EMPTY if it is not set */
	SETTING_WAL_BUFFERS,		   /* pages */
	SETTING_WORK_MEM,		   /* kilobytes */
	SETTING_COUNT,
};

#define SETTING_SIZE 64
#define SETTING_EMPTY "''"

enum process_kind {
	PROCESS_POSTMASTER,
	PROCESS_CLIENT_BACKEND,
	PROCESS_PARALLEL_WORKER,
	PROCESS_AUTOVACUUM,
	PROCESS_BACKGROUND_WORKER,
	PROCESS_WAL_SENDER,
	PROCESS_CHECKPOINTER,
	PROCESS_BACKGROUND_WRITER,
	PROCESS_WAL_WRITER,
	PROCESS_IO_WORKER,
	PROCESS_STARTUP,
	PROCESS_OTHER,
	PROCESS_KIND_COUNT,
};

/* Of the transactions that were open at some poll, the one that grew oldest among... */
enum long_transaction_kind {
	OLDEST_TRANSACTION, /* all that had an xid or an xmin, vacuums apart */
	OLDEST_WRITER,	    /* those that had an xid */
	OLDEST_OVERFLOWED,  /* those whose cache of subtransactions had overflowed */
	LONG_TRANSACTION_COUNT,
};

struct long_transaction {
	pid_t pid, inner_pid; /* 0: there was none */
	uint64_t age_ns;      /* 0 without track_activities */
	uint32_t xid, xmin;   /* 0: it has none */
	uint32_t xid_age;     /* xids that were given out since the older of the two */
	enum session_state state;
	char application[APPLICATION_SIZE], client[CLIENT_SIZE];
};

enum toggle {
	TOGGLE_UNKNOWN,
	TOGGLE_OFF,
	TOGGLE_ON,
};

struct activity {
	uint64_t cpu_ns, runqueue_ns;  /* parts of the snapshot's backend_ns */
	uint64_t sleeps[ASLEEP_COUNT]; /* samples */
	uint64_t tallies[TALLY_COUNT];
	uint64_t gauges[GAUGE_COUNT];
	uint64_t headcounts[HEADCOUNT_COUNT];
	char settings[SETTING_COUNT][SETTING_SIZE]; /* empty: not known */

	/* The time of a process that no poll saw is shared out as that of the young ones that were.
	 */
	uint64_t cpu_by_kind[PROCESS_KIND_COUNT];

	/* The longest stretch of TALLY_NO_COMMIT_NS, from its start, even if that was earlier. */
	uint64_t longest_no_commit_ns;
	struct long_transaction long_transactions[LONG_TRANSACTION_COUNT];
};

extern const char *const setting_names[SETTING_COUNT];
extern const char *const process_kind_names[PROCESS_KIND_COUNT];
extern const char *const session_state_names[SESSION_STATE_COUNT]; /* as in pg_stat_activity */

/* What recordings call the members of each. */
extern const struct field activity_members[], long_transaction_fields[];

/* A setting as a number, or -1 if it is not known. */
int64_t activity_setting(const struct activity *activity, enum setting setting);

/* `from` must be the later of the two, because its gauges replace those of `to`. */
void activity_add(struct activity *to, const struct activity *from);

#endif
