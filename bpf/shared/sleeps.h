/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What the probes must know about the server to name a sleep; shared with user space. */
#ifndef BPF_SHARED_SLEEPS_H
#define BPF_SHARED_SLEEPS_H

#include <linux/types.h>

#define LWLOCK_STRIDE 128 /* in MainLWLockArray */

/* Run-time addresses of variables, and offsets. Whatever is not known is 0. */
struct sleep_settings {
	/* A backend's wait event lies at this offset from where that pointer points. */
	__u64 event_pointer, event_offset;

	__u64 lwlocks_pointer; /* &MainLWLockArray */
	__u32 individual_locks;

	__u32 proc_size;
	__u64 proc_pointer, procs_pointer; /* &MyProc, &ProcGlobal */

	/* The bytes of a PGPROC that are set while it is queued. lwWaitMode follows the first. */
	__u32 lwlock_flag, proc_array_flag, xact_flag;

	__u32 proc_array_event, xact_event, spin_delay_event;
	__u32 own_content_locks;
};

#endif
