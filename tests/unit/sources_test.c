// SPDX-License-Identifier: MIT
/* The core's dealings with sources, shown on a list of made-up ones that write down each call. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "base/util.h"
#include "pgstall/trace/running.h"

static char calls[256];
static bool waits_work;

static void note(const char *call, const void *state)
{
	size_t length = strlen(calls);

	snprintf(calls + length, sizeof(calls) - length, "%s %c, ", call, *(const char *)state);
}

static void assert_calls(const char *expected)
{
	assert_string_equal(calls, expected);
	calls[0] = '\0';
}

/* Each source keeps a letter as its state, by which its calls are told apart. */
#define PROBE(letter, works)                                                                       \
	static bool probe_##letter(struct trace *trace, void *state)                               \
	{                                                                                          \
		(void)trace;                                                                       \
		*(char *)state = #letter[0];                                                       \
		return works;                                                                      \
	}

PROBE(w, waits_work)
PROBE(x, false)
PROBE(h, true)
PROBE(d, true)

static void on_pause(struct trace *trace, void *state)
{
	(void)trace;
	note("pause", state);
}

static int on_resume(struct trace *trace, void *state, struct error *error)
{
	(void)trace, (void)error;
	note("resume", state);
	return 0;
}

static void on_stop(struct trace *trace, void *state)
{
	(void)trace;
	note("stop", state);
}

static bool name_nothing(struct trace *trace, const struct wait_key *wait, pid_t pid,
			 struct lock_key *key)
{
	(void)trace, (void)wait, (void)pid, (void)key;
	return false;
}

#define NOTING .size = 1, .pause = on_pause, .resume = on_resume, .stop = on_stop

static const struct source waits = { NOTING, .probe = probe_w, .name_wait = name_nothing };
static const struct source broken = { NOTING, .probe = probe_x, .dropped_at = GUARD_NO_HOT };
static const struct source hot = { NOTING, .probe = probe_h, .dropped_at = GUARD_NO_HOT };
static const struct source detail = { NOTING, .probe = probe_d, .dropped_at = GUARD_NO_DETAIL };

/* The linker takes these, and leaves the product's list in its archive. */
const struct source *const sources[] = { &waits, &broken, &hot, &detail };
const size_t source_count = ARRAY_SIZE(sources);

static struct trace trace;

static void the_guard_pauses_and_resumes_those_that_work(void **unused)
{
	struct running running;
	struct error error;

	(void)unused;
	waits_work = true;
	assert_int_equal(running_probe(&running, &trace, &error), 0);
	assert_int_equal(running_set_level(&running, GUARD_NO_DETAIL, &error), 0);
	assert_calls("pause d, pause h, ");
	assert_int_equal(running_set_level(&running, GUARD_NO_DETAIL, &error), 0);
	assert_calls("");
	assert_int_equal(running_set_level(&running, GUARD_NO_HOT, &error), 0);
	assert_calls("resume d, ");
	assert_int_equal(running_set_level(&running, GUARD_FULL, &error), 0);
	assert_calls("resume h, ");
	running_stop(&running);
	assert_calls("stop d, stop h, stop w, ");
}

static void a_trace_that_could_see_no_wait_is_refused(void **unused)
{
	static const struct cluster cluster = { .exe = "postgres" };
	struct running running;
	struct error error;

	(void)unused;
	waits_work = false;
	trace.cluster = &cluster;
	trace.probes.plan.spin_problem = "no s_lock";
	assert_int_equal(running_probe(&running, &trace, &error), -1);
	assert_non_null(strstr(error.text, "postgres (no s_lock)"));
	running_stop(&running);
	assert_calls("stop d, stop h, ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_guard_pauses_and_resumes_those_that_work),
		cmocka_unit_test(a_trace_that_could_see_no_wait_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
