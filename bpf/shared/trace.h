/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* How user space steers the tracer's programs, and what it reads back besides their rows. */
#ifndef BPF_SHARED_TRACE_H
#define BPF_SHARED_TRACE_H

#include "bpf/shared/trace_settings.h"
#include "bpf/shared/trace_task.h"

/* The parts of the programs' own cost. */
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
	__u32 kernel_pid; /* in the first PID namespace */
	__u32 sleeps;
	__u8 lower_bound;
	__u8 auxiliary;
	__u8 in_event; /* it slept, and has not had a CPU since */
	__u8 asleep;   /* neither on a CPU nor waiting for one */
};

#define KNOWN_PROCESSES 4096

/* The only processes that the next listing is to visit. With none, it looks for them. */
struct known_processes {
	__u32 count;
	__u32 pids[KNOWN_PROCESSES]; /* each a `kernel_pid` */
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
