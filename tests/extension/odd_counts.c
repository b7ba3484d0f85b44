// SPDX-License-Identifier: MIT
/* Gives the tracer a stack full of garbage to mistake for counts, and counts that cannot be true.
 */
#include "known_waits.h"

#include <signal.h>

/* One test loads this library into a server that has no function of that name. */
#pragma weak perform_spin_delay

#define GARBAGE_WORDS 256
#define LONG_SLEEP_US 50000
#define FRAME_WORDS 32 /* s_lock's frame is far smaller */

static const char file[] =
	"/a/folder/with/a/name/far/too/long/to/fit/into/a/row/of/the/report/odd_counts.c";
static uint64 *caller_stack;

static __attribute__((noipa)) void litter_stack(int32 garbage)
{
	volatile int32 words[GARBAGE_WORDS];

	for (int i = 0; i < GARBAGE_WORDS; i++)
		words[i] = garbage;
	(void)words[0];
}

/* take_free(kind, number, garbage) calls s_lock for a free lock, as a loser of a race does. */
PG_FUNCTION_INFO_V1(take_free);
Datum take_free(PG_FUNCTION_ARGS)
{
	slock_t *lock = target_of(fcinfo).spinlock;
	int sleeps;

	litter_stack(PG_GETARG_INT32(2));
	sleeps = s_lock(lock, file, __LINE__, __func__);
	SpinLockRelease(lock);
	PG_RETURN_INT32(sleeps);
}

static void claim_sleeps(int number)
{
	for (size_t i = sizeof(SpinDelayStatus) / sizeof(uint64); i < FRAME_WORDS; i++) {
		SpinDelayStatus *status = (SpinDelayStatus *)(caller_stack - i);

		if (status->file == file)
			status->delays = PG_INT32_MAX;
	}
	*my_cue() = CUE_ROBBED;
}

/* overstate_sleeps(kind, number) spins for a held lock. SIGRTMIN makes it claim years of sleeps. */
PG_FUNCTION_INFO_V1(overstate_sleeps);
Datum overstate_sleeps(PG_FUNCTION_ARGS)
{
	slock_t *lock = target_of(fcinfo).spinlock;

	sigaction(SIGRTMIN, &(struct sigaction){ .sa_handler = claim_sleeps }, NULL);
	set_spins_per_delay(PG_INT32_MAX);
	*my_cue() = CUE_WAITING;
	STACK_POINTER_READ(caller_stack);
	s_lock(lock, file, __LINE__, __func__);
	SpinLockRelease(lock);
	set_spins_per_delay(DEFAULT_SPINS_PER_DELAY);
	PG_RETURN_VOID();
}

/* understate_spins() sleeps once in a loop of its own, after fewer than no spins. */
PG_FUNCTION_INFO_V1(understate_spins);
Datum understate_spins(PG_FUNCTION_ARGS)
{
	SpinDelayStatus status;

	init_local_spin_delay(&status);
	status.spins = -3;
	set_spins_per_delay(status.spins);
	perform_spin_delay(&status);
	set_spins_per_delay(DEFAULT_SPINS_PER_DELAY);
	PG_RETURN_VOID();
}

/* sleep_unprobed(times) sleeps as a loop does that has all of perform_spin_delay inlined. */
PG_FUNCTION_INFO_V1(sleep_unprobed);
Datum sleep_unprobed(PG_FUNCTION_ARGS)
{
#if PG_VERSION_NUM >= 160000
	for (int i = 0; i < PG_GETARG_INT32(0); i++) {
		pgstat_report_wait_start(WAIT_EVENT_SPIN_DELAY);
		pg_usleep(LONG_SLEEP_US);
		pgstat_report_wait_end();
	}
#endif
	PG_RETURN_VOID();
}
