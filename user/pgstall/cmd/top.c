// SPDX-License-Identifier: MIT
/* pgstall top: a live view in the terminal. */
#include "pgstall/report/top/top.h"

#include <signal.h>
#include <unistd.h>

#include "base/util.h"
#include "pgstall/cmd/session.h"
#include "pgstall/report/top/terminal.h"

static int take_option(int option, const char *value, void *context, struct error *error)
{
	return session_take(context, option, value, error);
}

static const struct option options[] = {
	SESSION_OPTIONS,
	{ 0 },
};

static const struct command_syntax syntax = {
	.help = "Usage: pgstall top [OPTIONS]\n\n"
		"Shows the verdict on a running PostgreSQL, over its locks, wait events, blockers,\n"
		"statements or sessions, renewed each second.\n"
		"Press ? for the keys and q to quit. It follows the cluster through restarts.\n\n" SESSION_HELP
		"\n"
		"Examples:\n"
		"  pgstall top                         the only running cluster\n"
		"  pgstall top -p 812 -i 5 --by query  five seconds at a time, by query\n",
	.short_options = SESSION_SHORT_OPTIONS,
	.options = options,
	.take = take_option,
};

static int on_start(void *top, struct error *error)
{
	if (terminal_open(error))
		return -1;
	top_draw(top);
	return 0;
}

static bool on_input(void *top)
{
	int press;

	while ((press = terminal_press()) != PRESS_NONE)
		if (top_press(top, press))
			return true;
	top_draw(top);
	return terminal_is_gone();
}

static void on_warning(const char *text, void *top)
{
	top_warn(top, text);
	top_draw(top);
}

static int on_snapshot(struct snapshot *snapshot, bool last, void *top, struct error *error)
{
	(void)error;
	if (last) {
		terminal_close();
		return 0;
	}
	top_take(top, snapshot);
	/* Reading keys is also how ncurses learns of a new size that came while we were busy. */
	if (on_input(top))
		kill(getpid(), SIGTERM);
	return 0;
}

int command_top(int argc, char **argv, struct error *error)
{
	struct session_options session = { .interval_ns = NS_PER_S, .tracer.identities = true };
	int result = options_parse(argc, argv, &syntax, &session, error);
	struct top top;
	const struct session_view view = { .context = &top,
					   .on_snapshot = on_snapshot,
					   .follows = true,
					   .on_start = on_start,
					   .input_fd = STDIN_FILENO,
					   .on_input = on_input,
					   .on_warning = on_warning };

	if (result)
		return result < 0 ? -1 : 0;
	if (terminal_check(error))
		return -1;
	top_init(&top, session.tracer.by);
	/* The view does its own grouping, but stacks are taken only on request. */
	if (session.tracer.by != BY_CALLER)
		session.tracer.by = BY_LOCK;
	result = session_run(&session, &view, error);
	terminal_close();
	top_free(&top);
	return result;
}
