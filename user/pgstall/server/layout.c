// SPDX-License-Identifier: MIT
/* Everything that differs between major versions. */
#include "layout.h" /* not "server/...": a test compiles this file into an extension */

/* The numbers of B_BACKEND, B_AUTOVAC_WORKER and B_BG_WORKER; B_INVALID is 0 in every version. */
#define TYPES(backend, autovacuum, worker)                                                         \
	(1U | 1U << (backend) | 1U << (autovacuum) | 1U << (worker))

static const char *const types_13[] = {
	"not initialized",
	"autovacuum launcher",
	"autovacuum worker",
	"client backend",
	"background worker",
	"background writer",
	"checkpointer",
	"startup",
	"walreceiver",
	"walsender",
	"walwriter",
	"archiver",
	"stats collector",
	"logger",
	NULL,
};

static const char *const types_15[] = {
	"not initialized",
	"autovacuum launcher",
	"autovacuum worker",
	"client backend",
	"background worker",
	"background writer",
	"checkpointer",
	"startup",
	"walreceiver",
	"walsender",
	"walwriter",
	"archiver",
	"logger",
	NULL,
};

static const char *const types_16[] = {
	"not initialized",    "archiver",	"autovacuum launcher",
	"autovacuum worker",  "client backend", "background worker",
	"background writer",  "checkpointer",	"logger",
	"standalone backend", "startup",	"walreceiver",
	"walsender",	      "walwriter",	NULL,
};

static const char *const types_17[] = {
	"not initialized",
	"client backend",
	"autovacuum launcher",
	"autovacuum worker",
	"background worker",
	"walsender",
	"slotsync worker",
	"standalone backend",
	"archiver",
	"background writer",
	"checkpointer",
	"startup",
	"walreceiver",
	"walsummarizer",
	"walwriter",
	"logger",
	NULL,
};

static const char *const types_18[] = {
	"not initialized",
	"client backend",
	"dead-end client backend",
	"autovacuum launcher",
	"autovacuum worker",
	"background worker",
	"walsender",
	"slotsync worker",
	"standalone backend",
	"archiver",
	"background writer",
	"checkpointer",
	"io worker",
	"startup",
	"walreceiver",
	"walsummarizer",
	"walwriter",
	"logger",
	NULL,
};

static const char *const types_19[] = {
	"unrecognized",
	"client backend",
	"dead-end client backend",
	"autovacuum launcher",
	"autovacuum worker",
	"background worker",
	"walsender",
	"slotsync worker",
	"standalone backend",
	"archiver",
	"background writer",
	"checkpointer",
	"io worker",
	"startup",
	"walreceiver",
	"walsummarizer",
	"walwriter",
	"syslogger",
	NULL,
};

static const struct layout layouts[NEWEST_MAJOR - OLDEST_MAJOR + 1] = {
	{ 13, 48, 0, false, false, TYPES(3, 2, 4),
	  .proc_array_group_update = "ProcArrayGroupUpdate",
	  .proc = { 856, 52, 684, 78, 80, 160, 672, 688, 48, 736, 0, 0, 0, 816 }, .entry_idle = 1,
	  .checkpoint_time = 104, .proc_count = 16, .lwlock_exclusive = 1 << 24, .entry_size = 424,
	  .entry_query_id = 0, .content_lock = 36, .ipc = { 31, 41, 0 },
	  .backend_types = types_13 },
	{ 14, 48, 0, true, false, TYPES(3, 2, 4), .proc_array_group_update = "ProcArrayGroupUpdate",
	  .proc = { 880, 64, 712, 94, 96, 184, 700, 716, 60, 760, 441, 52, 145, 840 },
	  .entry_idle = 1, .checkpoint_time = 104, .proc_count = 32, .lwlock_exclusive = 1 << 24,
	  .entry_size = 432, .entry_query_id = 424, .content_lock = 36, .ipc = { 34, 46, 6 },
	  .backend_types = types_13 },
	{ 15, 48, 0, true, false, TYPES(3, 2, 4), .proc_array_group_update = "ProcArrayGroupUpdate",
	  .proc = { 880, 64, 712, 94, 96, 184, 700, 716, 60, 760, 441, 52, 148, 840 },
	  .entry_idle = 1, .checkpoint_time = 104, .proc_count = 32, .lwlock_exclusive = 1 << 24,
	  .entry_size = 432, .entry_query_id = 424, .content_lock = 36, .ipc = { 36, 50, 8 },
	  .backend_types = types_15 },
	{ 16, 48, 0, true, false, TYPES(4, 3, 5), .proc_array_group_update = "ProcArrayGroupUpdate",
	  .proc = { 880, 64, 712, 94, 96, 184, 700, 716, 60, 760, 441, 52, 148, 840 },
	  .entry_idle = 1, .checkpoint_time = 104, .proc_count = 32, .lwlock_exclusive = 1 << 24,
	  .entry_size = 432, .entry_query_id = 424, .content_lock = 36, .ipc = { 38, 52, 8 },
	  .spin_delay_event = 6, .backend_types = types_16 },
	{ 17, 53, 56, true, false, TYPES(1, 3, 4),
	  .proc_array_group_update = "ProcarrayGroupUpdate",
	  .proc = { 888, 60, 712, 90, 92, 184, 700, 716, 72, 768, 441, 52, 148, 848 },
	  .entry_idle = 1, .checkpoint_time = 104, .proc_count = 32, .lwlock_exclusive = 1 << 24,
	  .entry_size = 432, .entry_query_id = 424, .content_lock = 36, .ipc = { 41, 56, 8 },
	  .spin_delay_event = 6, .backend_types = types_17 },
	{ 18, 54, 56, true, true, TYPES(1, 4, 5), .proc_array_group_update = "ProcarrayGroupUpdate",
	  .proc = { 832, 60, 712, 90, 92, 184, 700, 716, 72, 768, 441, 52, 148, 792 },
	  .entry_idle = 2, .checkpoint_time = 104, .proc_count = 32, .lwlock_exclusive = 1 << 18,
	  .entry_size = 440, .entry_query_id = 424, .content_lock = 48, .ipc = { 41, 56, 8 },
	  .spin_delay_event = 6, .backend_types = types_18 },
	{ 19,
	  58,
	  56,
	  true,
	  true,
	  TYPES(1, 4, 5),
	  .proc_array_group_update = "ProcarrayGroupUpdate",
	  .proc = { 896, 24, 856, 360, 364, 480, 808, 820, 56, 752, 69, 60, 48, 384 },
	  .entry_idle = 2,
	  .checkpoint_time = 112,
	  .proc_count = 32,
	  .lwlock_exclusive = 1 << 18,
	  .entry_size = 440,
	  .entry_query_id = 424,
	  .content_lock = 24,
	  .ipc = { 41, 61, 8 },
	  .spin_delay_event = 7,
	  .backend_types = types_19,
	  .own_content_locks = true,
	  .statements_extra = 120 },
};

const struct layout *layout_of(int major)
{
	if (major < OLDEST_MAJOR || major > NEWEST_MAJOR)
		major = NEWEST_MAJOR;
	return &layouts[major - OLDEST_MAJOR];
}
