/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What the tracer's probes and its user-space half both read. */
#ifndef BPF_SHARED_TRACE_H
#define BPF_SHARED_TRACE_H

#include <linux/types.h>

#include "bpf/shared/arch/registers.h"
#include "bpf/shared/histogram.h"
#include "bpf/shared/rule.h"
#include "bpf/shared/sleeps.h"
#include "bpf/shared/terms.h"

/*
 * The probes add to the rows of the current epoch. User space flips the epoch, waits for running
 * probes to finish, and takes the rows of the old one, so nothing falls between two readings.
 * The limits are for one epoch; past them rows fold, into room that is kept for that.
 */
#define EPOCHS 2
#define WAIT_ROWS 2048
#define BUFFER_WAIT_ROWS 1536 /* buffers are many, and must not crowd out other locks */
#define HOT_ROWS 8192
#define IDENTITY_ROWS 512 /* folded over locks, but not yet over identities */
#define FOLDED_ROWS 256
#define TAG_ROWS 4096
#define STACKS 8192 /* for the whole trace */
#define BLAME_ROWS 4096
#define CHARGE_ROWS 8192
#define STATE_CHARGE_ROWS 1024
#define HOLD_ROWS 2048
#define FAULT_ROWS 1024

/*
 * So that no cache line is written by every CPU, each has rows of its own for the first locks and
 * events that it meets in an epoch. Those are the busy ones; the rest go to rows that all share.
 */
#define CPU_WAIT_ROWS 24
#define CPU_EVENT_ROWS 16
#define SHARED_EVENT_ROWS 256
#define CPU_OTHER_ROWS 64 /* what each CPU adds to the limits for tags, holders and holds */

#define CACHE_LINE 64

#define SITE_TEXT_SIZE 64
#define TABLE_NAME_SIZE 48

/* An LWLock's tranche lies this far before the state word that its wait list spins on. */
#define LWLOCK_STATE_OFFSET 4

/* Settings */

/* Addresses are link-time ones, so that one entry serves wherever a library is loaded. */
struct code_entry {
	__u32 start, end;
	union {
		struct oncpu_rule lock;
		struct {
			__s32 cfa_offset;
			__s16 saved[SAVED_REGISTERS]; /* from the CFA; 0: still in its register */
		} frame;
	};
	__u32 reg;	 /* a section's won_if_zero, or a frame's CFA register */
	__u32 outermost; /* CODE_SLEEP: the function's caller is the one that asked for the lock */
};

enum uprobe_role {
	SPIN_ENTRY,
	SPIN_ATTEMPT,
	SPIN_SLEEP,
	SEMAPHORE_WAIT,
	BARE_TRAP, /* does nothing, so that calibration can time the trap alone */
	HOT_RETURN,
	HOT_ENTRY,
	UPROBE_ROLE_COUNT,
};

struct point_setting {
	struct oncpu_rule lock;
	struct oncpu_rule caller; /* the return address */
	struct oncpu_rule detail; /* a SpinDelayStatus, or the stack at entry */
	struct code_entry frame;  /* how to reach the caller's registers; `end` is 0 if not known */
	__u8 function;		  /* enum hot_function_id */
	__u8 role;
	__u8 meter;
	/* At an exchange: the registers that hold the loop's counts, + 1; 0 if they are in memory.
	 */
	__u8 spins_register, delays_register;
	__u8 pad[3];
};

/* A probe's cookie is its index among these. */
#define MAX_POINTS 128

struct caller_setting {
	struct oncpu_rule lock;
	__u64 in_s_lock;
};

struct trace_settings {
	struct point_setting points[MAX_POINTS];
	struct sleep_settings sleeps;
	__u64 held_lwlocks, num_held_lwlocks, pinned_buffers;
	__u32 table_name_offset, table_shared_offset;
	__u64 buffer_descriptors_pointer, buffer_count_pointer, buffer_descriptor_size;
	/* MyBEEntry and the fields in it; each is 0 if it is not wanted. */
	__u64 backend_entry_pointer;
	__u32 query_id_offset, database_offset, user_offset, backend_type_offset;
	__u32 application_offset, client_offset;
	__u32 stacks, frame_pointers;
	__u32 sites_by_caller;
	__u32 content_lock_offset, lock_manager_tranche;
	__u32 postmaster;      /* in the tracer's PID namespace, like every pid here */
	__u32 buffer_tranche;  /* BufferContent */
	__u32 counters;	       /* bit n: enum counter n is open */
	__u32 counters_pinned; /* they cannot be multiplexed, and their times cannot be read */
	__u32 cpus;
};

/* Clocks */

struct counter_reading {
	__u64 value, enabled, running;
};

/* A task's clocks at one moment. Only differences mean anything. */
struct mark {
	__u64 ns, cpu_ns;
	struct counter_reading counters[COUNTER_COUNT];
	__u64 counter_failures; /* twice those so far, + 1 if this reading failed too */
};

/* The programs' own cost */

enum meter {
	METER_EMULATED, /* probes on waits, by how the kernel gets past the probed instruction */
	METER_STEPPED,
	METER_SWITCH,
	METER_WAKING,
	METER_FAULT,
	METER_HOT, /* + enum hot_function_id. These are only counted. */
	METER_COUNT = METER_HOT + 2,
};

/* A prime, so that programs that take turns are timed alike. */
#define RUNS_PER_TIMING 61

struct meter_reading {
	__u64 runs, next_timed, timed_ns;
};

/* Who waits or holds, and for which object */

/* A field that is not wanted or not known is 0. */
struct identity {
	__u64 query_id;
	__u64 connection; /* a hash of the wanted parts of its struct connection */
	__u32 others;	  /* 1 in a row that there was no room to tell identities apart in */
	__u32 stack;
};

#define CONNECTIONS 4096

/* The start of a PgBackendStatus, and then its application_name. */
struct connection {
	__u64 changes_and_pid;
	__u32 backend_type;
	__u64 times[4];
	__u32 database, user;
	__u16 family, port; /* from here, a sockaddr */
	__u32 ipv4;
	__u64 ipv6[2];
	__u64 application[8];
};

#define STACK_DEPTH 32

struct stack {
	__u64 frames[STACK_DEPTH]; /* return addresses, innermost first, then zeroes */
	__u64 hash, pid;
};

struct buffer_tag {
	__u32 tablespace, database, relfilenode, fork, block;
};

#define LOCK_TAG_SIZE 16

/* Waits */

enum wait_kind {
	WAIT_S_LOCK,
	WAIT_SPIN_LOOP, /* any other caller of perform_spin_delay */
	WAIT_LWLOCK,
	WAIT_PROC_ARRAY_GROUP,
	WAIT_XACT_GROUP,
};

struct site_key {
	__u64 function, file; /* pointers into the server */
};

struct site_text {
	char function[SITE_TEXT_SIZE], file[SITE_TEXT_SIZE];
};

struct wait_key {
	__u64 address;
	struct site_key site;
	__u64 caller; /* s_lock's return address, where `site` is the same for every call */
	__u32 line;
	__u16 tranche;
	__u8 kind;
	__u8 folded;
	struct identity identity;
	struct buffer_tag page;
	__u16 epoch;
	__u16 cpu; /* + 1, or 0 in a row that all CPUs share */
};

struct wait_row {
	__u64 id; /* by which other maps refer to it: id % EPOCHS is its epoch */
	/* The buckets add up to the number of waits. Only spinlocks count their sleeps. */
	__u64 wait_ns, cpu_ns, max_ns, runqueue_ns, backoff_ns;
	__u64 spins, sleeps;
	__u64 impossible; /* waits whose spins and sleeps could not be true, and are left out */
	__u64 modes[MODE_COUNT];
	__u64 lower_bound, under_floor, hot_overlap;
	struct counter_reading counters[COUNTER_COUNT];
	__u32 pid; /* a waiter, to ask about names that are private to a process */
	__u32 buckets[HISTOGRAM_BUCKETS];
};

/* Wait events */

#define EVENT_ROW_USED (1ULL << 32)
#define EVENT_OF_AUXILIARY (1ULL << 33)

/* In an array: the shared rows, and then those of each CPU. The epochs alternate. */
struct event_row {
	__u64 key; /* a wait_event_info, with the bits above */
	__u64 ns, runqueue_ns, max_ns;
	__u32 buckets[HISTOGRAM_BUCKETS];
} __attribute__((aligned(CACHE_LINE)));

static inline __u32 event_rows_in_epoch(__u32 cpus)
{
	return SHARED_EVENT_ROWS + cpus * CPU_EVENT_ROWS;
}

/* Holders */

struct blamed_holder {
	struct identity identity;
	__u32 pid; /* 0: inferred */
	__u32 state : 8;
	__u32 inner_pid : 24; /* pids have 22 bits */
};

struct blame_key {
	__u64 row;
	struct blamed_holder blamed;
};

/* Waiting that one holder of an LWLock, or one leader of a group update, has caused. */
struct charge_key {
	__u64 queue; /* see queue_of() */
	__u32 epoch, tranche;
	struct blamed_holder blamed;
};

/* A group update has no address, and no lock lies as low as the number of its kind. */
static inline __u64 queue_of(const struct wait_key *key)
{
	return key->kind > WAIT_LWLOCK ? key->kind : key->address;
}

#define NO_TRANCHE (~0U) /* a spinlock */

/* A lock that a task took with it as it left its CPU. */
struct carried_lock {
	__u64 address;
	__u32 tranche;
	struct buffer_tag page;
};

/* Time for which a lock was held by a task that had no CPU. */
struct hold_key {
	struct carried_lock lock;
	struct identity identity;
	__u32 epoch, cpu;
};

struct hold_row {
	__u64 ns, pid;
};

struct tag_key {
	__u64 row;
	__u8 tag[LOCK_TAG_SIZE];
};

struct fault_key {
	__u64 address, epoch;
};

struct fault_row {
	__u64 faults, time_ns, pid;
};

enum code_kind {
	CODE_SECTION, /* runs with a spinlock held */
	CODE_CALL,    /* the return address of a call made with one held */
	CODE_FRAME,   /* a function that such a call can reach */
	CODE_SLEEP,   /* a function that is on the stack while a backend sleeps on its semaphore */
	CODE_KIND_COUNT,
};

#define CODE_ENTRIES 65536
#define CODE_SEARCH_STEPS 17

struct code_mapping {
	__u64 start, end, bias;
	__u32 first[CODE_KIND_COUNT], count[CODE_KIND_COUNT]; /* sorted runs of code entries */
};

#define MAX_MAPPINGS 32

/* The postmaster's, which every backend inherits, or those that one backend added. */
struct code_mappings {
	struct code_mapping mappings[MAX_MAPPINGS];
	__u64 count;
};

/* Hot functions */

enum hot_function_id {
	HOT_ACQUIRE,
	HOT_HASH_SEARCH,
};

/* Backends in one sampling window. The rows of the n-th have the epoch EPOCHS + n. */
#define WINDOW_BACKENDS 4

struct hot_key {
	__u64 address;
	__u64 epoch;
	__u16 tranche;
	__u8 function;
	__u8 folded;
	__u32 shared;
	union {
		char name[TABLE_NAME_SIZE];
		struct {
			struct identity identity;
			struct buffer_tag page;
		} acquire;
	};
};

struct hot_row {
	__u64 calls, blocked, cpu_ns;
	struct counter_reading counters[COUNTER_COUNT];
	__u64 pid;
};

/* Tasks */

struct blame {
	__u64 ns;
	struct blamed_holder blamed;
};

#define WAIT_BLAMES 8

struct wait {
	/* Not 0 while the wait is uncounted. Whoever exchanges it for 0 counts the wait. */
	__u64 ticket;
	struct wait_key key;
	struct mark begin;
	struct mark end; /* provisional; end.ns is 0 while the task is known to be waiting */
	__u64 hot_generation;

	__u64 status;	     /* the address of its SpinDelayStatus */
	__u64 earlier_spins; /* PostgreSQL restarts `spins` at each sleep */
	__u32 spins, sleeps;
	__u64 sleeps_unseen;	 /* before we saw it */
	__u8 tag[LOCK_TAG_SIZE]; /* LockManager */

	__u64 woken_at, resumed_at, runqueue_ns;
	__u64 blamed_until, backoff_ns;
	__u32 event; /* the backend's wait event, for a sleep on its semaphore */

	__u8 has_tag;
	__u8 mode;
	__u8 lower_bound;
	__u8 by_scheduler; /* no probe marks its end: it ends when the task gets its CPU back */
	__u8 slept;
	__u8 off_cpu_only;  /* it began as the task left its CPU, so the counters have no part in it
			     */
	__u8 woken_in_vain; /* its last wake-up did not take it off the wait list */
	__u8 spun_in_vain;  /* before it last left its CPU */
	__u8 in_queue;	    /* it is among the waiters that its lock's holders are charged for */
	struct blamed_holder cause; /* who held the spinlock when the waiter last left its CPU */
	struct blame blames[WAIT_BLAMES];
};

/* How a task spent the time for which it held a lock. */
struct hold {
	__u64 since;
	__u64 earlier_ns[HOLDER_RUNNING]; /* off a CPU between `since` and `off_start`, by state */
	__u64 off_start, woken, off_end;  /* its latest absence */
	__u64 state;			  /* from off_start until woken */
};

/* One absence of a spinlock's holder. It was in `blamed.state` until `woken`, and then preempted.
 */
struct absence {
	__u64 start, woken, end;
	struct blamed_holder blamed;
};

struct hot_frame {
	struct hot_key key;
	struct mark begin;
	__u64 stack;
	__u64 blocked;
};

/* Room to work in, for which the BPF stack is too small. */
struct unwinder {
	__u64 regs[PT_REGS_WORDS]; /* a pt_regs */
	struct stack stack;
};

#define HELD_LWLOCKS 4

/* The LWLocks and content locks that a task holds, as far as we follow them. */
struct held_locks {
	__u64 locks[HELD_LWLOCKS];
	__u64 lwlocks; /* how many of them are LWLocks, which come first */
};

#define HOT_DEPTH 2 /* a table's hash or match function may search another table */

/* A task's totals since we began to follow it. */
struct task_clocks {
	__u64 alive_ns, cpu_ns, runqueue_ns;
};

/* A system call that has slept uninterruptibly. It may do so many times in one wait for I/O. */
struct io_call {
	__u64 signature, began, ended;
	__u32 event;
};

/* What every context switch touches comes first, up to wait.ticket, to spare cache misses. */
struct task_state {
	/* Other CPUs read these two in this order, and so can see too little but never too much. */
	__u64 cpu_ns;
	__u64 on_since; /* 0 while off a CPU */

	__u64 off_since;
	__u64 run_delay; /* the scheduler's total, as the task last left a CPU */
	__u64 born;	 /* when we began to follow it */
	__u64 switches;
	__u64 client_stack; /* its stack pointer while it awaits its client */
	__u64 spinlock;	    /* the one under which its absence is published */
	__u64 fault_ip;
	__u32 event; /* its wait event, if it left its CPU `asleep` */
	__u8 held_count;
	__u8 absence; /* enum holder_state: why it last left a CPU, or HOLDER_UNKNOWN */
	__u8 asleep;
	__u8 event_assumed; /* from `client_stack`, and not read */
	__u8 in_io_call;
	__u8 auxiliary;	  /* its time is not backend time */
	__u8 calibrating; /* the tracer itself */
	__u8 in_probe;	  /* uprobe programs can be preempted */
	__u8 metered;	  /* the counters were read when it left its CPU */
	__u8 exited;
	__u64 woken_at; /* when its last absence became a wait for a CPU */
	struct wait wait;

	__u32 pid;
	__u32 inner_pid; /* in its own PID namespace, or 0 if that is the tracer's */
	__u64 proc;	 /* its PGPROC; 0 until its first sleep, or if the layout is not known */
	__u64 proc_number;
	__u64 runqueue_before;
	struct counter_reading offsets[COUNTER_COUNT]; /* its own count - its CPU's count */
	__u64 counter_failures;

	/* See bpf/trace/cut.h. */
	__u64 cut_ns;
	struct task_clocks at_cut, counted;
	__u64 absent_until; /* its absences are counted up to here */

	struct io_call io_call;
	__u64 event_address;
	__u64 fault_start;
	__u64 posted_at;	  /* when its semaphore was posted, until it next gets a CPU */
	__u64 earlier_arrival;	  /* when it got the CPU that it last left */
	__u64 entry, application; /* the addresses of its PgBackendStatus and its name, or 0 */
	struct identity holder;	  /* as it last left a CPU with a lock */
	struct carried_lock held[HELD_LWLOCKS];
	struct hold holds[HELD_LWLOCKS];

	__u64 hot_depth;
	struct hot_frame hot[HOT_DEPTH];

	/* Room to work in. The second unwinder is for uprobes, which the hooks can interrupt. */
	struct absence new_absence;
	struct hold new_hold;
	struct held_locks found;
	struct unwinder unwinders[2];
	struct connection connection; /* a hook that interrupts a uprobe writes the same bytes */
};

/* The listing writes one for each process of the server. */
struct process_entry {
	struct wait_key wait;
	__u64 wait_ns;			     /* 0 if it is not waiting */
	__u64 alive_ns, cpu_ns, runqueue_ns; /* since we began to follow it */
	__u64 off_ns;		/* since it last left a CPU, or since we began to follow it */
	__u64 added_code_pages; /* beyond the postmaster's: it has loaded a library */
	__u64 event_ns;		/* for how long it has been in `event` */
	__u32 event;		/* its wait_event_info, if it is asleep */
	__u32 pid, inner_pid;
	__u32 sleeps;
	__u8 lower_bound;
	__u8 auxiliary;
	__u8 in_event; /* it slept, and has not had a CPU since */
	__u8 asleep;   /* neither on a CPU nor waiting for one */
};

/* What the probes read all the time, and what changes seldom. */
struct trace_control {
	/* A listing sets these four as it makes a cut. */
	__u64 cut_ns;
	__u64 epoch;
	__u32 armed, was_armed;

	__u64 postmaster; /* the address of its task_struct; the first listing finds it */
	__s64 scheduler_clock_offset; /* ktime - that clock. It drifts. */
	__u32 stacks_mislead;	      /* another wait event has been seen with a `client_stack` */
	__u32 cut_wanted, armed_wanted;
	__u64 floor_ns;
	__u64 hot_generation; /* odd while hot probes are attached */
	__u64 faults_since;   /* page faults have been followed since then */
	__u64 holder_lost_at; /* when an absence last ended that no waiter could have seen */
	__u32 window[WINDOW_BACKENDS];
	__u32 hot_exact;
	__u32 private_mappings; /* some backend has loaded a library of its own */

	/* Not 0: those maps have rows to take. */
	__u8 waited[EPOCHS], tagged[EPOCHS], blamed[EPOCHS], charged[EPOCHS], held[EPOCHS],
		faulted[EPOCHS];

	__u32 wait_rows[EPOCHS] __attribute__((aligned(CACHE_LINE))); /* shared ones */
	__u32 hot_rows[EPOCHS + WINDOW_BACKENDS];
};

/* What the server's processes did in one epoch. */
struct epoch_clocks {
	struct task_clocks backends;
	__u64 cpu_ns; /* with the auxiliaries */
};

/* What the probes add up outside any row. */
struct trace_totals {
	__u64 lost[LOST_COUNT];
	__u64 forks;
	struct epoch_clocks clocks[EPOCHS];
} __attribute__((aligned(CACHE_LINE)));

#endif
