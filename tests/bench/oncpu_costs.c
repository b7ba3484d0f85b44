// SPDX-License-Identifier: MIT
/* Prints the nanoseconds that one operation takes: a way to learn a state, or a context switch. */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "oncpu/lib/oncpu.h"

#define TABLE_READS 5000000
#define PROC_READS 5000
#define SWITCHES 1000
#define BATCHES 15

static uint64_t now(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

static double table_read(void)
{
	struct oncpu *oncpu = oncpu_open(&(struct oncpu_token){ "costs" });
	uint64_t id, start;

	if (!oncpu || oncpu_join(oncpu, 5000))
		errx(1, "cannot join a table");
	id = oncpu_self(oncpu);
	start = now();
	for (int i = 0; i < TABLE_READS; i++) {
		enum oncpu_state state = oncpu_state(oncpu, id);

		if (state != ONCPU_RUNNING)
			errx(1, "the table said that we were not running");
	}
	return (double)(now() - start) / TABLE_READS;
}

/* What there is without a provider, though it cannot tell running from preempted. */
static double proc_read(void)
{
	int fd = open("/proc/self/stat", O_RDONLY);
	uint64_t start = now();
	char text[512];

	for (int i = 0; i < PROC_READS; i++)
		if (pread(fd, text, sizeof(text), 0) <= 0)
			err(1, "/proc/self/stat");
	return (double)(now() - start) / PROC_READS;
}

static void bounce(int to, int from)
{
	char byte = 0;

	for (int i = 0; i < SWITCHES / 2; i++)
		if (write(to, &byte, 1) != 1 || read(from, &byte, 1) != 1)
			err(1, "pipe");
}

/* Makes this process a member with a list of `count` held locks. */
static void member_become(uint32_t count, bool paused)
{
	static uint64_t held[] = { 0x1000, 0x2000 };
	static uint32_t held_count;
	struct oncpu_hold_list list = { .count = (uintptr_t)&held_count,
					.entries = (uintptr_t)held,
					.capacity = ARRAY_SIZE(held),
					.stride = sizeof(*held) };
	struct oncpu *oncpu = oncpu_open(&(struct oncpu_token){ "costs" });

	held_count = count;
	if (!oncpu || oncpu_set_hold_list(oncpu, &list) || oncpu_join(oncpu, 5000))
		errx(1, "cannot join a table");
	oncpu_pause(oncpu, paused);
}

static void role_take(const char *role)
{
	if (strcmp(role, "switch") != 0)
		member_become(strcmp(role, "holding") ? 0 : 2, !strcmp(role, "paused"));
}

/* Two processes on one CPU that do nothing but wake each other through pipes. */
static double context_switch(const char *role)
{
	int there[2], back[2];
	uint64_t best = UINT64_MAX;
	cpu_set_t one;
	char byte;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	if (sched_setaffinity(0, sizeof(one), &one) || pipe(there) || pipe(back))
		err(1, "cannot set up");
	if (!fork()) {
		close(there[1]);
		role_take(role);
		while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
			;
		_exit(0);
	}
	role_take(role);
	/* Interruptions only ever add time. */
	for (int batch = 0; batch < BATCHES; batch++) {
		uint64_t start = now(), took;

		bounce(there[1], back[0]);
		took = now() - start;
		best = MIN(best, took);
	}
	return (double)best / SWITCHES;
}

int main(int argc, char **argv)
{
	const char *what = argc == 2 ? argv[1] : "";

	if (!strcmp(what, "table"))
		printf("%f\n", table_read());
	else if (!strcmp(what, "proc"))
		printf("%f\n", proc_read());
	else if (!strcmp(what, "switch") || !strcmp(what, "paused") || !strcmp(what, "member") ||
		 !strcmp(what, "holding"))
		printf("%f\n", context_switch(what));
	else
		errx(2, "usage: oncpu_costs table|proc|switch|paused|member|holding");
	return 0;
}
