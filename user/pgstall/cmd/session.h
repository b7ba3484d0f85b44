/* SPDX-License-Identifier: MIT */
/* Runs a tracer until its time is up, a signal comes or, unless it follows, the server exits. */
#ifndef CMD_SESSION_H
#define CMD_SESSION_H

#include <signal.h>

#include "pgstall/cmd/cli.h"
#include "pgstall/trace/tracer.h"

struct session_options {
	struct target target;
	struct tracer_options tracer;
	const char *dsn;
	bool budget_given;
	uint64_t duration_ns; /* 0: until stopped */
	uint64_t interval_ns; /* 0: one snapshot, at the end */
};

enum session_option {
	OPTION_HOT = 256,
	OPTION_WAITS,
	OPTION_MAX_OVERHEAD,
	OPTION_BY,
	OPTION_DSN,
	OPTION_QUERY_TEXT,
	OPTION_SAMPLE_RATE,
	OPTION_EVENT,
	OPTION_CYCLE_EVENT,
	OPTION_STALL_EVENT,
	OPTION_FIRST_FREE, /* for a command's own */
};

#define SESSION_SHORT_OPTIONS TARGET_SHORT_OPTIONS "d:i:"

/* clang-format off */
#define PROBE_OPTIONS \
	{ "hot", required_argument, NULL, OPTION_HOT }, \
	{ "waits", required_argument, NULL, OPTION_WAITS }, \
	{ "max-overhead", required_argument, NULL, OPTION_MAX_OVERHEAD }, \
	{ "sample-rate", required_argument, NULL, OPTION_SAMPLE_RATE }, \
	{ "event", required_argument, NULL, OPTION_EVENT }, \
	{ "cycle-event", required_argument, NULL, OPTION_CYCLE_EVENT }, \
	{ "stall-event", required_argument, NULL, OPTION_STALL_EVENT }

#define PROBE_HELP \
	"      --hot MODE          LWLockAcquire and hash lookups: sampled (default), exact or off\n" \
	"      --waits MODE        LWLock waits: sleeps (default), or exact, which costs more and\n" \
	"                          also counts those that never left the CPU\n" \
	"      --max-overhead PCT  over this share of the server's CPU time, drop hot sampling,\n" \
	"                          then page faults; or off (default: 2, but off with --hot exact)\n" \
	"      --sample-rate HZ    samples a second on each CPU, for the profile and hold times;\n" \
	"                          or off (default: as many as cost about 0.2%)\n" \
	"      --event NAME        also count this perf event for each lock and table\n" \
	"      --cycle-event NAME  the perf event for cycles (default: the PMU's, else the TSC)\n" \
	"      --stall-event NAME  the perf event for stalled cycles (default: by processor)\n"

#define SESSION_OPTIONS \
	TARGET_OPTIONS, \
	{ "duration", required_argument, NULL, 'd' }, \
	{ "interval", required_argument, NULL, 'i' }, \
	{ "by", required_argument, NULL, OPTION_BY }, \
	{ "dsn", required_argument, NULL, OPTION_DSN }, \
	{ "query-text", no_argument, NULL, OPTION_QUERY_TEXT }, \
	PROBE_OPTIONS

#define SESSION_HELP \
	TARGET_HELP \
	"  -d, --duration TIME     stop after 10, 10s, 2m, 500ms... (default: at Ctrl-C)\n" \
	"  -i, --interval TIME     one report each interval\n" \
	"      --by WHAT           lock (default), class, query, database, user, application,\n" \
	"                          client, backend (also called pid) or caller\n" \
	"      --dsn DSN           log in, read-only, to name relations, databases and users\n" \
	"      --query-text        show the text of statements, without their constants\n" \
	PROBE_HELP
/* clang-format on */

int session_take(struct session_options *options, int option, const char *value,
		 struct error *error);

struct session_view {
	void *context;
	/*
	 * Whether to follow the cluster through restarts. The snapshot that ends with the server is
	 * then not `last`, and there is no `last` one if the session ends in the gap.
	 */
	bool follows;
	/* Both are optional, and come around each trace. `cluster` is open in between. */
	int (*on_attach)(const struct cluster *cluster, void *context, struct error *error);
	void (*on_detach)(void *context);
	/* To keep the snapshot, copy the struct and zero the original. */
	int (*on_snapshot)(struct snapshot *snapshot, bool last, void *context,
			   struct error *error);

	/*
	 * For a view that has the terminal to itself, from when on_start returns. on_input is
	 * called when `input_fd` is readable or a signal handler has run, and returns true to stop.
	 */
	int (*on_start)(void *context, struct error *error);
	int input_fd;
	bool (*on_input)(void *context);
	void (*on_warning)(const char *text, void *context);
};

/* SIGINT and SIGTERM. A session blocks them, and leaves pending the one that ended it. */
sigset_t stop_signals(void);

/* Blocks them and returns a descriptor that becomes readable with them, or -1. */
int stop_signals_watch(struct error *error);

/* Says that the probes are live, in the line that scripts wait for. */
void say_tracing(const struct cluster *cluster);

int session_run(const struct session_options *options, const struct session_view *view,
		struct error *error);

#endif
