// SPDX-License-Identifier: MIT
/* The loop around a tracer: clocks, signals and the progress line. */
#include "pgstall/cmd/session.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/units.h"
#include "base/util.h"
#include "pgstall/cmd/budget.h"
#include "pgstall/cmd/login.h"
#include "pgstall/report/describe.h"

/* Ending an interval waits for running probes, which takes some tens of milliseconds. */
#define SHORTEST_INTERVAL_NS (100 * NS_PER_MS)

#define SIBLINGS_NAMED 4
#define WARNING_PERIOD_NS (10 * NS_PER_S)

struct session {
	const struct session_options *options;
	const struct session_view *view;
	struct cluster cluster;
	struct tracer *tracer;
	struct login login;
	int signal_fd;
	uint64_t start_ns, warned_ns, crash_restarts;
	bool progress_shown;
};

int session_take(struct session_options *options, int option, const char *value,
		 struct error *error)
{
	int choice;

	switch (option) {
	case 'd':
		return duration_parse("-d", value, &options->duration_ns, error);
	case 'i':
		if (duration_parse("-i", value, &options->interval_ns, error))
			return -1;
		if (options->interval_ns < SHORTEST_INTERVAL_NS)
			return error_usage(error, "-i %s is too short; give 100ms or more", value);
		return 0;
	case OPTION_HOT:
		choice = parse_choice("--hot", value, hot_mode_names, HOT_MODE_COUNT, error);
		options->tracer.hot = choice;
		return choice < 0 ? -1 : 0;
	case OPTION_WAITS:
		choice = parse_choice("--waits", value, wait_counting_names, WAIT_COUNTING_COUNT,
				      error);
		options->tracer.exact_waits = choice == WAITS_EXACT;
		return choice < 0 ? -1 : 0;
	case OPTION_MAX_OVERHEAD:
		options->budget_given = true;
		return budget_parse("--max-overhead", value, &options->tracer.max_overhead, error);
	case OPTION_BY:
		choice = parse_choice("--by", grouping_word(value), grouping_names, GROUPING_COUNT,
				      error);
		options->tracer.by = choice;
		return choice < 0 ? -1 : 0;
	case OPTION_DSN:
		login_claim();
		options->dsn = value;
		return 0;
	case OPTION_QUERY_TEXT:
		options->query_text = true;
		return 0;
	case OPTION_EVENT:
		options->tracer.events[COUNTER_EVENT] = value;
		return 0;
	case OPTION_CYCLE_EVENT:
		options->tracer.events[COUNTER_CYCLES] = value;
		return 0;
	case OPTION_STALL_EVENT:
		options->tracer.events[COUNTER_STALLED] = value;
		return 0;
	default:
		return target_take(&options->target, option, value, error);
	}
}

static void warn_of_exact(const struct cluster *cluster)
{
	pid_t pids[SIBLINGS_NAMED];
	size_t count = cluster_siblings(cluster, pids, ARRAY_SIZE(pids)), length = 0;
	char list[SIBLINGS_NAMED * 16] = "";

	say("warning: --hot exact probes every call, and can cost two thirds of the throughput or more");
	for (size_t i = 0; i < MIN(count, ARRAY_SIZE(pids)); i++)
		length += snprintf(list + length, sizeof(list) - length, "%s%d", i ? ", " : "",
				   pids[i]);
	if (count)
		say("warning: other clusters run the same binary and will slow down too: pid %s%s",
		    list, count > ARRAY_SIZE(pids) ? " and more" : "");
}

static void progress_show(struct session *session)
{
	const struct snapshot *snapshot = tracer_peek(session->tracer);
	uint64_t duration_ns = session->options->duration_ns, waits = 0;
	const struct lock_row *row;

	/* A job in the background must not write over the shell's prompt. */
	if (session->view->on_start || !isatty(STDERR_FILENO) ||
	    (tcgetpgrp(STDERR_FILENO) > 0 && tcgetpgrp(STDERR_FILENO) != getpgrp()))
		return;
	for_each_row(row, snapshot->locks)
		waits += row->waits.count;
	fprintf(stderr, "\r%.1fs%s%s: %s waits; Ctrl-C reports now\033[K",
		(double)(clock_ns(CLOCK_MONOTONIC) - session->start_ns) / NS_PER_S,
		duration_ns ? " of " : "", duration_ns ? format_ns((double)duration_ns).text : "",
		format_count((double)waits).text);
	session->progress_shown = true;
}

static void progress_clear(struct session *session)
{
	if (session->progress_shown)
		fputs("\r\033[K", stderr);
	session->progress_shown = false;
}

/* `prefix` is for standard error. */
static void session_tell(struct session *session, const char *prefix, const char *text)
{
	progress_clear(session);
	if (session->view->on_warning)
		session->view->on_warning(text, session->view->context);
	else
		say("%s%s", prefix, text);
}

static void warn_of_panic(struct session *session)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	struct open_wait wait;
	char text[1024];

	if ((session->warned_ns && now - session->warned_ns < WARNING_PERIOD_NS) ||
	    !tracer_stuck_wait(session->tracer, &wait))
		return;
	session->warned_ns = now;
	snprintf(
		text, sizeof(text),
		"pid %s is heading for a stuck-spinlock PANIC, which restarts the server: it has waited %s%s for %s, %s; `pgstall blockers` shows the holder",
		format_pid(wait.pid, wait.inner_pid).text, wait.lower_bound ? "over " : "",
		format_ns((double)wait.wait_ns).text, lock_label(&wait.key).text,
		lock_place(&wait.key).text);
	session_tell(session, "warning: ", text);
}

/* The gravest comes last, since a live view shows only one. */
static void tell_news(struct session *session)
{
	uint64_t restarts = server_crash_restarts(tracer_server(session->tracer));
	char text[256];

	if (budget_news(session->tracer, text, sizeof(text)))
		session_tell(session, "", text);
	if (restarts != session->crash_restarts)
		session_tell(
			session, "warning: ",
			"the server restarted after a crash, and the trace goes on; see its log");
	session->crash_restarts = restarts;
	warn_of_panic(session);
}

/* Returns whether a signal, the view or the server's exit ended the trace first. */
static bool session_sleep(const struct session *session, uint64_t until_ns)
{
	const struct session_view *view = session->view;
	struct pollfd fds[] = { { session->signal_fd, POLLIN, 0 },
				{ session->cluster.pidfd, POLLIN, 0 },
				{ view->on_input ? view->input_fd : -1, POLLIN, 0 } };
	uint64_t left;

	do {
		uint64_t now = clock_ns(CLOCK_MONOTONIC);
		struct timespec timeout;
		int ready;

		left = until_ns - MIN(until_ns, now);
		timeout = (struct timespec){ (time_t)(left / NS_PER_S), (long)(left % NS_PER_S) };
		ready = ppoll(fds, ARRAY_SIZE(fds), &timeout, NULL);
		if (ready > 0 && (fds[0].revents || fds[1].revents))
			return true;
		if (ready && view->on_input && view->on_input(view->context))
			return true;
	} while (left);
	return false;
}

static int session_report(struct session *session, bool last, struct error *error)
{
	struct snapshot snapshot;
	int result;

	progress_clear(session);
	if (tracer_snapshot(session->tracer, last, &snapshot, error))
		return -1;
	if (last && snapshot.server_exited && !session->view->on_start)
		say("the server (pid %d) exited; reporting what was gathered",
		    session->cluster.pid);
	tell_news(session);
	login_name(&session->login, &snapshot, last);
	result = session->view->on_snapshot(&snapshot, last, session->view->context, error);
	snapshot_clear(&snapshot);
	return result;
}

static int session_loop(struct session *session, struct error *error)
{
	uint64_t duration = session->options->duration_ns, interval = session->options->interval_ns;
	uint64_t end = duration ? session->start_ns + duration : UINT64_MAX;
	uint64_t report = interval ? session->start_ns + interval : UINT64_MAX;

	for (;;) {
		uint64_t boundary = MIN(end, report), due = tracer_due_ns(session->tracer), now;

		/* A poll takes time, and one just before a boundary would make that late. */
		if (session_sleep(session, due + SHORTEST_INTERVAL_NS < boundary ? due : boundary))
			break;
		now = clock_ns(CLOCK_MONOTONIC);
		if (now >= end)
			break;
		if (now < report) {
			if (tracer_poll(session->tracer, error))
				return -1;
			tell_news(session);
			login_ask(&session->login, tracer_peek(session->tracer));
			progress_show(session);
			continue;
		}
		if (session_report(session, false, error))
			return -1;
		/* After a pause, the report that spans it stands for the intervals missed. */
		report += interval * ((now - report) / interval + 1);
	}
	return session_report(session, true, error);
}

sigset_t stop_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	return signals;
}

void say_tracing(const struct cluster *cluster)
{
	say("tracing PostgreSQL %s, pid %s (%s)", cluster->version,
	    format_pid(cluster->pid, cluster->inner_pid).text, cluster->data_dir);
}

int stop_signals_watch(struct error *error)
{
	sigset_t signals = stop_signals();
	int fd;

	sigprocmask(SIG_BLOCK, &signals, NULL);
	fd = signalfd(-1, &signals, SFD_CLOEXEC);
	return fd < 0 ? error_set(error, "cannot watch for signals: %s", strerror(errno)) : fd;
}

static int session_trace(struct session *session, struct error *error)
{
	const struct session_options *options = session->options;
	const struct session_view *view = session->view;
	int result = -1;

	session->start_ns = clock_ns(CLOCK_MONOTONIC);
	session->login.query_text = options->query_text;
	if (login_attach(&session->login, tracer_server(session->tracer), error))
		return -1;
	if (view->on_attach)
		view->on_attach(&session->cluster, view->context);
	say_tracing(&session->cluster);
	if (!view->on_start || !view->on_start(view->context, error))
		result = session_loop(session, error);
	progress_clear(session);
	return result;
}

int session_run(const struct session_options *options, const struct session_view *view,
		struct error *error)
{
	struct session session = { .options = options, .view = view };
	struct tracer_options tracer = options->tracer;
	int result = -1;

	if (!options->budget_given && budget_default(tracer.hot, &tracer.max_overhead, error))
		return -1;
	if (options->query_text && !options->dsn)
		return error_usage(
			error,
			"--query-text needs a login; add --dsn, such as --dsn user=postgres");
	if (target_find(&options->target, &session.cluster, error))
		return -1;
	if (options->tracer.hot == HOT_EXACT)
		warn_of_exact(&session.cluster);
	session.signal_fd = stop_signals_watch(error);
	if (session.signal_fd >= 0 &&
	    !login_start(&session.login, options->dsn, session.cluster.pid, error))
		session.tracer = tracer_open(&session.cluster, &tracer, error);
	if (session.tracer) {
		result = session_trace(&session, error);
		tracer_close(session.tracer);
	}
	login_close(&session.login);
	if (session.signal_fd >= 0)
		close(session.signal_fd);
	cluster_close(&session.cluster);
	return result;
}
