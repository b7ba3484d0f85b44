// SPDX-License-Identifier: MIT
/* All that touches ncurses, and the signals that concern the terminal. */
#include "pgstall/report/top/terminal.h"

#include <curses.h>
#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/units.h"
#include "base/util.h"

/* This header comes last, because it makes macros of words such as `columns`. */
#include <term.h>

/* Enough to tell Escape from the start of an arrow key's sequence, even over ssh. */
#define ESCAPE_DELAY_MS 100

/*
 * In the background, input that is typed for another job keeps the terminal readable. Without a
 * pause, the caller would poll it in a busy loop.
 */
#define BACKGROUND_PAUSE_US 50000

#define CONTROL(letter) ((letter)&0x1f)

static SCREEN *screen;
static bool is_utf8;

/*
 * The tracer unblocks SIGTSTP on a thread of its own, once its costly probes are off. So
 * on_suspend() can run while the main thread is drawing.
 */
static pthread_mutex_t curses_mutex = PTHREAD_MUTEX_INITIALIZER;
static sigset_t signals_outside;

/*
 * Every use of `screen` is between this and curses_leave(), so on_suspend() never interrupts one.
 */
static void curses_enter(void)
{
	sigset_t suspend, before;

	sigemptyset(&suspend);
	sigaddset(&suspend, SIGTSTP);
	pthread_sigmask(SIG_BLOCK, &suspend, &before);
	pthread_mutex_lock(&curses_mutex);
	signals_outside = before;
}

static void curses_leave(void)
{
	sigset_t before = signals_outside;

	pthread_mutex_unlock(&curses_mutex);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void on_suspend(int number)
{
	struct sigaction stop = { .sa_handler = SIG_DFL }, ours;
	int saved_errno = errno;
	sigset_t suspend;

	curses_enter();
	if (screen && !isendwin())
		endwin();
	sigaction(number, &stop, &ours);
	raise(number);
	sigemptyset(&suspend);
	sigaddset(&suspend, number);
	pthread_sigmask(SIG_UNBLOCK, &suspend, NULL);
	pthread_sigmask(SIG_BLOCK, &suspend, NULL);
	sigaction(number, &ours, NULL);
	curses_leave();
	/* SIGWINCH makes the view redraw, and the window may have been resized meanwhile. */
	kill(getpid(), SIGWINCH);
	errno = saved_errno;
}

/*
 * After `bg` the terminal belongs to the shell. The tracer blocks the signals that stop a
 * background job from using it, so we have to check for ourselves.
 */
static bool is_in_background(void)
{
	pid_t owner = tcgetpgrp(STDIN_FILENO);

	return owner > 0 && owner != getpgrp();
}

int terminal_check(struct error *error)
{
	const char *name = getenv("TERM");
	bool usable;
	int status;

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return error_usage(
			error,
			"top needs a terminal for its input and output; for a pipe or a file, use pgstall trace -i 1");
	usable = setupterm(NULL, STDOUT_FILENO, &status) == OK;
	if (usable) {
		usable = cursor_address != NULL;
		del_curterm(cur_term);
	}
	if (!usable)
		return error_usage(
			error,
			"top cannot draw on a terminal of type \"%s\"; set TERM=xterm, or use pgstall trace -i 1",
			name ?: "");
	/* A job started in the background stops here until it is brought forward. */
	tcdrain(STDOUT_FILENO);
	return 0;
}

static void end_gently(int number)
{
	(void)number;
	kill(getpid(), SIGTERM);
}

int terminal_open(struct error *error)
{
	signal(SIGHUP, end_gently);
	signal(SIGQUIT, end_gently);
	sigaction(SIGTSTP, &(struct sigaction){ .sa_handler = on_suspend, .sa_flags = SA_RESTART },
		  NULL);
	setlocale(LC_CTYPE, "");
	is_utf8 = !strcmp(nl_langinfo(CODESET), "UTF-8");
	atexit(terminal_close);
	curses_enter();
	screen = newterm(NULL, stdout, stdin);
	if (screen) {
		cbreak();
		noecho();
		keypad(stdscr, true);
		nodelay(stdscr, true);
		set_escdelay(ESCAPE_DELAY_MS);
		curs_set(0);
	}
	curses_leave();
	return screen ? 0 : error_set(error, "cannot set up the terminal; use pgstall trace -i 1");
}

void terminal_close(void)
{
	if (!screen)
		return;
	curses_enter();
	if (!isendwin())
		endwin();
	delscreen(screen);
	screen = NULL;
	curses_leave();
}

bool terminal_is_gone(void)
{
	struct pollfd input = { STDIN_FILENO, 0, 0 };

	return poll(&input, 1, 0) > 0;
}

int terminal_lines(void)
{
	return LINES;
}

int terminal_columns(void)
{
	return COLS;
}

int terminal_press(void)
{
	static const struct {
		int key;
		enum press press;
	} presses[] = {
		{ ERR, PRESS_NONE },
		{ '\n', PRESS_ENTER },
		{ '\r', PRESS_ENTER },
		{ KEY_ENTER, PRESS_ENTER },
		{ KEY_UP, PRESS_UP },
		{ KEY_DOWN, PRESS_DOWN },
		{ KEY_LEFT, PRESS_LEFT },
		{ KEY_RIGHT, PRESS_RIGHT },
		{ KEY_PPAGE, PRESS_PAGE_UP },
		{ KEY_NPAGE, PRESS_PAGE_DOWN },
		{ KEY_HOME, PRESS_HOME },
		{ KEY_END, PRESS_END },
		{ KEY_BACKSPACE, PRESS_ESCAPE },
	};
	int key;

	if (is_in_background()) {
		usleep(BACKGROUND_PAUSE_US);
		return PRESS_NONE;
	}
	curses_enter();
	if (isendwin())
		refresh();
	key = getch();
	if (key == CONTROL('L'))
		clearok(stdscr, true);
	curses_leave();
	for (size_t i = 0; i < ARRAY_SIZE(presses); i++)
		if (presses[i].key == key)
			return presses[i].press;
	return key < PRESS_ENTER ? key : PRESS_OTHER;
}

void terminal_erase(void)
{
	curses_enter();
	erase();
	curses_leave();
}

/* One '?' for each character beyond ASCII. */
static void make_ascii(char *text)
{
	char *to = text;

	for (const unsigned char *from = (unsigned char *)text; *from; from++)
		if ((*from & 0xc0) != 0x80)
			*to++ = (char)(*from < 0x80 ? *from : '?');
	*to = '\0';
}

void terminal_put(int line, enum style style, const char *text)
{
	static const int attributes[] = { A_NORMAL, A_BOLD, A_REVERSE };
	size_t length = strlen(text), size;
	char *trimmed, *fitted;
	FILE *out;

	if (line < 0 || line >= LINES)
		return;
	while (length && text[length - 1] == ' ')
		length--;
	trimmed = strndup(text, length);
	out = open_memstream(&fitted, &size);
	if (!trimmed || !out)
		out_of_memory();
	if (!is_utf8)
		make_ascii(trimmed);
	write_fitted(out, trimmed, COLS);
	if (fclose(out))
		out_of_memory();
	curses_enter();
	attrset(attributes[style]);
	mvaddstr(line, 0, fitted);
	curses_leave();
	free(trimmed);
	free(fitted);
}

void terminal_show(void)
{
	curses_enter();
	if (!is_in_background())
		refresh();
	curses_leave();
}
