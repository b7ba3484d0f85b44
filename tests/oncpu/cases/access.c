// SPDX-License-Identifier: MIT
/* Who may see and change what. */
#include <fcntl.h>
#include <sys/prctl.h>

#include "tests/oncpu/cases/support.h"

static void join_with_another_token(void)
{
	struct oncpu_token token = token_numbered(1);

	oncpu = oncpu_open(&token);
	join();
	require(oncpu_state(oncpu, scene->id) == ONCPU_UNKNOWN);
}

static void another_token_is_another_table(void **state)
{
	(void)state;
	member_start(idle);
	in_child(join_with_another_token);
}

static void idle_as_nobody(void)
{
	become(NOBODY);
	scene->values[1] = getpid();
	idle();
}

/* As a set-user-ID program that nobody has started. */
static void idle_as_both(void)
{
	require(!setresuid(NOBODY, NOBODY, 0));
	scene->values[2] = getpid();
	idle();
}

static void look_as_nobody(void)
{
	become(NOBODY);
	require(oncpu_pid_state(scene->values[0]) == -ESRCH);
	require(oncpu_pid_state(scene->values[1]) > 0);
	require(oncpu_pid_state(scene->values[2]) == -ESRCH);
	/* Even with root's token. */
	join();
	require(oncpu_state(oncpu, scene->id) == ONCPU_UNKNOWN);
	require(oncpu_state(oncpu, oncpu_self(oncpu)) != ONCPU_UNKNOWN);
}

static void a_user_learns_nothing_of_another(void **state)
{
	(void)state;
	scene->values[0] = member_start(idle);
	child_start(idle_as_nobody);
	child_start(idle_as_both);
	eventually(scene->values[1] && scene->values[2]);
	in_child(look_as_nobody);
	assert_true(oncpu_pid_state(scene->values[1]) > 0);
}

static void look_from_a_namespace(void)
{
	uint64_t outsider = scene->id;
	int state;
	pid_t pid;

	join();
	require(ONCPU_ID_PID(oncpu_self(oncpu)) == 1);
	require(oncpu_state(oncpu, outsider) == ONCPU_UNKNOWN);
	require(oncpu_pid_state(ONCPU_ID_PID(outsider)) == -ESRCH);
	pid = member_start(spin);
	require(pid == 2 && ONCPU_ID_PID(scene->id) == 2);
	require(oncpu_state(oncpu, scene->id) != ONCPU_UNKNOWN);
	/* Outside, pid 2 is a kernel thread that sleeps. */
	while (!scene->progress)
		usleep(1000);
	state = oncpu_pid_state(2);
	require(state == ONCPU_RUNNING || state == ONCPU_PREEMPTED);
	require(oncpu_pid_state(3) == -ESRCH);
}

static void pids_are_those_of_the_callers_namespace(void **state)
{
	(void)state;
	member_start(idle);
	child_finish(namespace_start(look_from_a_namespace));
}

static void write_to_table(void)
{
	prctl(PR_SET_DUMPABLE, 0);
	*(volatile __u64 *)&oncpu->table->dropped = 1;
}

static void the_table_cannot_be_written(void **state)
{
	int status, memory = open("/proc/self/mem", O_RDWR);
	uint64_t one = 1;

	(void)state;
	join();
	assert_int_equal(mprotect((void *)oncpu->table, 4096, PROT_READ | PROT_WRITE), -1);
	assert_return_code(memory, errno);
	assert_int_equal(pwrite(memory, &one, sizeof(one), (off_t)&oncpu->table->dropped), -1);
	close(memory);
	status = child_reap(child_start(write_to_table));
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
	assert_int_equal(oncpu->table->dropped, 0);
}

/* Leaves each table but keeps it mapped, which keeps its memory. */
static void hoard_tables(void)
{
	void *kept[ONCPU_TABLES_PER_USER];
	struct oncpu_token token;

	become(NOBODY - 1);
	for (int i = 0; i < ONCPU_TABLES_PER_USER; i++) {
		token = token_numbered(i);
		oncpu = oncpu_open(&token);
		join();
		/* Gives oncpu_close() something else to unmap. */
		kept[i] = (void *)oncpu->table;
		oncpu->table = mmap(NULL, sizeof(struct oncpu_mapping), PROT_READ,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		oncpu_close(oncpu);
	}
	token = token_numbered(ONCPU_TABLES_PER_USER);
	oncpu = oncpu_open(&token);
	require(oncpu_join(oncpu, PATIENCE_MS) == -EDQUOT);
	scene->progress = 1;
	await_go();
	munmap(kept[0], sizeof(struct oncpu_mapping));
	for (int waited = 0; oncpu_join(oncpu, PATIENCE_MS); waited++, usleep(1000))
		require(waited < PATIENCE_MS);
}

static void a_users_tables_are_bounded(void **state)
{
	pid_t pid = child_start(hoard_tables);

	(void)state;
	eventually(scene->progress || proc_state(pid) == 'Z');
	join();
	scene->go = 1;
	child_finish(pid);
}

GROUP(access_rules, CASE(another_token_is_another_table), CASE(a_user_learns_nothing_of_another),
      CASE(pids_are_those_of_the_callers_namespace), CASE(the_table_cannot_be_written),
      CASE(a_users_tables_are_bounded));
