// SPDX-License-Identifier: MIT
/* Waits for a lock, and reports the wait as the waiter saw it. */
#include "known_waits.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "storage/buf_internals.h"

/* s_lock's frame is far smaller than this. */
#define DEAD_STACK_WORDS 32
#define DOZE_US 100
#define PAGES_A_SIGNAL 200

struct reading {
	int64 wall_ns, cpu_ns, tsc, faults, switches, runqueue_ns;
};

struct outcome {
	bool waited;
	int64 spins;
	int sleeps;
	int line;
};

static slock_t *robbed_lock;
static bool dozes;
static volatile uint8 *cue;

/* How long this process has been runnable without a CPU; 0 if the kernel does not say. */
static int64 runqueue_ns(void)
{
	FILE *file = fopen("/proc/self/schedstat", "r");
	long ns = 0;

	if (!file)
		return 0;
	if (fscanf(file, "%*s %ld", &ns) != 1)
		ns = 0;
	fclose(file);
	return ns;
}

static void read_usage(struct reading *reading)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	reading->faults = usage.ru_minflt + usage.ru_majflt;
	reading->switches = usage.ru_nvcsw;
	reading->cpu_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* Apart from the rest, whose system calls are where the scheduler likes to preempt. */
static void read_clocks(struct reading *reading)
{
	reading->tsc = (int64)cpu_ticks();
	reading->wall_ns = now_ns(CLOCK_MONOTONIC);
}

static void protect_page_of(slock_t *lock, int protection)
{
	mprotect((void *)TYPEALIGN_DOWN(PAGE_BYTES, lock), PAGE_BYTES, protection);
}

/* On the test's signal, once the exchange that precedes s_lock has failed. */
static void prepare_robbery(int number)
{
	protect_page_of(robbed_lock, PROT_READ);
}

/*
 * The lock's page is read-only, so this runs between the read that saw the lock free and the
 * exchange. It takes the lock as a rival would, and the test later calls unlock().
 */
static void rob_waiter(int number)
{
	protect_page_of(robbed_lock, PROT_READ | PROT_WRITE);
	*robbed_lock = 1;
	if (dozes)
		pg_usleep(DOZE_US);
	*cue = CUE_ROBBED;
}

static void take_faults(int number)
{
	volatile char *pages = fresh_pages(PAGES_A_SIGNAL);

	for (int i = 0; i < PAGES_A_SIGNAL; i++)
		pages[i * PAGE_BYTES] = 1;
}

/*
 * SpinLockAcquire, spelt out so that the site is known. Then reads the loop's SpinDelayStatus,
 * which is still on the stack just under this frame.
 */
static pg_attribute_always_inline void wait_spinning(slock_t *lock, int spins_per_delay,
						     const char *file, bool exchanges,
						     struct outcome *outcome)
{
	static volatile uint64 dead_stack[DEAD_STACK_WORDS];
	const int line = __LINE__;
	const volatile uint64 *top;
	int sleeps = -1;

	set_spins_per_delay(spins_per_delay);
	if (!exchanges || TAS(lock))
		sleeps = s_lock(lock, file, line, __func__);
	SpinLockRelease(lock);
	STACK_POINTER_READ(top);
	for (int i = 0; i < DEAD_STACK_WORDS; i++)
		dead_stack[i] = top[i - DEAD_STACK_WORDS];
	set_spins_per_delay(DEFAULT_SPINS_PER_DELAY);

	*outcome = (struct outcome){ .waited = sleeps >= 0, .sleeps = sleeps, .line = line };
	if (!outcome->waited)
		return;
	for (size_t i = 0; i * sizeof(uint64) + sizeof(SpinDelayStatus) <= sizeof(dead_stack);
	     i++) {
		SpinDelayStatus status;

		memcpy(&status, (const void *)&dead_stack[i], sizeof(status));
		if (status.file == file && status.line == line && status.func == __func__) {
			outcome->spins = (int64)outcome->sleeps * spins_per_delay + status.spins;
			return;
		}
	}
	elog(ERROR, "s_lock left no SpinDelayStatus on the stack");
}

static pg_noinline void wait_at_usual_site(slock_t *lock, int spins_per_delay,
					   struct outcome *outcome)
{
	wait_spinning(lock, spins_per_delay, "wait.c", true, outcome);
}

/* With no exchange before the call, the critical section is not one that the tracer maps. */
static pg_noinline void wait_at_odd_site(slock_t *lock, int spins_per_delay,
					 struct outcome *outcome)
{
	wait_spinning(lock, spins_per_delay, "odd.c", false, outcome);
}

enum way {
	EXCLUSIVE,
	SHARED,
	OR_WAIT,
	FOR_VAR,
	LOSING,
	DOZING,
	UNMAPPED,
	SHARE_EXCLUSIVE,
	WAY_COUNT
};

static enum way way_of(FunctionCallInfo fcinfo)
{
	static const char *const names[] = { "exclusive", "shared", "or_wait",	"for_var",
					     "losing",	  "dozing", "unmapped", "share_exclusive" };

	for (enum way way = 0; way < WAY_COUNT; way++)
		if (argument_is(fcinfo, 2, names[way]))
			return way;
	elog(ERROR, "there is no such way to wait");
}

/* Returns whether it slept, and leaves the lock held if it got it. */
static bool wait_sleeping(LWLock *lock, enum way way)
{
	uint64 variable = 0, value;

	if (way == OR_WAIT)
		return !LWLockAcquireOrWait(lock, LW_EXCLUSIVE);
	if (way == FOR_VAR)
		return LWLockWaitForVar(lock, (void *)&variable, variable, &value);
	return !LWLockAcquire(lock, way == SHARED ? LW_SHARED : LW_EXCLUSIVE);
}

static int content_mode(enum way way)
{
#if PG_VERSION_NUM >= 190000
	if (way == SHARE_EXCLUSIVE)
		return BUFFER_LOCK_SHARE_EXCLUSIVE;
#endif
	return way == SHARED ? BUFFER_LOCK_SHARE : BUFFER_LOCK_EXCLUSIVE;
}

/* wait_for(kind, number, way, spins_per_delay) gives JSON. SIGRTMIN makes the waiter fault. */
PG_FUNCTION_INFO_V1(wait_for);
Datum wait_for(PG_FUNCTION_ARGS)
{
	struct target target = target_of(fcinfo);
	enum way way = way_of(fcinfo);
	struct outcome outcome = { .waited = true };
	struct reading before, after;
	uint64 variable;

	cue = my_cue();
	sigaction(SIGRTMIN, &(struct sigaction){ .sa_handler = take_faults }, NULL);
	if (way == LOSING || way == DOZING) {
		dozes = way == DOZING;
		robbed_lock = target.spinlock;
		sigaction(SIGSEGV,
			  &(struct sigaction){ .sa_handler = rob_waiter, .sa_flags = SA_RESETHAND },
			  NULL);
		sigaction(SIGRTMAX, &(struct sigaction){ .sa_handler = prepare_robbery }, NULL);
	}
	if (target.word && target.lwlock)
		LWLockAcquire(target.lwlock, LW_EXCLUSIVE);

	before.runqueue_ns = runqueue_ns();
	read_usage(&before);
	*cue = CUE_WAITING;
	read_clocks(&before);
	if (target.spinlock)
		(way == UNMAPPED ? wait_at_odd_site : wait_at_usual_site)(
			target.spinlock, PG_GETARG_INT32(3), &outcome);
	else if (target.buffer)
		buffer_header_unlock(target.buffer, LockBufHdr(target.buffer));
	else if (target.page)
		LockBuffer(target.page, content_mode(way));
	else if (target.word)
		LWLockUpdateVar(target.lwlock, (void *)&variable, 0);
	else
		outcome.waited = wait_sleeping(target.lwlock, way);
	read_clocks(&after);
	read_usage(&after);
	after.runqueue_ns = runqueue_ns();

	if (target.lwlock && LWLockHeldByMe(target.lwlock))
		LWLockRelease(target.lwlock);
	if (target.page)
		UnlockReleaseBuffer(target.page);
	*cue = CUE_NONE;

	PG_RETURN_TEXT_P(cstring_to_text(
		psprintf("{\"waited\": %d, \"spins\": %ld, \"sleeps\": %d, \"line\": %d, "
			 "\"wall_ns\": %ld, \"cpu_ns\": %ld, \"tsc\": %ld, \"faults\": %ld, "
			 "\"switches\": %ld, \"runqueue_ns\": %ld, \"begin_ns\": %ld}",
			 outcome.waited, outcome.spins, outcome.sleeps, outcome.line,
			 after.wall_ns - before.wall_ns, after.cpu_ns - before.cpu_ns,
			 after.tsc - before.tsc, after.faults - before.faults,
			 after.switches - before.switches, after.runqueue_ns - before.runqueue_ns,
			 before.wall_ns)));
}
