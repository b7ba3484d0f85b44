/* SPDX-License-Identifier: MIT */
/* What the cases of the conformance suite share: children to look at, and an oracle. */
#ifndef TESTS_ONCPU_SUPPORT_H
#define TESTS_ONCPU_SUPPORT_H

#include <errno.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <cmocka.h>

#include "oncpu/lib/handle.h"

#define NOBODY 65534
#define PATIENCE_MS 30000

/* Fresh for each case, and shared with its children. */
struct scene {
	struct oncpu_token token;
	struct oncpu_spinlock lock;
	volatile uint64_t id; /* of the child that was started last */
	volatile uint64_t progress, counter;
	volatile int go;
	volatile uint64_t values[64];
};

extern struct scene *scene;
extern struct oncpu *oncpu; /* opened with scene->token; not joined yet */
extern enum oncpu_provider provider;
extern int cpus[2]; /* a case starts out confined to the first */

struct case_group {
	const struct CMUnitTest *cases;
	size_t count;
};

int scene_create(void **state);
int scene_destroy(void **state);

#define CASE(name) cmocka_unit_test_setup_teardown(name, scene_create, scene_destroy)
#define GROUP(name, ...)                                                                           \
	static const struct CMUnitTest name##_cases[] = { __VA_ARGS__ };                           \
	const struct case_group name = { name##_cases, ARRAY_SIZE(name##_cases) }

/* Polls, since other work may delay anything by any amount. Not for use in a child. */
#define eventually(condition)                                                                      \
	for (uint64_t since = clock_ns(CLOCK_MONOTONIC); !(condition); usleep(1000))               \
		if (clock_ns(CLOCK_MONOTONIC) - since > PATIENCE_MS * NS_PER_MS)                   \
	fail_msg("never came true: %s", #condition)

/* A child's assertion. */
#define require(condition)                                                                         \
	((condition) ? (void)0 : requirement_failed(__FILE__, __LINE__, #condition))
_Noreturn void requirement_failed(const char *file, int line, const char *condition);

/* Children exit with 0 when `body` returns, and are killed when the case ends. */
pid_t child_start(void (*body)(void));
int child_reap(pid_t pid); /* its wait status */
void child_finish(pid_t pid);
void child_kill(pid_t pid);
#define in_child(body) child_finish(child_start(body))

/* A child that joins, and is on the other CPU from then on. Its id is scene->id. */
pid_t member_start(void (*body)(void));

/* As pid 1 of a new PID namespace, with its own /proc. */
pid_t namespace_start(void (*body)(void));
void next_pid_set(pid_t pid); /* only in such a namespace */

void join(void);
void become(uid_t user); /* in a child; its handle is then a new one */
void pin(pid_t pid, int cpu);
void unpin(void); /* to both CPUs */
void idle(void);
void spin(void);
void await_go(void);

/* The oracle: the state's letter in /proc, or 0. */
char proc_state(pid_t pid);

/* Takes the caller's CPU from every ordinary task until the case ends or it is called with false.
 */
void monopolise(bool on);

struct oncpu_token token_numbered(int number);

#endif
