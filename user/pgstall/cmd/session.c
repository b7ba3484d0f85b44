// SPDX-License-Identifier: MIT
/* The loop around a tracer: clocks, signals and the progress line, and restarts of the server. */
#include "pgstall/cmd/session.h"

#include <errno.h>
#include <malloc.h>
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
#include "pgstall/trace/priority.h"

/* Ending an interval waits for running probes, which takes some tens of milliseconds. */
#define SHORTEST_INTERVAL_NS (100 * NS_PER_MS)

#define HIGHEST_SAMPLE_HZ 10000

#define SIBLINGS_NAMED 4
#define WARNING_PERIOD_NS (10 * NS_PER_S)

/*
 * Looking for a server is cheap, and what follows a restart is worth seeing. Failing to attach is
 * not cheap, and seldom mends itself.
 */
#define QUICK_SEARCH_NS (200 * NS_PER_MS)
#define QUICK_SEARCHES 150
#define SEARCH_NS NS_PER_S
#define LONGEST_RETRY_NS (15 * NS_PER_S)

enum outcome {
	SESSION_FAILED = -1,
	SESSION_GOES_ON,
	SESSION_ENDED,
	SESSION_DETACHED, /* the server has exited, or the tracer has failed and set the error */
};

struct session {
	const struct session_options *options;
	const struct session_view *view;
	struct tracer_options tracer_options;
	struct cluster cluster; /* closed during a gap */
	struct tracer *tracer;
	struct login login;
	int signal_fd;
	uint64_t start_ns, warned_ns, crash_restarts;
	bool progress_shown;

	uint64_t end_ns;   /* by CLOCK_MONOTONIC, as is `start_ns`, which is of the latest attach */
	uint64_t seen_ns;  /* since 1970: the end of the last snapshot */
	bool gap_is_open;  /* no snapshot has told of the gap since then */
	bool gap_restarts; /* the postmaster exited in it */
	char complaint[sizeof(((struct error *)0)->text)];
};

static int sample_rate_parse(const char *value, int *hz, struct error *error)
{
	long count = -1;

	if (strcmp(value, "off") != 0 &&
	    parse_count("--sample-rate", value, HIGHEST_SAMPLE_HZ, &count, error))
		return -1;
	*hz = (int)count;
	return 0;
}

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
		options->tracer.query_text = true;
		return 0;
	case OPTION_SAMPLE_RATE:
		return sample_rate_parse(value, &options->tracer.sample_hz, error);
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

/* A signal or the view can end the session first, and the server can exit. */
static enum outcome session_sleep(const struct session *session, uint64_t until_ns)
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
		if (ready > 0 && fds[0].revents)
			return SESSION_ENDED;
		if (ready > 0 && fds[1].revents)
			return view->follows ? SESSION_DETACHED : SESSION_ENDED;
		if (ready && view->on_input && view->on_input(view->context))
			return SESSION_ENDED;
	} while (left);
	return clock_ns(CLOCK_MONOTONIC) >= session->end_ns ? SESSION_ENDED : SESSION_GOES_ON;
}

static enum outcome tracer_failure(const struct session *session)
{
	return session->view->follows ? SESSION_DETACHED : SESSION_FAILED;
}

static void gap_mark(struct session *session, struct snapshot *snapshot)
{
	if (session->gap_is_open) {
		snapshot->gaps = gap_between(session->seen_ns, snapshot->start_ns);
		snapshot->gaps.restarts = session->gap_restarts;
		session_tell(session, "", gaps_describe(&snapshot->gaps).text);
	}
	session->gap_is_open = session->gap_restarts = false;
	session->seen_ns = snapshot->start_ns + snapshot->length_ns;
}

/* Hands a snapshot to the view. `next` is what follows it, and is returned unless that fails. */
static enum outcome session_report(struct session *session, enum outcome next, struct error *error)
{
	bool last = next == SESSION_ENDED;
	struct snapshot snapshot;

	progress_clear(session);
	if (tracer_snapshot(session->tracer, next != SESSION_GOES_ON, &snapshot, error))
		return last ? SESSION_FAILED : tracer_failure(session);
	if (snapshot.server_exited && last && !session->view->follows)
		say("the server (pid %d) exited; reporting what was gathered",
		    session->cluster.pid);
	gap_mark(session, &snapshot);
	tell_news(session);
	login_name(&session->login, &snapshot, last);
	if (session->view->on_snapshot(&snapshot, last, session->view->context, error))
		next = SESSION_FAILED;
	snapshot_clear(&snapshot);
	return next;
}

static enum outcome session_loop(struct session *session, struct error *error)
{
	uint64_t interval = session->options->interval_ns;
	uint64_t report = interval ? session->start_ns + interval : UINT64_MAX;

	for (;;) {
		uint64_t boundary = MIN(session->end_ns, report), now;
		uint64_t due = tracer_due_ns(session->tracer);
		/* A poll takes time, and one just before a boundary would make that late. */
		enum outcome outcome = session_sleep(
			session, due + SHORTEST_INTERVAL_NS < boundary ? due : boundary);

		now = clock_ns(CLOCK_MONOTONIC);
		if (outcome == SESSION_GOES_ON && (!interval || now < report)) {
			if (tracer_poll(session->tracer, error))
				return tracer_failure(session);
			tell_news(session);
			login_ask(&session->login, tracer_peek(session->tracer));
			progress_show(session);
			continue;
		}
		outcome = session_report(session, outcome, error);
		if (outcome != SESSION_GOES_ON)
			return outcome;
		/* After a pause, the report that spans it stands for the intervals missed. */
		report += interval * ((now - report) / interval + 1);
	}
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

/* With a tracer that has just been opened. */
static enum outcome session_trace(struct session *session, struct error *error)
{
	const struct session_view *view = session->view;
	uint64_t duration_ns = session->options->duration_ns;
	bool first = !session->start_ns;

	session->start_ns = clock_ns(CLOCK_MONOTONIC);
	session->crash_restarts = 0;
	session->complaint[0] = '\0';
	if (first) {
		session->end_ns = duration_ns ? session->start_ns + duration_ns : UINT64_MAX;
		session->seen_ns = tracer_peek(session->tracer)->start_ns;
	}
	if (login_attach(&session->login, tracer_server(session->tracer), error))
		return SESSION_FAILED;
	if (view->on_attach && view->on_attach(&session->cluster, view->context, error))
		return first ? SESSION_FAILED : SESSION_DETACHED;
	if (first || !view->on_warning)
		say_tracing(&session->cluster);
	if (first && view->on_start && view->on_start(view->context, error))
		return SESSION_FAILED;
	return session_loop(session, error);
}

static void session_detach(struct session *session)
{
	progress_clear(session);
	if (session->tracer && session->view->on_detach)
		session->view->on_detach(session->view->context);
	if (session->tracer)
		tracer_close(session->tracer);
	session->tracer = NULL;
	cluster_close(&session->cluster);
}

/* A log is told only what is new. A live view forgets a warning, and so is told each time. */
static void tell_absence(struct session *session, const char *reason)
{
	char text[sizeof(session->complaint) + 64];

	snprintf(text, sizeof(text), "not attached since %s, and waiting: %s",
		 format_instant(session->seen_ns).text, reason);
	if (session->view->on_warning || strcmp(session->complaint, reason) != 0)
		session_tell(session, "", text);
	if (reason != session->complaint)
		snprintf(session->complaint, sizeof(session->complaint), "%s", reason);
}

static bool server_has_exited(const struct cluster *cluster)
{
	return poll(&(struct pollfd){ .fd = cluster->pidfd, .events = POLLIN }, 1, 0) > 0;
}

/* Lets go of a server that has exited or cannot be traced. Returns the time to stay away. */
static uint64_t session_give_up(struct session *session, uint64_t last_pause_ns,
				const struct error *error)
{
	bool exited = server_has_exited(&session->cluster);
	char reason[64];

	session->gap_is_open = true;
	session->gap_restarts |= exited;
	snprintf(reason, sizeof(reason), "the server (pid %d) exited", session->cluster.pid);
	session_detach(session);
	tell_absence(session, exited ? reason : error->text);
	return exited ? 0 : MIN(2 * last_pause_ns + SEARCH_NS, LONGEST_RETRY_NS);
}

/* Waits for the same cluster to run again, and opens a tracer on it. */
static enum outcome session_reattach(struct session *session, struct error *error)
{
	const struct cluster earlier = session->cluster;
	uint64_t retry_ns, pause_ns;

	pause_ns = retry_ns = session_give_up(session, LONGEST_RETRY_NS, error);
	for (uint64_t searches = 0;; searches++) {
		int found;

		if (session_sleep(session,
				  MIN(clock_ns(CLOCK_MONOTONIC) + pause_ns, session->end_ns)))
			return SESSION_ENDED;
		found = cluster_find_again(&earlier, &session->cluster, error);
		if (found == CLUSTER_REPLACED)
			return SESSION_FAILED;
		if (found) {
			tell_absence(session, session->complaint);
			pause_ns = searches < QUICK_SEARCHES ? QUICK_SEARCH_NS : SEARCH_NS;
			continue;
		}
		session->gap_restarts |= session->cluster.pid != earlier.pid;
		session->tracer = tracer_open(&session->cluster, &session->tracer_options, error);
		if (session->tracer)
			return SESSION_GOES_ON;
		pause_ns = retry_ns = session_give_up(session, retry_ns, error);
	}
}

static int session_follow(struct session *session, struct error *error)
{
	enum outcome outcome;

	/* Each attach loads in a thread, and malloc_trim() cannot shrink a thread's own arena. */
	if (session->view->follows)
		mallopt(M_ARENA_MAX, 1);
	session->tracer = tracer_open(&session->cluster, &session->tracer_options, error);
	priority_release();
	if (!session->tracer)
		return -1;
	do {
		outcome = session_trace(session, error);
		if (outcome == SESSION_DETACHED)
			outcome = session_reattach(session, error);
	} while (outcome == SESSION_GOES_ON);
	return outcome == SESSION_FAILED ? -1 : 0;
}

int session_run(const struct session_options *options, const struct session_view *view,
		struct error *error)
{
	struct session session = { .options = options,
				   .view = view,
				   .tracer_options = options->tracer,
				   .login.query_text = options->tracer.query_text };
	struct tracer_options *tracer = &session.tracer_options;
	int result = -1;

	if (!options->budget_given && budget_default(tracer->hot, &tracer->max_overhead, error))
		return -1;
	/* A login needs a process of its own, and so does the trial of return probes. */
	if (!options->dsn && tracer->hot != HOT_EXACT && !tracer->events[COUNTER_EVENT])
		priority_reserve();
	if (target_find(&options->target, &session.cluster, error))
		return -1;
	if (tracer->hot == HOT_EXACT)
		warn_of_exact(&session.cluster);
	session.signal_fd = stop_signals_watch(error);
	if (session.signal_fd >= 0 &&
	    !login_start(&session.login, options->dsn, session.cluster.pid, error))
		result = session_follow(&session, error);
	session_detach(&session);
	login_close(&session.login);
	if (session.signal_fd >= 0)
		close(session.signal_fd);
	return result;
}
