// SPDX-License-Identifier: MIT
/*
 * pg_oncpu_costs CPU CPU prints three mean times between those CPUs, in nanoseconds: a cache line's
 * move, a call of sem_post() that wakes a sleeper, and the time from that call until it runs.
 */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"

#define MOVES 2000000
#define WAKES 5000
#define FALLING_ASLEEP_NS (50 * NS_PER_US)

static _Alignas(128) atomic_int turn;
static _Alignas(128) atomic_uint_least64_t woke_ns;
static sem_t semaphore;

static void pin(const char *cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(strtoul(cpu, NULL, 10), &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "CPU %s", cpu);
}

static void take_turns(int first)
{
	for (int mine = first; mine < MOVES; mine += 2) {
		while (turn != mine)
			;
		turn = mine + 1;
	}
}

static void *partner_run(void *cpu)
{
	pin(cpu);
	take_turns(1);
	for (int i = 0; i < WAKES; i++) {
		sem_wait(&semaphore);
		woke_ns = clock_ns(CLOCK_MONOTONIC);
	}
	return NULL;
}

int main(int count, char **words)
{
	uint64_t start, move_ns, post_ns = 0, wake_ns = 0;
	pthread_t partner;

	if (count != 3)
		errx(2, "usage: pg_oncpu_costs CPU CPU");
	if (sem_init(&semaphore, 1, 0) || pthread_create(&partner, NULL, partner_run, words[2]))
		errx(1, "cannot start the second thread");
	pin(words[1]);
	start = clock_ns(CLOCK_MONOTONIC);
	take_turns(0);
	move_ns = clock_ns(CLOCK_MONOTONIC) - start;

	for (int i = 0; i < WAKES; i++) {
		uint64_t asleep = clock_ns(CLOCK_MONOTONIC) + FALLING_ASLEEP_NS;

		while ((start = clock_ns(CLOCK_MONOTONIC)) < asleep)
			;
		sem_post(&semaphore);
		post_ns += clock_ns(CLOCK_MONOTONIC) - start;
		while (woke_ns < start)
			;
		wake_ns += woke_ns - start;
	}
	printf("%.0f %.0f %.0f\n", (double)move_ns / MOVES, (double)post_ns / WAKES,
	       (double)wake_ns / WAKES);
	return 0;
}
