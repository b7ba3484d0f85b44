// SPDX-License-Identifier: MIT
/*
 * A process-shared lock whose waiters spin only while its holder runs.
 *
 * Only the word, which is the holder's name and slot, decides who holds the lock. The rest decides
 * who gets a CPU. Waiters for a descheduled holder sleep on a futex, in one queue for each CPU.
 * Waking them all would only refill the run queues with tasks that preempt holders, so each queue
 * has one woken waiter on its way at a time. That one would sit behind the tasks that are using
 * the lock, so after a turn those give way: they sleep at the back of the queue.
 */
#include <errno.h>
#include <sched.h>

#include "base/arch/cpu.h"
#include "oncpu/lib/handle.h"

/* In lock->sleepers, a queue's bit says that it may have sleepers; this, that one was woken. */
#define QUEUES 16
#define WAKING(queue) ((queue) << QUEUES)

#define BLIND_SPINS 16	/* most waits are over before the table is worth a cache miss */
#define MAX_SPINS 1000	/* some tens of microseconds, a few times what a sleep costs */
#define SETTLE_SPINS 32 /* about a microsecond: any store has landed by then */

/* A hand-over costs about 10 us, and a waiter waits a turn for each one ahead of it. */
#define TURN_NS (500 * NS_PER_US)
#define UNLOCKS_PER_CLOCK_READ 32

/* Two moves of a cache line, which is what a turn costs when CPUs alternate. */
#define SATURATED_TURN_NS 150
#define SIT_OUT_NS (50 * NS_PER_US)
#define WAITS_PER_PROBE 256

/* How long a dead holder, or a waiter that died once woken, can go unnoticed. */
#define CHECK_PERIOD_NS (50 * NS_PER_MS)

struct waiter {
	struct oncpu_wait wait;
	uint32_t woken_from; /* the queue whose next waiter is woken only when we say so */
	uint64_t next_check;
};

static __attribute__((noinline)) void name_init(struct oncpu *oncpu)
{
	int saved = errno;

	oncpu_join(oncpu, 0);
	oncpu->identity->name = oncpu_name_create(oncpu->identity->tid);
	errno = saved;
}

static inline bool word_take(struct oncpu *oncpu, struct oncpu_spinlock *lock, uint64_t from)
{
	struct identity *identity = oncpu->identity;

	if (__builtin_expect(!identity->name, 0))
		name_init(oncpu);
	if (!__atomic_compare_exchange_n(&lock->word, &from,
					 identity->name | (oncpu->self & SLOT_BITS), false,
					 __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
		return false;
	identity->locks_held++;
	return true;
}

static void holder_look(const struct oncpu *oncpu, uint64_t word, struct oncpu_task *holder)
{
	uint64_t generation = load(oncpu->table->slots[ONCPU_ID_SLOT(word)].word) & BIRTH_BITS;

	oncpu_task(oncpu, generation | (word & ~BIRTH_BITS), holder);
}

static void relax_for(int spins)
{
	while (spins--)
		cpu_relax();
}

/*
 * When one CPU takes turns faster than a cache line can move, cutting in slows everybody down.
 * This looks on while that lasts, within a bound, and returns whether it was so.
 */
static bool sit_out(const struct oncpu_spinlock *lock)
{
	uint64_t start = clock_ns(CLOCK_MONOTONIC), then = start, now;
	uint32_t turns = load(lock->turns);

	for (int spins = SETTLE_SPINS;; spins *= 2, then = now) {
		uint32_t before = turns;

		relax_for(spins);
		turns = load(lock->turns);
		now = clock_ns(CLOCK_MONOTONIC);
		if ((uint64_t)(turns - before) * SATURATED_TURN_NS < now - then)
			return then != start;
		if (now - start > SIT_OUT_NS)
			return true;
	}
}

static uint32_t own_queue(void)
{
	return 1U << (unsigned int)sched_getcpu() % QUEUES;
}

/* The queues that have sleepers, and nobody on the way. */
static uint32_t queues_due(uint32_t sleepers)
{
	return sleepers & ~(sleepers >> QUEUES) & (WAKING(1U) - 1);
}

static bool sleepers_swap(struct oncpu_spinlock *lock, uint32_t from, uint32_t to)
{
	return __atomic_compare_exchange_n(&lock->sleepers, &from, to, false, __ATOMIC_SEQ_CST,
					   __ATOMIC_RELAXED);
}

/* Lets the next unlock wake the next in the queue that we came from. */
static void queue_pass_on(struct oncpu_spinlock *lock, struct waiter *waiter)
{
	while (waiter->woken_from) {
		uint32_t old = load(lock->sleepers), queue = waiter->woken_from;

		if (sleepers_swap(lock, old, (old | queue) & ~WAKING(queue)))
			waiter->woken_from = 0;
	}
}

static void queue_wake(struct oncpu_spinlock *lock, uint32_t queue)
{
	for (uint32_t old; queues_due(old = load(lock->sleepers)) & queue;) {
		if (!sleepers_swap(lock, old, (old & ~queue) | WAKING(queue)))
			continue;
		if (futex_wake(&lock->sleepers, queue, 1) > 0)
			return;
		__atomic_and_fetch(&lock->sleepers, ~WAKING(queue), __ATOMIC_SEQ_CST);
	}
}

/* Sleeps only if someone is bound to wake us. Returns true when it is time to check on things. */
static bool queue_sleep(struct oncpu *oncpu, struct oncpu_spinlock *lock, struct waiter *waiter)
{
	uint32_t queue = own_queue(), sleepers;
	int error;

	queue_pass_on(lock, waiter);
	sleepers = __atomic_or_fetch(&lock->sleepers, queue, __ATOMIC_SEQ_CST);
	/* Our bit must be out before we look at the word, or we and the holder miss each other. */
	barrier_after_atomic();
	if (!(sleepers & WAKING(queue))) {
		/*
		 * Unlocking has no fence, so a holder may have missed our bit while its store to
		 * the word is still on its way here. Wait for that store.
		 */
		if (waiter->wait.holder <= ONCPU_RUNNING)
			relax_for(SETTLE_SPINS);
		if (!load(lock->word))
			return false;
	}
	if (!waiter->next_check)
		waiter->next_check = clock_ns(CLOCK_MONOTONIC) + CHECK_PERIOD_NS;
	error = futex_wait(&lock->sleepers, sleepers, queue, waiter->next_check);
	oncpu->turn_start = 0;
	waiter->wait.sleeps++;
	if (!error || error == -ETIMEDOUT)
		waiter->woken_from = queue;
	if (error == -ETIMEDOUT)
		waiter->next_check = 0;
	return error == -ETIMEDOUT;
}

static int lock_wait(struct oncpu *oncpu, struct oncpu_spinlock *lock, struct waiter *waiter)
{
	struct oncpu_wait *wait = &waiter->wait;

	for (;;) {
		struct oncpu_task holder = { .state = ONCPU_RUNNING };
		uint64_t word = load(lock->word);

		if (!word && word_take(oncpu, lock, 0))
			return 0;
		if (word && (word & ~SLOT_BITS) == oncpu->identity->name)
			return -EDEADLK;
		if (wait->spins == BLIND_SPINS)
			oncpu_join(oncpu, 0);
		if (word && wait->spins >= BLIND_SPINS)
			holder_look(oncpu, word, &holder);
		/* holder_shares_cpu stays false: our sleep ends with the unlock, and beats a yield.
		 */
		wait->holder = holder.state;
		switch (oncpu_policy(wait)) {
		case ONCPU_SPIN:
			relax_for(1);
			wait->spins++;
			continue;
		case ONCPU_YIELD:
			oncpu_yield(oncpu, holder.id);
			wait->yields++;
			break;
		default:
			if (queue_sleep(oncpu, lock, waiter) && word && oncpu_name_is_dead(word) &&
			    word_take(oncpu, lock, word))
				return -EOWNERDEAD;
		}
		wait->spins = 0;
	}
}

static __attribute__((noinline)) int lock_slowly(struct oncpu *oncpu, struct oncpu_spinlock *lock)
{
	struct waiter waiter = { .wait.max_spins = MAX_SPINS };
	int saved = errno, result;

	if (oncpu->give_way == lock) {
		oncpu->give_way = NULL;
		if (!oncpu->identity->locks_held && load(lock->sleepers) & WAKING(own_queue()))
			queue_sleep(oncpu, lock, &waiter);
	} else if (oncpu->saturated || ++oncpu->waits % WAITS_PER_PROBE == 0) {
		oncpu->saturated = sit_out(lock);
	}
	result = lock_wait(oncpu, lock, &waiter);
	queue_pass_on(lock, &waiter);
	errno = saved;
	return result;
}

int oncpu_spin_lock(struct oncpu *oncpu, struct oncpu_spinlock *lock)
{
	return oncpu->give_way != lock && word_take(oncpu, lock, 0) ? 0 : lock_slowly(oncpu, lock);
}

bool oncpu_spin_trylock(struct oncpu *oncpu, struct oncpu_spinlock *lock)
{
	return word_take(oncpu, lock, 0);
}

static __attribute__((noinline)) void sleepers_attend(struct oncpu *oncpu,
						      struct oncpu_spinlock *lock)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	int saved = errno;

	for (uint32_t due = queues_due(load(lock->sleepers)); due; due &= due - 1)
		queue_wake(lock, due & -due);
	if (!(load(lock->sleepers) & WAKING(own_queue())))
		oncpu->turn_start = 0;
	else if (!oncpu->turn_start)
		oncpu->turn_start = now;
	else if (now - oncpu->turn_start > TURN_NS)
		oncpu->give_way = lock;
	errno = saved;
}

void oncpu_spin_unlock(struct oncpu *oncpu, struct oncpu_spinlock *lock)
{
	uint32_t sleepers;

	oncpu->identity->locks_held--;
	__atomic_store_n(&lock->turns, lock->turns + 1, __ATOMIC_RELAXED);
	__atomic_store_n(&lock->word, 0, __ATOMIC_RELEASE);
	/* This holds back only the compiler. queue_sleep() allows for a load that passes. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	sleepers = load(lock->sleepers);
	if (sleepers && (queues_due(sleepers) || ++oncpu->unlocks % UNLOCKS_PER_CLOCK_READ == 0))
		sleepers_attend(oncpu, lock);
}

pid_t oncpu_spin_holder(const struct oncpu_spinlock *lock)
{
	return ONCPU_ID_PID(load(lock->word));
}
