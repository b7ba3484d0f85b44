// SPDX-License-Identifier: MIT
/* Reads the table, and helps or awaits a task that it shows off its CPU. */
#include <errno.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "base/arch/cpu.h"
#include "oncpu/lib/handle.h"

/* With no provider to wake us, there is only a nap. */
#define NAP_NS (50 * NS_PER_US)

enum oncpu_state oncpu_state(const struct oncpu *oncpu, uint64_t id)
{
	uint64_t state = load(oncpu->table->slots[ONCPU_ID_SLOT(id)].word) ^ id;

	return state <= ONCPU_STATE_MASK ? state : ONCPU_UNKNOWN;
}

bool oncpu_task(const struct oncpu *oncpu, uint64_t id, struct oncpu_task *task)
{
	const struct oncpu_slot *slot = &oncpu->table->slots[ONCPU_ID_SLOT(id)];

	/*
	 * The state is read last. Its id proves that the other fields were this task's, and `runs`
	 * cannot then be newer than the state, which would make oncpu_await() miss a run.
	 */
	*task = (struct oncpu_task){ .id = id, .runs = load(slot->runs), .cpu = load(slot->cpu) };
	task->state = oncpu_state(oncpu, id);
	if (task->state != ONCPU_UNKNOWN)
		return true;
	*task = (struct oncpu_task){ 0 };
	return false;
}

bool oncpu_holder(const struct oncpu *oncpu, const volatile void *address, struct oncpu_task *task)
{
	const __u64 *bucket = oncpu->table->holders[ONCPU_BUCKET((uintptr_t)address)];

	for (int way = 0; way < ONCPU_WAYS; way++) {
		uint64_t id = load(bucket[way]);

		if (id && oncpu_task(oncpu, id, task) && task->state != ONCPU_RUNNING &&
		    load(oncpu->table->slots[ONCPU_ID_SLOT(id)].address) == (uintptr_t)address)
			return true;
	}
	*task = (struct oncpu_task){ 0 };
	return false;
}

bool oncpu_paused(const struct oncpu *oncpu)
{
	if (!(oncpu->table->capabilities & ONCPU_CAP_PAUSE))
		return false;
	return oncpu->wanted ? load(oncpu->wanted->paused) : load(oncpu->table->paused);
}

void oncpu_pause(const struct oncpu *oncpu, bool paused)
{
	int saved = errno;

	if (!(oncpu->table->capabilities & ONCPU_CAP_PAUSE) || oncpu_paused(oncpu) == paused)
		return;
	if (oncpu->wanted)
		__atomic_store_n(&oncpu->wanted->paused, paused, __ATOMIC_RELAXED);
	else
		ioctl(oncpu->fd, ONCPU_IOC_PAUSE, (unsigned long)paused);
	errno = saved;
}

void oncpu_yield(const struct oncpu *oncpu, uint64_t id)
{
	struct oncpu_yield_args args = { .id = id };
	int saved = errno;

	if (!id || oncpu->provider != ONCPU_PROVIDER_MODULE ||
	    ioctl(oncpu->fd, ONCPU_IOC_YIELD, &args) <= 0)
		sched_yield();
	errno = saved;
}

static bool has_run(const struct oncpu *oncpu, const struct oncpu_task *then)
{
	struct oncpu_task now;

	return !oncpu_task(oncpu, then->id, &now) || now.runs != then->runs ||
	       now.state == ONCPU_RUNNING;
}

static int bell_await(const struct oncpu *oncpu, const struct oncpu_task *task, uint64_t timeout_ns)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC), deadline = now + timeout_ns;
	uint32_t slot = ONCPU_ID_SLOT(task->id);

	for (;; now = clock_ns(CLOCK_MONOTONIC)) {
		uint32_t rings = load(oncpu->bells->slots[slot]);

		/* Either we see that it has run, or the scheduler's hook sees the flag. */
		__atomic_store_n(&oncpu->wanted->slots[slot], 1, __ATOMIC_SEQ_CST);
		barrier_after_atomic();
		if (has_run(oncpu, task))
			return 0;
		if (now >= deadline)
			return -ETIMEDOUT;
		if (futex_wait(&oncpu->bells->slots[slot], rings, FUTEX_ANY, deadline) == -EINTR)
			return -EINTR;
		if (has_run(oncpu, task))
			return 0;
	}
}

int oncpu_await(const struct oncpu *oncpu, const struct oncpu_task *task, uint64_t timeout_ns)
{
	struct oncpu_await_args args = { .id = task->id,
					 .runs = task->runs,
					 .timeout_ns = MIN(timeout_ns, ONCPU_MAX_AWAIT_NS) };
	struct timespec nap = { .tv_nsec = MIN(timeout_ns, NAP_NS) };
	int saved = errno, error;

	if (oncpu->provider == ONCPU_PROVIDER_NONE)
		error = nanosleep(&nap, NULL) ? -errno : -ETIMEDOUT;
	else if (has_run(oncpu, task))
		error = 0;
	else if (oncpu->provider == ONCPU_PROVIDER_MODULE)
		error = ioctl(oncpu->fd, ONCPU_IOC_AWAIT, &args) ? -errno : 0;
	else
		error = bell_await(oncpu, task, args.timeout_ns);
	errno = saved;
	return error;
}
