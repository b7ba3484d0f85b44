/* SPDX-License-Identifier: MIT */
/*
 * A PostgreSQL extension that holds locks and waits for them on a test's cue, and reports what
 * the waiter itself measured. tests/trace/stage.py declares its functions and drives them.
 */
#ifndef KNOWN_WAITS_H
#define KNOWN_WAITS_H

#include "postgres.h"

#include <time.h>

#include "fmgr.h"
#include "storage/lwlock.h"
#include "storage/spin.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"

#include "processor.h"
#include "versions.h"

#define PAGE_BYTES 4096
#define LOCK_COUNT 64	   /* of each kind that a test names by number */
#define CROWD_COUNT 100000 /* more locks than the tracer has rows */

/* A formula, terminal controls, CSV and JSON syntax, a direction override and a stray byte. */
#define HOSTILE_NAME "=evil\033[2J\a,\"q\"\\\n\r\xe2\x80\xae\xc2\x9b\xff.%s%n"

/* Each process has one cue, a byte of a file that the test maps too. */
enum cue {
	CUE_NONE,    /* written by the test, which ends a hold with it */
	CUE_HOLDING, /* the lock is held */
	CUE_WAITING, /* about to ask for the lock */
	CUE_ROBBED,  /* saw the spinlock free, but it was taken before the exchange */
};

struct shared {
	slock_t spinlocks[LOCK_COUNT];
	slock_t crowd_spinlocks[CROWD_COUNT];
	LWLock dynamic_lwlocks[LOCK_COUNT];
	LWLock crowd_lwlocks[CROWD_COUNT];
};

extern struct shared *shared;
extern slock_t *hostile_spinlock;
extern HTAB *shared_table;

volatile uint8 *my_cue(void);

/* The lock that a function's first two arguments, a kind and a number, stand for. */
struct target {
	slock_t *spinlock;
	LWLock *lwlock;
	pg_atomic_uint32 *word; /* with `bit`: a buffer-header or wait-list lock */
	uint32 bit;
	struct BufferDesc *buffer;
	Buffer page; /* pinned, for its content lock */
	void *address;
};

struct target target_of(FunctionCallInfo fcinfo);
void target_unpin(const struct target *target);
bool argument_is(FunctionCallInfo fcinfo, int number, const char *word);

/* Private pages, each of which faults when it is first written. They are never freed. */
volatile char *fresh_pages(size_t count);

static inline int64 now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

#endif
