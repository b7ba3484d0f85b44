// SPDX-License-Identifier: MIT
/* Runs the conformance suite against the provider named, and starts and ends each case's children.
 */
#include <err.h>
#include <grp.h>
#include <sys/mount.h>
#include <sys/prctl.h>

#include "tests/oncpu/cases/support.h"

extern const struct case_group states, lifetimes, ranges, holds, waiting, access_rules, locking,
	first_abi, device, server;

struct scene *scene;
struct oncpu *oncpu;
enum oncpu_provider provider;
int cpus[2];

static pid_t children[64];
static size_t child_count;

void requirement_failed(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: in a child: %s (errno %d)\n", file, line, condition, errno);
	_exit(1);
}

void pin(pid_t pid, int cpu)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	require(!sched_setaffinity(pid, sizeof(one), &one));
}

void unpin(void)
{
	cpu_set_t both;

	CPU_ZERO(&both);
	CPU_SET(cpus[0], &both);
	CPU_SET(cpus[1], &both);
	require(!sched_setaffinity(0, sizeof(both), &both));
}

void monopolise(bool on)
{
	int policy = on ? SCHED_FIFO | SCHED_RESET_ON_FORK : SCHED_OTHER;

	require(!sched_setscheduler(0, policy, &(struct sched_param){ on }));
}

int scene_create(void **state)
{
	(void)state;
	scene = mmap(NULL, sizeof(*scene), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	if (scene == MAP_FAILED || oncpu_token_create(&scene->token))
		return -1;
	pin(0, cpus[0]);
	oncpu = oncpu_open(&scene->token);
	return oncpu ? 0 : -1;
}

int scene_destroy(void **state)
{
	(void)state;
	monopolise(false);
	for (size_t i = 0; i < child_count; i++)
		if (children[i])
			child_kill(children[i]);
	child_count = 0;
	oncpu_close(oncpu);
	/* Closing waits only briefly for the server, which answers in order. */
	oncpu_pid_state(getpid());
	return munmap(scene, sizeof(*scene));
}

pid_t child_start(void (*body)(void))
{
	pid_t pid;

	require(child_count < ARRAY_SIZE(children));
	fflush(NULL);
	pid = fork();
	require(pid >= 0);
	if (pid)
		return children[child_count++] = pid;
	/* cmocka's handler would go on with the suite, in the child. */
	signal(SIGSEGV, SIG_DFL);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	child_count = 0;
	body();
	_exit(0);
}

int child_reap(pid_t pid)
{
	int status = -1;

	waitpid(pid, &status, 0);
	for (size_t i = 0; i < child_count; i++)
		if (children[i] == pid)
			children[i] = 0;
	return status;
}

void child_finish(pid_t pid)
{
	assert_int_equal(child_reap(pid), 0);
}

void child_kill(pid_t pid)
{
	kill(pid, SIGKILL);
	child_reap(pid);
}

void join(void)
{
	/* A machine that stalls for a second makes the server look dead. */
	for (int waited = 0; oncpu_join(oncpu, PATIENCE_MS) == -ENOENT; waited++, usleep(1000))
		require(waited < PATIENCE_MS);
	require(oncpu_provider(oncpu) == provider);
}

static void (*next_body)(void);

static void member_run(void)
{
	pin(0, cpus[1]);
	join();
	scene->id = oncpu_self(oncpu);
	next_body();
}

pid_t member_start(void (*body)(void))
{
	pid_t pid;

	scene->id = 0;
	next_body = body;
	pid = child_start(member_run);
	for (int waited = 0; !scene->id; waited++, usleep(1000))
		require(waited < PATIENCE_MS);
	return pid;
}

static void init_run(void)
{
	require(!mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	require(!mount("proc", "/proc", "proc", 0, NULL));
	next_body();
}

static void namespace_run(void)
{
	require(!unshare(CLONE_NEWPID | CLONE_NEWNS));
	require(child_reap(child_start(init_run)) == 0);
}

pid_t namespace_start(void (*body)(void))
{
	next_body = body;
	return child_start(namespace_run);
}

void next_pid_set(pid_t pid)
{
	FILE *file = fopen("/proc/sys/kernel/ns_last_pid", "we");

	require(getpid() == 1 && file && fprintf(file, "%d", pid - 1) > 0 && !fclose(file));
}

void become(uid_t user)
{
	require(!setgroups(0, NULL) && !setresgid(user, user, user) &&
		!setresuid(user, user, user));
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	oncpu_close(oncpu);
	oncpu = oncpu_open(&scene->token);
}

void idle(void)
{
	for (;;)
		pause();
}

void spin(void)
{
	for (;;)
		scene->progress++;
}

void await_go(void)
{
	while (!scene->go)
		usleep(1000);
}

char proc_state(pid_t pid)
{
	char path[32], state = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	file = fopen(path, "re");
	if (!file)
		return 0;
	if (fscanf(file, "%*[^)]) %c", &state) != 1)
		state = 0;
	fclose(file);
	return state;
}

struct oncpu_token token_numbered(int number)
{
	struct oncpu_token token = scene->token;

	token.bytes[sizeof(token.bytes) - 1] += number;
	return token;
}

static void cpus_choose(void)
{
	size_t found = 0;
	cpu_set_t allowed;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0; cpu < CPU_SETSIZE && found < ARRAY_SIZE(cpus); cpu++)
		if (CPU_ISSET(cpu, &allowed))
			cpus[found++] = cpu;
	if (found < ARRAY_SIZE(cpus))
		errx(2, "the suite needs two CPUs");
}

int main(int argc, char **argv)
{
	bool module = argc > 1 && !strcmp(argv[1], "module");
	const struct case_group *groups[] = { &states,	&lifetimes, &ranges,
					      &holds,	&waiting,   &access_rules,
					      &locking, &first_abi, module ? &device : &server };
	int failures = 0;

	if (argc < 2 || (!module && strcmp(argv[1], "bpf") != 0) || geteuid())
		errx(2, "usage, as root: conformance module|bpf [CASE_TO_LEAVE_OUT]");
	provider = module ? ONCPU_PROVIDER_MODULE : ONCPU_PROVIDER_BPF;
	if (argc > 2)
		cmocka_set_skip_filter(argv[2]);
	cpus_choose();
	setlinebuf(stdout);
	for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
		failures += _cmocka_run_group_tests("oncpu", groups[i]->cases, groups[i]->count,
						    NULL, NULL);
	return failures != 0;
}
