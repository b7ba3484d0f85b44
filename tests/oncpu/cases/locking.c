// SPDX-License-Identifier: MIT
/* oncpu_spinlock: mutual exclusion, and holders that stop or die. */
#include "tests/oncpu/cases/support.h"

#define WORKERS 24

/* Keeps this task out of the table, as if it had no provider. */
static void table_forgo(void)
{
	struct oncpu_token token = token_numbered(1);

	/* A task can be in only one. */
	require(!oncpu_join(oncpu_open(&token), PATIENCE_MS));
	require(oncpu_join(oncpu, PATIENCE_MS) == -EBUSY);
}

/* Gives up the CPU between the load and the store, so that a second holder loses an update. */
static void count_under_lock(void)
{
	int index = __atomic_fetch_add(&scene->progress, 1, __ATOMIC_SEQ_CST);
	/* Under emulated lockdep, a system call in every turn would be most of the work. */
	pid_t self = getpid();

	unpin();
	if (index % 2)
		setsid();
	if (index % 4 == 3)
		table_forgo();
	else
		join();
	while (!scene->go) {
		uint64_t value;

		require(!oncpu_spin_lock(oncpu, &scene->lock));
		value = scene->counter;
		if (value % 1024 == 0)
			sched_yield();
		if (value % 8192 == 1)
			usleep(100);
		require(oncpu_spin_holder(&scene->lock) == self);
		scene->counter = value + 1;
		oncpu_spin_unlock(oncpu, &scene->lock);
		scene->values[index]++;
	}
}

static void the_lock_excludes_under_oversubscription(void **state)
{
	pid_t workers[WORKERS];
	uint64_t total = 0;

	(void)state;
	for (int i = 0; i < WORKERS; i++)
		workers[i] = child_start(count_under_lock);
	for (int i = 0; i < WORKERS; i++)
		eventually(scene->values[i] >= 5000);
	scene->go = 1;
	for (int i = 0; i < WORKERS; i++)
		child_finish(workers[i]);
	for (int i = 0; i < WORKERS; i++)
		total += scene->values[i];
	assert_int_equal(scene->counter, total);
	assert_int_equal(oncpu_spin_holder(&scene->lock), 0);
}

static void hold_until_go(void)
{
	require(!oncpu_spin_lock(oncpu, &scene->lock));
	await_go();
	oncpu_spin_unlock(oncpu, &scene->lock);
}

static void take_after_go(void)
{
	require(!oncpu_spin_lock(oncpu, &scene->lock) && scene->go);
	oncpu_spin_unlock(oncpu, &scene->lock);
}

static void a_stopped_holder_is_awaited_asleep(void **state)
{
	pid_t holder = member_start(hold_until_go), waiter;

	(void)state;
	eventually(oncpu_spin_holder(&scene->lock) == holder);
	kill(holder, SIGSTOP);
	assert_false(oncpu_spin_trylock(oncpu, &scene->lock));
	waiter = member_start(take_after_go);
	eventually(scene->lock.sleepers && proc_state(waiter) == 'S');
	/* Long enough for the waiter to check several times whether the holder is dead. */
	usleep(200000);
	assert_int_equal(oncpu_spin_holder(&scene->lock), holder);
	scene->go = 1;
	kill(holder, SIGCONT);
	child_finish(waiter);
}

static void a_dead_holder_is_reported_once(void **state)
{
	(void)state;
	for (int reaped = 0; reaped < 2; reaped++) {
		pid_t holder = member_start(hold_until_go);

		eventually(oncpu_spin_holder(&scene->lock) == holder);
		kill(holder, SIGKILL);
		if (reaped)
			child_reap(holder);
		assert_int_equal(oncpu_spin_lock(oncpu, &scene->lock), -EOWNERDEAD);
		assert_int_equal(oncpu_spin_holder(&scene->lock), getpid());
		assert_int_equal(oncpu_spin_lock(oncpu, &scene->lock), -EDEADLK);
		oncpu_spin_unlock(oncpu, &scene->lock);
		assert_int_equal(oncpu_spin_lock(oncpu, &scene->lock), 0);
		oncpu_spin_unlock(oncpu, &scene->lock);
	}
}

static void outlive_a_holder(void)
{
	pid_t holder = member_start(hold_until_go);

	while (!oncpu_spin_holder(&scene->lock))
		usleep(1000);
	/* Start times are kept in hundredths of a second. */
	usleep(20000);
	child_kill(holder);
	next_pid_set(holder);
	require(member_start(idle) == holder);
	alarm(PATIENCE_MS / 1000);
	signal(SIGALRM, _exit);
	require(oncpu_spin_lock(oncpu, &scene->lock) == -EOWNERDEAD);
}

static void a_dead_holder_is_reported_though_its_pid_lives(void **state)
{
	(void)state;
	child_finish(namespace_start(outlive_a_holder));
}

static void take_after_go_or_death(void)
{
	oncpu_spin_lock(oncpu, &scene->lock);
	oncpu_spin_unlock(oncpu, &scene->lock);
}

/* Each queue has one waiter on its way at a time, and that one may never arrive. */
static void a_waiter_that_dies_once_woken_strands_nobody(void **state)
{
	pid_t first, second;

	(void)state;
	join();
	assert_int_equal(oncpu_spin_lock(oncpu, &scene->lock), 0);
	first = child_start(take_after_go);
	eventually(scene->lock.sleepers && proc_state(first) == 'S');
	second = child_start(take_after_go_or_death);
	eventually(proc_state(second) == 'S');
	scene->go = 1;
	monopolise(true);
	oncpu_spin_unlock(oncpu, &scene->lock);
	kill(first, SIGKILL);
	monopolise(false);
	eventually(proc_state(second) == 'Z');
	child_finish(second);
}

GROUP(locking, CASE(the_lock_excludes_under_oversubscription),
      CASE(a_stopped_holder_is_awaited_asleep), CASE(a_dead_holder_is_reported_once),
      CASE(a_dead_holder_is_reported_though_its_pid_lives),
      CASE(a_waiter_that_dies_once_woken_strands_nobody));
