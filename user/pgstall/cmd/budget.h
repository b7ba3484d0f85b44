/* SPDX-License-Identifier: MIT */
/* --max-overhead: reads the budget, and words what the guard does about it. */
#ifndef CMD_BUDGET_H
#define CMD_BUDGET_H

#include "base/error.h"
#include "pgstall/trace/tracer.h"

/* `name` is for the message. "off" gives 0. */
int budget_parse(const char *name, const char *text, double *share, struct error *error);

/* The budget of a command line that gives none. */
int budget_default(enum hot_mode hot, double *share, struct error *error);

/* False if the guard has done nothing since the last call. */
bool budget_news(struct tracer *tracer, char *text, size_t size);

#endif
