// SPDX-License-Identifier: MIT
/* The three states, from the table and by PID, against what the test itself has arranged. */
#include "tests/oncpu/cases/support.h"

/* A kernel may skip a BPF program now and then, which leaves a slot stale until the next switch. */
#define MISSES_ALLOWED (provider == ONCPU_PROVIDER_BPF ? 3 : 0)

static bool both_say(pid_t pid, uint64_t id, enum oncpu_state state)
{
	return oncpu_state(oncpu, id) == state && oncpu_pid_state(pid) == (int)state;
}

static void a_member_sees_itself_running(void **state)
{
	struct oncpu_task task;
	int misses = 0;

	(void)state;
	join();
	assert_true(oncpu_task(oncpu, oncpu_self(oncpu), &task));
	assert_int_equal(ONCPU_ID_PID(task.id), getpid());
	assert_int_equal(oncpu->table->version, ONCPU_ABI_VERSION);
	assert_int_equal(oncpu_capabilities(oncpu),
			 ONCPU_CAP_AWAIT | ONCPU_CAP_HOLDS | ONCPU_CAP_PAUSE | ONCPU_CAP_ARRAY |
				 (provider == ONCPU_PROVIDER_MODULE
					  ? ONCPU_CAP_YIELD | ONCPU_CAP_WAKEUP
					  : 0));
	for (int round = 0; round < 100; round++) {
		pin(0, cpus[round % 2]);
		usleep(10);
		oncpu_task(oncpu, task.id, &task);
		misses += task.state != ONCPU_RUNNING || (int)task.cpu != cpus[round % 2];
	}
	assert_in_range(misses, 0, MISSES_ALLOWED);
}

/* If it moves on between two looks that agree, it was running. Otherwise ONCPU_UNKNOWN. */
static enum oncpu_state state_while_moving(void)
{
	struct oncpu_task before, after;
	uint64_t progress;

	oncpu_task(oncpu, scene->id, &before);
	progress = scene->progress;
	for (int i = 0; i < 1000 && progress == scene->progress; i++)
		;
	if (progress == scene->progress)
		return ONCPU_UNKNOWN;
	oncpu_task(oncpu, scene->id, &after);
	return before.runs == after.runs && before.state == after.state ? after.state
									: ONCPU_UNKNOWN;
}

static void a_task_that_makes_progress_is_running(void **state)
{
	enum oncpu_state seen;
	int misses = 0;
	pid_t pid;

	(void)state;
	join();
	pid = member_start(spin);
	for (int round = 0; round < 20; round++) {
		kill(pid, SIGSTOP);
		eventually(proc_state(pid) == 'T');
		kill(pid, SIGCONT);
		eventually((seen = state_while_moving()));
		misses += seen != ONCPU_RUNNING;
	}
	assert_in_range(misses, 0, MISSES_ALLOWED);
	eventually(both_say(pid, scene->id, ONCPU_RUNNING));
}

/* It wants only the CPU that we are on. */
static void a_runnable_task_without_a_cpu_is_preempted(void **state)
{
	pid_t pid;

	(void)state;
	join();
	pid = member_start(spin);
	eventually(scene->progress);
	pin(pid, cpus[0]);
	eventually(oncpu_state(oncpu, scene->id) == ONCPU_PREEMPTED);
	for (int round = 0; round < 50; round++) {
		assert_int_equal(proc_state(pid), 'R');
		assert_int_equal(oncpu_state(oncpu, scene->id), ONCPU_PREEMPTED);
		usleep(100);
	}
	/* So that it does not get the CPU while we wait for the server's answer. */
	for (int rival = 0; rival < 3; rival++)
		child_start(spin);
	eventually(both_say(pid, scene->id, ONCPU_PREEMPTED));
}

static void a_blocked_or_stopped_task_is_sleeping(void **state)
{
	pid_t pid;

	(void)state;
	join();
	pid = member_start(idle);
	eventually(proc_state(pid) == 'S' && both_say(pid, scene->id, ONCPU_SLEEPING));
	pid = member_start(spin);
	kill(pid, SIGSTOP);
	eventually(proc_state(pid) == 'T' && both_say(pid, scene->id, ONCPU_SLEEPING));
	kill(pid, SIGCONT);
	eventually(oncpu_state(oncpu, scene->id) == ONCPU_RUNNING);
}

static void a_woken_task_is_not_yet_running(void **state)
{
	pid_t pid;

	(void)state;
	join();
	pid = member_start(spin);
	pin(pid, cpus[0]);
	kill(pid, SIGSTOP);
	eventually(proc_state(pid) == 'T');
	assert_int_equal(oncpu_state(oncpu, scene->id), ONCPU_SLEEPING);
	monopolise(true);
	kill(pid, SIGCONT);
	assert_int_equal(oncpu_state(oncpu, scene->id), oncpu_capabilities(oncpu) & ONCPU_CAP_WAKEUP
								? ONCPU_PREEMPTED
								: ONCPU_SLEEPING);
	assert_int_equal(proc_state(pid), 'R');
}

static void any_task_can_be_asked_about_by_pid(void **state)
{
	pid_t pid = child_start(idle);

	(void)state;
	eventually(oncpu_pid_state(pid) == ONCPU_SLEEPING);
	kill(pid, SIGKILL);
	eventually(proc_state(pid) == 'Z');
	assert_int_equal(oncpu_pid_state(pid), -ESRCH);
	child_kill(pid);
	assert_int_equal(oncpu_pid_state(pid), -ESRCH);
	assert_int_equal(oncpu_pid_state(INT32_MAX), -ESRCH);
	assert_int_equal(oncpu_pid_state(0), -EINVAL);
	assert_int_equal(oncpu_pid_state(-1), -EINVAL);
}

GROUP(states, CASE(a_member_sees_itself_running), CASE(a_task_that_makes_progress_is_running),
      CASE(a_runnable_task_without_a_cpu_is_preempted), CASE(a_blocked_or_stopped_task_is_sleeping),
      CASE(a_woken_task_is_not_yet_running), CASE(any_task_can_be_asked_about_by_pid));
