// SPDX-License-Identifier: MIT
/* The locks that the benchmark compares, behind one interface. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arch/cpu.h"
#include "base/util.h"
#include "tests/bench/oncpu_rivals.h"

/* PostgreSQL's figures, from s_lock.c. */
#define FIRST_DELAY_US 1000
#define LONGEST_DELAY_US 1000000
#define FEWEST_SPINS 10
#define DEFAULT_SPINS 100
#define MOST_SPINS 1000

#define NAP_US 100

static const struct rival *chosen;
static struct oncpu *oncpu;
static int cpus;

static bool byte_try(struct lock *lock)
{
	return !__atomic_test_and_set(&lock->byte, __ATOMIC_ACQUIRE);
}

static bool byte_retry(struct lock *lock)
{
	cpu_relax();
	return !__atomic_load_n(&lock->byte, __ATOMIC_RELAXED) && byte_try(lock);
}

static void byte_release(struct lock *lock)
{
	__atomic_clear(&lock->byte, __ATOMIC_RELEASE);
}

static void spin_acquire(struct lock *lock)
{
	if (byte_try(lock))
		return;
	while (!byte_retry(lock))
		;
}

static void yield_acquire(struct lock *lock)
{
	if (byte_try(lock))
		return;
	for (int spins = 1; !byte_retry(lock); spins++)
		if (spins % DEFAULT_SPINS == 0)
			sched_yield();
}

static void crowd_acquire(struct lock *lock)
{
	if (byte_try(lock))
		return;
	__atomic_add_fetch(&lock->waiters, 1, __ATOMIC_RELAXED);
	while (!byte_retry(lock))
		if (__atomic_load_n(&lock->waiters, __ATOMIC_RELAXED) > cpus)
			usleep(NAP_US);
	__atomic_sub_fetch(&lock->waiters, 1, __ATOMIC_RELAXED);
}

/* Each sleep is one to two times the last. Waits that need none earn more spins. */
static void backoff_acquire(struct lock *lock)
{
	static int adapted = DEFAULT_SPINS;
	int limit = chosen->spins_per_delay ? chosen->spins_per_delay : adapted, delay = 0;

	if (byte_try(lock))
		return;
	for (int spins = 1; !byte_retry(lock); spins++) {
		if (spins % limit)
			continue;
		delay = delay && delay <= LONGEST_DELAY_US ? delay : FIRST_DELAY_US;
		usleep(delay);
		delay += (int)(delay * drand48());
	}
	adapted = delay ? MAX(adapted - 1, FEWEST_SPINS) : MIN(adapted + 100, MOST_SPINS);
}

static void mutex_init_with(struct lock *lock, int protocol)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setprotocol(&attributes, protocol);
	pthread_mutex_init(&lock->mutex, &attributes);
}

static void mutex_init(struct lock *lock)
{
	mutex_init_with(lock, PTHREAD_PRIO_NONE);
}

static void pi_init(struct lock *lock)
{
	mutex_init_with(lock, PTHREAD_PRIO_INHERIT);
}

static void mutex_acquire(struct lock *lock)
{
	pthread_mutex_lock(&lock->mutex);
}

static void mutex_release(struct lock *lock)
{
	pthread_mutex_unlock(&lock->mutex);
}

static void hinted_acquire(struct lock *lock)
{
	if (oncpu_spin_lock(oncpu, &lock->hinted))
		abort();
}

static void hinted_release(struct lock *lock)
{
	oncpu_spin_unlock(oncpu, &lock->hinted);
}

static const struct rival rivals[] = {
	{ "oncpu", NULL, hinted_acquire, hinted_release, 0 },
	{ "spin", NULL, spin_acquire, byte_release, 0 },
	{ "pg-10", NULL, backoff_acquire, byte_release, FEWEST_SPINS },
	{ "pg-100", NULL, backoff_acquire, byte_release, DEFAULT_SPINS },
	{ "pg-1000", NULL, backoff_acquire, byte_release, MOST_SPINS },
	{ "pg-adaptive", NULL, backoff_acquire, byte_release, 0 },
	{ "yield", NULL, yield_acquire, byte_release, 0 },
	{ "crowd", NULL, crowd_acquire, byte_release, 0 },
	{ "mutex", mutex_init, mutex_acquire, mutex_release, 0 },
	{ "pi-futex", pi_init, mutex_acquire, mutex_release, 0 },
};

const struct rival *rival_choose(const char *name, struct oncpu *handle)
{
	cpu_set_t allowed;

	cpus = sched_getaffinity(0, sizeof(allowed), &allowed) ? 1 : CPU_COUNT(&allowed);
	oncpu = handle;
	for (size_t i = 0; i < ARRAY_SIZE(rivals); i++)
		if (!strcmp(rivals[i].name, name))
			chosen = &rivals[i];
	return chosen;
}
