// SPDX-License-Identifier: MIT
/* The names of the categories that the probes count by. */
#include "pgstall/model/terms.h"

const char *const wait_mode_names[MODE_COUNT] = {
	[MODE_EXCLUSIVE] = "exclusive",
	[MODE_SHARED] = "shared",
	[MODE_UNTIL_FREE] = "until_free",
	[MODE_UNKNOWN] = "unknown",
	[MODE_SHARE_EXCLUSIVE] = "share_exclusive",
};

const char *const holder_state_names[HOLDER_STATE_COUNT] = {
	[HOLDER_PREEMPTED] = "preempted", [HOLDER_THROTTLED] = "throttled",
	[HOLDER_FAULTING] = "faulting",	  [HOLDER_SLEEPING] = "sleeping",
	[HOLDER_STOPPED] = "stopped",	  [HOLDER_RUNNING] = "running",
	[HOLDER_UNKNOWN] = "unknown",
};

const char *const counter_names[COUNTER_COUNT] = {
	[COUNTER_CYCLES] = "cycles",
	[COUNTER_STALLED] = "stalled_cycles",
	[COUNTER_EVENT] = "event",
};

const char *const loss_names[LOST_COUNT] = {
	[LOST_TASK_STATE] = "task_state",
	[LOST_SWITCHES] = "switches",
	[LOST_WAIT_TABLE] = "wait_table",
	[LOST_HOLDER_TABLE] = "holder_table",
	[LOST_TAG_TABLE] = "tag_table",
	[LOST_STACK_TABLE] = "stack_table",
	[LOST_FAULT_TABLE] = "fault_table",
	[LOST_HOT_TABLE] = "hot_table",
	[LOST_HOT_UNMATCHED] = "hot_unmatched",
	[LOST_HOT_WINDOWS] = "hot_windows",
	[LOST_MEMORY_READS] = "memory_reads",
	[LOST_COUNTER_READS] = "counter_reads",
	[LOST_IMPOSSIBLE_VALUES] = "impossible_values",
	[LOST_SAMPLES] = "samples",
	[LOST_MAP_READS] = "map_reads",
	[LOST_EVENT_TABLE] = "event_table",
};
