/* SPDX-License-Identifier: MIT */
/* The terminal, for a view that draws whole lines of clean UTF-8. */
#ifndef REPORT_TOP_TERMINAL_H
#define REPORT_TOP_TERMINAL_H

#include <stdbool.h>

#include "base/error.h"

enum style {
	STYLE_PLAIN,
	STYLE_BOLD,
	STYLE_BAR,
};

/* A key that is not listed here is reported as its character. */
enum press {
	PRESS_NONE = -1,
	PRESS_ESCAPE = 27,
	PRESS_ENTER = 256,
	PRESS_UP,
	PRESS_DOWN,
	PRESS_LEFT,
	PRESS_RIGHT,
	PRESS_PAGE_UP,
	PRESS_PAGE_DOWN,
	PRESS_HOME,
	PRESS_END,
	PRESS_OTHER,
};

/* Whether top can draw here. It changes nothing, so it can run before the probes are attached. */
int terminal_check(struct error *error);

/* From here on SIGHUP and SIGQUIT act as SIGTERM, which the caller must handle. */
int terminal_open(struct error *error);
void terminal_close(void); /* at any time, and more than once */

bool terminal_is_gone(void);
int terminal_lines(void);
int terminal_columns(void);

/* The next key that was pressed. It returns at once if there is none. */
int terminal_press(void);

void terminal_erase(void);
/* Cut to the terminal's width; nothing if the line is off the screen. */
void terminal_put(int line, enum style style, const char *text);
void terminal_show(void);

#endif
