// SPDX-License-Identifier: MIT
/* The overhead guard as the user meets it. */
#include "pgstall/cmd/budget.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pgstall/report/overhead.h"

#define BUDGET_VARIABLE "PGSTALL_MAX_OVERHEAD"
#define DEFAULT_BUDGET 0.02
#define LEAST_PERCENT 0.001

int budget_parse(const char *name, const char *text, double *share, struct error *error)
{
	char *rest;
	double percent = strtod(text, &rest);

	*share = 0;
	if (!strcasecmp(text, "off"))
		return 0;
	rest += strspn(rest, " ");
	rest += *rest == '%';
	if (*rest || !(percent >= LEAST_PERCENT && percent <= 100))
		return error_usage(
			error,
			"%s takes a percentage from %g to 100, such as 5 or 0.5%%, or off; not \"%s\"",
			name, LEAST_PERCENT, text);
	*share = percent / 100;
	return 0;
}

int budget_default(enum hot_mode hot, double *share, struct error *error)
{
	const char *text = getenv(BUDGET_VARIABLE);

	*share = DEFAULT_BUDGET;
	if (text && *text && budget_parse(BUDGET_VARIABLE, text, share, error))
		return -1;
	if (hot == HOT_EXACT)
		*share = 0;
	return 0;
}

static const char *consequence(enum guard_event event, const struct guard *guard, bool exact)
{
	if (guard->has_nothing_to_drop)
		return "there is nothing to drop; following waits costs that much, until the load falls or pgstall stops";
	if (event == GUARD_EXHAUSTED)
		return "nothing is left to drop; following waits and holders costs that much, until the load falls or pgstall stops";
	if (event == GUARD_RECOVERED && guard->has_hot && guard->level == GUARD_FULL)
		return exact ? "recovered the hot probes" : "recovered hot sampling";
	if (event == GUARD_RECOVERED)
		return "recovered detail (page faults)";
	if (guard->level == GUARD_NO_HOT)
		return exact ? "dropped the hot probes" : "dropped hot sampling";
	return "dropped detail (page faults); waits and holders are still followed in full";
}

bool budget_news(struct tracer *tracer, char *text, size_t size)
{
	const struct guard *guard;
	enum guard_event event = tracer_guard_event(tracer, &guard);

	if (event == GUARD_QUIET)
		return false;
	snprintf(text, size, "overhead ~%s is %s --max-overhead %s: %s",
		 format_overhead(guard->share).text, event == GUARD_RECOVERED ? "within" : "over",
		 format_overhead(guard->budget).text,
		 consequence(event, guard, tracer_peek(tracer)->conditions.hot == HOT_EXACT));
	return true;
}
