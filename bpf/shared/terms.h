/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The categories that the probes count by and the reports name. */
#ifndef BPF_SHARED_TERMS_H
#define BPF_SHARED_TERMS_H

enum wait_mode {
	MODE_EXCLUSIVE, /* these three are PostgreSQL's LWLockMode */
	MODE_SHARED,
	MODE_UNTIL_FREE,
	MODE_UNKNOWN,
	MODE_SHARE_EXCLUSIVE, /* of a content lock, from 19 */
	MODE_COUNT,
};

enum holder_state {
	HOLDER_PREEMPTED,
	HOLDER_THROTTLED,
	HOLDER_FAULTING,
	HOLDER_SLEEPING,
	HOLDER_STOPPED,
	HOLDER_RUNNING, /* those before it are not making progress */
	HOLDER_UNKNOWN,
	HOLDER_STATE_COUNT,
};

enum counter {
	COUNTER_CYCLES,
	COUNTER_STALLED,
	COUNTER_EVENT,
	COUNTER_COUNT,
};

/* Every way in which an event can be dropped. */
enum loss {
	LOST_TASK_STATE,
	LOST_SWITCHES,
	LOST_WAIT_TABLE,
	LOST_HOLDER_TABLE,
	LOST_FAULT_TABLE,
	LOST_TAG_TABLE,
	LOST_STACK_TABLE,
	LOST_HOT_TABLE,
	LOST_HOT_UNMATCHED,
	LOST_HOT_WINDOWS,
	LOST_MEMORY_READS,
	LOST_COUNTER_READS,
	LOST_IMPOSSIBLE_VALUES,
	LOST_SAMPLES,
	LOST_MAP_READS,
	LOST_EVENT_TABLE,
	LOST_COUNT,
};

#endif
