// SPDX-License-Identifier: MIT
/*
 * pg_oncpu_costs CPU CPU prints three times between those CPUs, in nanoseconds: a cache line's
 * move, a call of sem_post() that wakes a sleeper, and the time from that call until it runs.
 * They are medians, since a hypervisor can keep either CPU away for milliseconds.
 */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"

#define SAMPLES 2000
#define MOVES 50 /* in one sample */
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

static void take_turns(int first, int end)
{
	for (int mine = first; mine < end; mine += 2) {
		while (turn != mine)
			;
		turn = mine + 1;
	}
}

static void *partner_run(void *cpu)
{
	pin(cpu);
	take_turns(1, SAMPLES * MOVES);
	for (int i = 0; i < SAMPLES; i++) {
		sem_wait(&semaphore);
		woke_ns = clock_ns(CLOCK_MONOTONIC);
	}
	return NULL;
}

static int compare(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

static double median(double *samples)
{
	qsort(samples, SAMPLES, sizeof(*samples), compare);
	return samples[SAMPLES / 2];
}

int main(int count, char **words)
{
	static double move_ns[SAMPLES], post_ns[SAMPLES], wake_ns[SAMPLES];
	uint64_t start;
	pthread_t partner;

	if (count != 3)
		errx(2, "usage: pg_oncpu_costs CPU CPU");
	if (sem_init(&semaphore, 1, 0) || pthread_create(&partner, NULL, partner_run, words[2]))
		errx(1, "cannot start the second thread");
	pin(words[1]);
	for (int i = 0; i < SAMPLES; i++) {
		start = clock_ns(CLOCK_MONOTONIC);
		take_turns(i * MOVES, (i + 1) * MOVES);
		move_ns[i] = (double)(clock_ns(CLOCK_MONOTONIC) - start) / MOVES;
	}

	for (int i = 0; i < SAMPLES; i++) {
		uint64_t asleep = clock_ns(CLOCK_MONOTONIC) + FALLING_ASLEEP_NS;

		while ((start = clock_ns(CLOCK_MONOTONIC)) < asleep)
			;
		sem_post(&semaphore);
		post_ns[i] = (double)(clock_ns(CLOCK_MONOTONIC) - start);
		while (woke_ns < start)
			;
		wake_ns[i] = (double)(woke_ns - start);
	}
	printf("%.0f %.0f %.0f\n", median(move_ns), median(post_ns), median(wake_ns));
	return 0;
}
