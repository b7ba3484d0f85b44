// SPDX-License-Identifier: MIT
/* Lists and arrays of held locks: who is shown as a holder of which lock, and for how long. */
#include "tests/oncpu/cases/support.h"

#define CAPACITY 64
#define LOCK(number) (0x7f0000000000ULL + 128 * (number))

/* Children inherit these. The words around each address must never be published. */
static struct {
	uint64_t before, lock, after;
} held[CAPACITY];
static uint32_t held_count;

static struct oncpu_hold_list list_of_held(void)
{
	return (struct oncpu_hold_list){ .count = (uintptr_t)&held_count,
					 .entries = (uintptr_t)held,
					 .capacity = CAPACITY,
					 .stride = sizeof(*held),
					 .offset = sizeof(held->before) };
}

/* The next child holds `count` locks, from LOCK(first) on. */
static void hand_over(int first, uint32_t count)
{
	struct oncpu_hold_list list = list_of_held();

	for (int i = 0; i < CAPACITY; i++) {
		held[i].before = held[i].after = LOCK(1000);
		held[i].lock = LOCK(first + i);
	}
	held_count = count;
	require(!oncpu_set_hold_list(oncpu, &list));
}

/* As large as an array may be. */
static struct {
	uint32_t before, mark, after, number;
} noted[ONCPU_MAX_ARRAY_LENGTH];

static struct oncpu_hold_array array_of_noted(void)
{
	return (struct oncpu_hold_array){ .entries = (uintptr_t)noted,
					  .base = LOCK(0),
					  .length = ARRAY_SIZE(noted),
					  .stride = sizeof(*noted),
					  .number_offset = offsetof(typeof(*noted), number),
					  .mark_offset = offsetof(typeof(*noted), mark) };
}

/* The next child notes the locks from LOCK(first) on, and holds those whose bit is in `marks`. */
static void hand_over_array(int first, uint32_t marks)
{
	struct oncpu_hold_array array = array_of_noted();

	for (size_t i = 0; i < ARRAY_SIZE(noted); i++) {
		noted[i].before = noted[i].after = LOCK(1000) - LOCK(0);
		noted[i].number = LOCK(first + i) - LOCK(0);
		noted[i].mark = marks & 1U << i;
	}
	require(!oncpu_set_hold_array(oncpu, &array));
}

/* Once the children have their copies, the case itself holds nothing. */
static void observe(void)
{
	held_count = 0;
	memset(noted, 0, sizeof(noted));
	join();
}

static struct oncpu_holders holders_of(int number)
{
	struct oncpu_holders holders;
	bool any = oncpu_holders(oncpu, (void *)LOCK(number), &holders);

	assert_int_equal(any, holders.preempted + holders.sleeping + holders.unlisted > 0);
	return holders;
}

static uint32_t published(void)
{
	uint32_t count = 0;

	for (int bucket = 0; bucket < ONCPU_HOLD_BUCKETS; bucket++) {
		count += load(oncpu->holds->buckets[bucket].unlisted);
		for (int way = 0; way < ONCPU_HOLD_WAYS; way++)
			count += load(oncpu->holds->buckets[bucket].ways[way]) != 0;
	}
	return count;
}

/* Stops a child, and returns once the hook that saw it go has finished. */
static void freeze(pid_t pid)
{
	siginfo_t info;

	kill(pid, SIGSTOP);
	assert_int_equal(waitid(P_PID, pid, &info, WSTOPPED), 0);
	eventually(oncpu_pid_state(pid) == ONCPU_SLEEPING);
}

static void a_list_is_published_only_while_its_member_is_off_its_cpu(void **state)
{
	pid_t pid;

	(void)state;
	hand_over(1, 3);
	pid = member_start(spin);
	observe();
	pin(pid, cpus[0]);
	for (int number = 1; number <= 3; number++) {
		struct oncpu_holders holders;

		eventually((holders = holders_of(number)).preempted &&
			   (int)holders.task.cpu == cpus[0]);
		assert_int_equal(holders.preempted, 1);
		assert_int_equal(holders.sleeping + holders.unlisted, 0);
		assert_int_equal(holders.task.id, scene->id);
		assert_int_equal(holders.task.state, ONCPU_PREEMPTED);
	}
	freeze(pid);
	assert_int_equal(holders_of(2).sleeping, 1);
	assert_int_equal(holders_of(2).task.state, ONCPU_SLEEPING);
	assert_int_equal(published(), 3);
	for (int number = 4; number < 5000; number++)
		assert_int_equal(holders_of(number).task.id, 0);

	pin(pid, cpus[1]);
	kill(pid, SIGCONT);
	eventually(!published());
	pin(pid, cpus[0]);
	eventually(published() == 3);
	child_kill(pid);
	assert_int_equal(published(), 0);
	assert_int_equal(oncpu->table->dropped, 0);
}

static void of_several_sharers_the_one_that_matters_is_named(void **state)
{
	struct oncpu_holders holders;
	uint64_t beside_us;
	pid_t sleeper;

	(void)state;
	hand_over(1, 1);
	member_start(spin);
	pin(member_start(spin), cpus[0]);
	beside_us = scene->id;
	sleeper = member_start(spin);
	observe();
	/* Of the two that share the other CPU, one at least is always waiting for it. */
	eventually((holders = holders_of(1)).preempted >= 2 && !holders.sleeping &&
		   holders.task.id == beside_us);
	freeze(sleeper);
	holders = holders_of(1);
	assert_int_equal(holders.sleeping, 1);
	assert_int_equal(ONCPU_ID_PID(holders.task.id), sleeper);
}

static void sharers_beyond_a_bucket_are_counted_until_they_run(void **state)
{
	pid_t pids[ONCPU_HOLD_WAYS + 2];

	(void)state;
	hand_over(1, 1);
	for (size_t i = 0; i < ARRAY_SIZE(pids); i++)
		freeze(pids[i] = member_start(idle));
	observe();
	assert_int_equal(holders_of(1).sleeping, ONCPU_HOLD_WAYS);
	assert_int_equal(holders_of(1).unlisted, 2);
	for (int i = 0; i < ONCPU_HOLD_WAYS; i++)
		child_kill(pids[i]);
	assert_int_equal(holders_of(1).sleeping, 0);
	assert_int_equal(holders_of(1).unlisted, 2);
	child_kill(pids[ONCPU_HOLD_WAYS]);
	child_kill(pids[ONCPU_HOLD_WAYS + 1]);
	assert_int_equal(published(), 0);
}

static void of_a_long_list_the_last_entries_are_published(void **state)
{
	(void)state;
	hand_over(0, ONCPU_MAX_HOLDS + 5);
	freeze(member_start(idle));
	observe();
	for (int number = 0; number < CAPACITY; number++)
		assert_int_equal(holders_of(number).sleeping,
				 number >= 5 && number < ONCPU_MAX_HOLDS + 5);
	assert_true(oncpu->table->dropped > 0 && oncpu->table->dropped % 5 == 0);
}

static void a_lock_that_is_held_twice_has_one_holder(void **state)
{
	pid_t pid;

	(void)state;
	hand_over(1, 3);
	held[1].lock = 0;
	held[2].lock = LOCK(1);
	freeze(pid = member_start(idle));
	observe();
	assert_int_equal(holders_of(1).sleeping, 1);
	child_kill(pid);
	assert_int_equal(published(), 0);
}

static void a_list_that_cannot_be_read_publishes_nothing(void **state)
{
	void *untouched = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	/* Memory that is not resident, not mapped, or the kernel's. */
	const uint64_t places[] = { (uintptr_t)untouched, 8, (uint64_t)INT32_MIN };

	(void)state;
	hand_over(1, 2);
	for (size_t i = 0; i < 2 * ARRAY_SIZE(places); i++) {
		struct oncpu_hold_list list = list_of_held();

		*(i % 2 ? &list.count : &list.entries) = places[i / 2];
		assert_int_equal(oncpu_set_hold_list(oncpu, &list), 0);
		freeze(member_start(idle));
	}
	hand_over(1, CAPACITY + 1);
	freeze(member_start(idle));
	hand_over(1, -1);
	freeze(member_start(idle));
	observe();
	assert_int_equal(published(), 0);
	assert_int_equal(oncpu->table->dropped, 0);
	munmap(untouched, 4096);
}

static void a_malformed_list_is_refused(void **state)
{
	struct oncpu_hold_list good = list_of_held(), bad[] = { good, good, good, good, good };

	(void)state;
	join();
	bad[0].flags = 1;
	bad[1].reserved = 1;
	bad[2].entries = 0;
	bad[3].capacity = 0;
	bad[4].offset = good.stride - 7;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(oncpu_set_hold_list(oncpu, &bad[i]), -EINVAL);
}

static void the_marked_entries_of_an_array_are_published(void **state)
{
	const uint32_t marks = 0x8025;
	pid_t pid;

	(void)state;
	/* The first entry is marked, but has the number 0. */
	hand_over_array(0, marks);
	freeze(pid = member_start(idle));
	observe();
	for (int number = 0; number < ONCPU_MAX_ARRAY_LENGTH; number++)
		assert_int_equal(holders_of(number).sleeping, number && marks >> number & 1);
	assert_int_equal(holders_of(2).task.id, scene->id);
	assert_int_equal(published(), 3);
	child_kill(pid);
	assert_int_equal(published(), 0);
}

static void an_array_and_the_end_of_a_list_share_the_room(void **state)
{
	const int listed = ONCPU_MAX_HOLDS - ONCPU_MAX_ARRAY_LENGTH + 3;

	(void)state;
	hand_over(0, listed);
	hand_over_array(listed, UINT32_MAX);
	freeze(member_start(idle));
	observe();
	for (int number = 0; number < CAPACITY; number++)
		assert_int_equal(holders_of(number).sleeping,
				 number >= 3 && number < ONCPU_MAX_HOLDS + 3);
	assert_true(oncpu->table->dropped > 0 && oncpu->table->dropped % 3 == 0);
}

static void an_array_that_cannot_be_read_leaves_the_list(void **state)
{
	struct oncpu_hold_array array = array_of_noted();

	(void)state;
	hand_over(1, 1);
	hand_over_array(2, 1);
	freeze(member_start(idle));
	array.entries = (uint64_t)INT32_MIN;
	assert_int_equal(oncpu_set_hold_array(oncpu, &array), 0);
	freeze(member_start(idle));
	observe();
	assert_int_equal(holders_of(1).sleeping, 2);
	assert_int_equal(published(), 3);
}

static void a_malformed_array_is_refused(void **state)
{
	struct oncpu_hold_array bad[10];

	(void)state;
	join();
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		bad[i] = array_of_noted();
	bad[0].flags = 1;
	bad[1].reserved = 1;
	bad[2].length = 0;
	bad[3] = (struct oncpu_hold_array){ .entries = 8,
					    .length = ONCPU_MAX_ARRAY_LENGTH + 1,
					    .stride = 4 };
	bad[4].stride += 4;
	bad[5].stride -= 1;
	bad[6].number_offset = sizeof(*noted);
	bad[7].mark_offset = sizeof(*noted);
	bad[8].number_offset = 1;
	bad[9].mark_offset = 2;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(oncpu_set_hold_array(oncpu, &bad[i]), -EINVAL);
}

static void set_a_list_and_then_none(void)
{
	hand_over_array(3, 1);
	hand_over(1, 2);
	await_go();
	require(!oncpu_set_hold_list(oncpu, NULL) && !oncpu_set_hold_array(oncpu, NULL));
	/* The server answers in order, so by this answer the list is gone. */
	require(!oncpu_ping(PATIENCE_MS) && oncpu_self(oncpu) == scene->id);
	scene->progress = 1;
	idle();
}

static void a_member_can_set_and_drop_its_list(void **state)
{
	pid_t pid;

	(void)state;
	pid = member_start(set_a_list_and_then_none);
	observe();
	eventually(holders_of(2).task.id == scene->id && holders_of(3).task.id == scene->id);
	scene->go = 1;
	eventually(scene->progress);
	freeze(pid);
	assert_int_equal(published(), 0);
}

static void ask_and_never_look_back(void)
{
	oncpu_join(oncpu, 0);
	for (;;)
		usleep(10000);
}

static void a_task_that_never_collects_its_answer_is_published(void **state)
{
	pid_t pid;

	(void)state;
	hand_over(1, 1);
	pid = child_start(ask_and_never_look_back);
	observe();
	eventually(ONCPU_ID_PID(holders_of(1).task.id) == pid);
}

static void a_paused_table_shows_members_as_running(void **state)
{
	pid_t pid;

	(void)state;
	hand_over(1, 1);
	freeze(pid = member_start(spin));
	observe();
	assert_false(oncpu_paused(oncpu));
	oncpu_pause(oncpu, true);
	assert_true(oncpu_paused(oncpu));
	/* What was published before the pause stays true, and is withdrawn as ever. */
	assert_int_equal(holders_of(1).sleeping, 1);
	pin(pid, cpus[0]);
	kill(pid, SIGCONT);
	freeze(pid);
	assert_int_equal(oncpu_state(oncpu, scene->id), ONCPU_RUNNING);
	assert_int_equal(published(), 0);

	oncpu_pause(oncpu, false);
	assert_false(oncpu_paused(oncpu));
	pin(pid, cpus[1]);
	kill(pid, SIGCONT);
	freeze(pid);
	assert_int_equal(holders_of(1).sleeping, 1);
	assert_int_equal(holders_of(1).task.cpu, cpus[1]);
}

static void come_and_go(void)
{
	unpin();
	for (int round = 0; round < 20; round++) {
		join();
		for (int i = 0; i < 20; i++)
			sched_yield();
		oncpu_close(oncpu);
		oncpu = oncpu_open(&scene->token);
		hand_over(round % 3, 4);
	}
}

static void members_that_come_and_go_leave_nothing_behind(void **state)
{
	pid_t pids[6];

	(void)state;
	observe();
	hand_over(1, 4);
	for (size_t i = 0; i < ARRAY_SIZE(pids); i++)
		pids[i] = child_start(come_and_go);
	held_count = 0;
	for (size_t i = 0; i < ARRAY_SIZE(pids); i++)
		child_finish(pids[i]);
	assert_int_equal(published(), 0);
}

GROUP(holds, CASE(a_list_is_published_only_while_its_member_is_off_its_cpu),
      CASE(of_several_sharers_the_one_that_matters_is_named),
      CASE(sharers_beyond_a_bucket_are_counted_until_they_run),
      CASE(of_a_long_list_the_last_entries_are_published),
      CASE(a_lock_that_is_held_twice_has_one_holder),
      CASE(a_list_that_cannot_be_read_publishes_nothing), CASE(a_malformed_list_is_refused),
      CASE(the_marked_entries_of_an_array_are_published),
      CASE(an_array_and_the_end_of_a_list_share_the_room),
      CASE(an_array_that_cannot_be_read_leaves_the_list), CASE(a_malformed_array_is_refused),
      CASE(a_member_can_set_and_drop_its_list),
      CASE(a_task_that_never_collects_its_answer_is_published),
      CASE(a_paused_table_shows_members_as_running),
      CASE(members_that_come_and_go_leave_nothing_behind));
