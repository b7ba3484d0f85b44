// SPDX-License-Identifier: MIT
/* One window of the lock benchmark: processes fight for one lock, and the figures go out as JSON.
 */
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arch/cpu.h"
#include "base/util.h"
#include "tests/bench/oncpu_rivals.h"

#define MAX_PROCESSES 256
#define WARM_UP_US 20000
#define STEPS_PER_OCTAVE 8
#define BUCKETS (64 * STEPS_PER_OCTAVE)

enum phase {
	WARMING,
	MEASURING,
	DONE
};

struct worker {
	_Alignas(128) uint64_t operations; /* in the window */
	uint64_t all_operations;
	uint64_t worst, waits[BUCKETS]; /* in ticks of the time-stamp counter */
	pid_t pid;
};

static struct {
	struct lock lock;
	_Alignas(128) volatile uint64_t guarded;
	_Alignas(128) volatile enum phase phase;
	pthread_barrier_t start;
	struct worker workers[MAX_PROCESSES];
} * shared;

static struct {
	const struct rival *rival;
	struct oncpu *oncpu;
	bool hinted, sessions;
	int processes;
	uint64_t inside, outside;
} run;

/* Counted rather than timed, so that time off the CPU is not work. A step is about 1 ns. */
static __attribute__((noinline)) void work(uint64_t steps)
{
	for (uint64_t value = 3; steps; steps--)
		__asm__ volatile("" : "=r"(value) : "0"(value * value));
}

static int bucket_of(uint64_t ticks)
{
	int octave = 63 - __builtin_clzll(ticks | STEPS_PER_OCTAVE);

	return octave * STEPS_PER_OCTAVE + (ticks * STEPS_PER_OCTAVE >> octave) % STEPS_PER_OCTAVE;
}

static uint64_t bucket_top(int bucket)
{
	uint64_t step = STEPS_PER_OCTAVE + bucket % STEPS_PER_OCTAVE + 1;

	return (step << bucket / STEPS_PER_OCTAVE) / STEPS_PER_OCTAVE;
}

/* The highest weight, alike for every worker and session, leaves little to the machine's other
 * work. */
static void weight_raise(void)
{
	FILE *session = fopen("/proc/self/autogroup", "we");

	setpriority(PRIO_PROCESS, 0, -20);
	if (session) {
		fputs("-20", session);
		fclose(session);
	}
}

static void worker_run(struct worker *worker)
{
	uint64_t random = getpid();

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	srand48(getpid());
	if (run.sessions)
		setsid();
	weight_raise();
	if (run.hinted && oncpu_join(run.oncpu, 5000))
		errx(1, "cannot join a table");
	pthread_barrier_wait(&shared->start);
	while (shared->phase != DONE) {
		uint64_t waited = cpu_ticks(), value;

		run.rival->acquire(&shared->lock);
		waited = cpu_ticks() - waited;
		value = shared->guarded;
		work(run.inside);
		shared->guarded = value + 1;
		run.rival->release(&shared->lock);
		worker->all_operations++;
		worker->operations += shared->phase == MEASURING;
		/* Every wait that overlaps the window counts, or starvation would go unseen. */
		if (shared->phase != WARMING) {
			worker->waits[bucket_of(waited)]++;
			worker->worst = MAX(worker->worst, waited);
		}
		/* Of random length, or two processes fall into step and never meet. */
		random = random * 6364136223846793005ULL + 1442695040888963407ULL;
		work((random >> 32) * 2 * run.outside >> 32);
	}
	_exit(0);
}

static uint64_t workers_cpu_ns(void)
{
	uint64_t total = 0;
	clockid_t clock;

	for (int i = 0; i < run.processes; i++)
		if (!clock_getcpuclockid(shared->workers[i].pid, &clock))
			total += clock_ns(clock);
	return total;
}

static void report(uint64_t wall_ns, uint64_t ticks, uint64_t cpu_ns)
{
	uint64_t operations = 0, all_operations = 0, worst = 0, slower = 0, p999 = 0;
	double squares = 0, tick_ns = (double)wall_ns / (double)ticks;

	for (struct worker *w = shared->workers; w < shared->workers + run.processes; w++) {
		operations += w->operations;
		all_operations += w->all_operations;
		squares += (double)w->operations * (double)w->operations;
		worst = MAX(worst, w->worst);
	}
	if (all_operations != shared->guarded)
		errx(1, "%s does not exclude", run.rival->name);
	for (int bucket = BUCKETS - 1; bucket >= 0 && !p999; bucket--) {
		for (int i = 0; i < run.processes; i++)
			slower += shared->workers[i].waits[bucket];
		if (slower * 1000 > operations)
			p999 = MIN(bucket_top(bucket), worst);
	}
	/* Jain's index: 1 if all did alike, 1/n if one did everything. */
	printf("{\"operations\": %lu, \"wall_ns\": %lu, \"cpu_ns\": %lu, \"p999_ns\": %f, "
	       "\"worst_ns\": %f, \"fairness\": %f}\n",
	       operations, wall_ns, cpu_ns, (double)p999 * tick_ns, (double)worst * tick_ns,
	       operations ? (double)operations * (double)operations / squares / run.processes : 0);
}

static void window_run(useconds_t length)
{
	pthread_barrierattr_t attributes;
	uint64_t wall_ns, ticks, cpu_ns;
	int status;

	pthread_barrierattr_init(&attributes);
	pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&shared->start, &attributes, run.processes + 1);
	for (int i = 0; i < run.processes; i++) {
		pid_t pid = fork();

		if (pid < 0)
			err(1, "fork");
		if (!pid)
			worker_run(&shared->workers[i]);
		shared->workers[i].pid = pid;
	}
	/* So that the window opens and closes on time. */
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }) && !geteuid())
		warn("no real-time priority");
	pthread_barrier_wait(&shared->start);
	usleep(WARM_UP_US);
	cpu_ns = workers_cpu_ns();
	wall_ns = clock_ns(CLOCK_MONOTONIC);
	ticks = cpu_ticks();
	shared->phase = MEASURING;
	usleep(length);
	cpu_ns = workers_cpu_ns() - cpu_ns;
	shared->phase = DONE;
	wall_ns = clock_ns(CLOCK_MONOTONIC) - wall_ns;
	ticks = cpu_ticks() - ticks;
	while (wait(&status) > 0)
		if (status)
			errx(1, "a worker failed");
	report(wall_ns, ticks, cpu_ns);
}

int main(int argc, char **argv)
{
	/* One table for every window, as a new one takes the provider a while. */
	struct oncpu_token token = { "lock benchmark" };

	if (argc != 7)
		errx(2, "usage: oncpu_locks LOCK PROCESSES INSIDE OUTSIDE SETSID MILLISECONDS");
	run.oncpu = oncpu_open(&token);
	run.hinted = !strcmp(argv[1], "oncpu") && getenv("ONCPU_SOCKET");
	run.rival = rival_choose(argv[1], run.oncpu);
	run.processes = strtol(argv[2], NULL, 10);
	run.inside = strtoull(argv[3], NULL, 10);
	run.outside = strtoull(argv[4], NULL, 10);
	run.sessions = strtol(argv[5], NULL, 10);
	if (!run.rival || run.processes < 1 || run.processes > MAX_PROCESSES)
		errx(2, "no such lock, or not 1 to %d processes", MAX_PROCESSES);
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (!run.oncpu || shared == MAP_FAILED)
		err(1, "out of memory");
	if (run.rival->init)
		run.rival->init(&shared->lock);
	window_run(strtol(argv[6], NULL, 10) * 1000);
	return 0;
}
