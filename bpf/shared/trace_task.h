/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What the tracer's programs keep for each process of the server. */
#ifndef BPF_SHARED_TRACE_TASK_H
#define BPF_SHARED_TRACE_TASK_H

#include "bpf/shared/arch/registers.h"
#include "bpf/shared/trace_rows.h"

/* A task's clocks at one moment. Only differences mean anything. */
struct mark {
	__u64 ns, cpu_ns;
	struct counter_reading counters[COUNTER_COUNT];
	__u64 counter_failures; /* twice those so far, + 1 if this reading failed too */
};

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
	__u64 attempt_ip;    /* the probe before its latest exchange */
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
	__u8 off_cpu_only;  /* it began as the task left its CPU, so no counter ran in it */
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

/* One absence of a spinlock's holder: in `blamed.state` until `woken`, and then preempted. */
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
	__u64 main_lwlocks; /* its MainLWLockArray, once that has been read */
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

#endif
