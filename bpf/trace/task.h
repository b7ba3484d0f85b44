/* SPDX-License-Identifier: GPL-2.0 */
/* Which tasks belong to the server, their clocks, and how to read their memory. */
#ifndef BPF_TRACE_TASK_H
#define BPF_TRACE_TASK_H

#include "bpf/lib/barrier.h"
#include "bpf/lib/rule.h"
#include "bpf/shared/trace.h"

#define atomic_add(counter, amount) ((void)__sync_fetch_and_add(&(counter), amount))
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))

/*
 * The verifier checks a global function once for each program, not once for each path to it, which
 * keeps loading quick. It then takes every pointer argument to be possibly NULL.
 */
#define __verified_once __attribute__((noinline))

#define ADOPTION_TRIES 8

#define COUNTER_SLACK_NS 1000000

#define LOWEST_POINTER (1ULL << 16)

#define HASH_MAP(name, key_type, value_type, entries)                                              \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_HASH);                                                   \
		__uint(max_entries, entries);                                                      \
		__type(key, key_type);                                                             \
		__type(value, value_type);                                                         \
	} name SEC(".maps")

const volatile struct trace_settings settings;
struct trace_control control;
struct trace_totals totals;

/* The depth of the tracer's PID namespace. The first listing of processes sets it. */
__u32 tracer_level;

/* New rows are copied from here, since the stack is too small to hold one. */
const char zeroes[sizeof(struct wait_row)] = {};

/* A task has an entry here if and only if it belongs to the server. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct task_state);
} tasks SEC(".maps");

/* Counter c of CPU n is at c * settings.cpus + n. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(int));
	__uint(value_size, sizeof(int));
} counters SEC(".maps");

static __always_inline void lose(enum loss loss)
{
	atomic_add(totals.lost[loss], 1);
}

/* Raises a flag that every CPU reads, without taking its cache line if it is up already. */
static __always_inline void flag_raise(__u8 *flag)
{
	if (!READ_ONCE(*flag))
		WRITE_ONCE(*flag, true);
}

__verified_once int peak_raise(__u64 *peak, __u64 value)
{
	/* Each retry means that another CPU has just raised it. */
	for (int tries = 0; peak && tries < 8; tries++) {
		__u64 seen = READ_ONCE(*peak);

		if (value <= seen || __sync_val_compare_and_swap(peak, seen, value) == seen)
			break;
	}
	return 0;
}

/* The smaller of two times, without the branch that would multiply the verifier's paths. */
static __always_inline __u64 earlier_of(__u64 a, __u64 b)
{
	__u64 a_first = (__s64)((a >> 1) - (b >> 1)) >> 63;

	barrier_var(a_first);
	return b ^ ((a ^ b) & a_first);
}

static __always_inline __u64 later_of(__u64 a, __u64 b)
{
	return a ^ b ^ earlier_of(a, b);
}

static __always_inline __u64 overlap(__u64 from, __u64 to, __u64 start, __u64 end)
{
	__u64 first = later_of(from, start), last = earlier_of(to, end);

	return last - earlier_of(first, last);
}

/* The row for `key`, made if need be; NULL if the map is full. */
static __always_inline void *row_get(void *map, const void *key)
{
	void *row = bpf_map_lookup_elem(map, key);

	if (row)
		return row;
	bpf_map_update_elem(map, key, zeroes, BPF_NOEXIST);
	return bpf_map_lookup_elem(map, key);
}

static __always_inline struct task_state *task_find(struct task_struct *task)
{
	return bpf_task_storage_get(&tasks, task, NULL, 0);
}

static __always_inline __u32 task_pid_at(struct task_struct *task, __u32 level)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	const char *numbers = (const char *)pid + bpf_core_field_offset(pid->numbers);
	const struct upid *number =
		(const void *)(numbers + level * bpf_core_type_size(struct upid));

	return BPF_CORE_READ(pid, level) < level ? 0 : BPF_CORE_READ(number, nr);
}

static __always_inline __u32 task_pid(struct task_struct *task)
{
	return task_pid_at(task, tracer_level);
}

static __always_inline __u32 task_inner_pid(struct task_struct *task)
{
	__u32 level = BPF_CORE_READ(task, thread_pid, level);

	return level > tracer_level ? task_pid_at(task, level) : 0;
}

/* This one test is all that the hooks do for the tasks of other programs. */
static __always_inline bool task_is_postmasters(struct task_struct *task)
{
	return (__u64)task->real_parent == control.postmaster;
}

static __always_inline bool task_is_backend(struct task_struct *task)
{
	return (__u64)BPF_CORE_READ(task, real_parent) == control.postmaster &&
	       task->pid == task->tgid;
}

/*
 * The clock of a task's run queue, or 0 if the kernel has no way to it. The verifier searches all
 * the kernel's types whenever a path follows a pointer directly, which takes about a millisecond.
 * So only the hook that runs at every switch does that, and everything else calls a helper.
 */
static __always_inline __u64 runqueue_clock(struct task_struct *task, bool directly)
{
	if (!bpf_core_field_exists(task->se.cfs_rq->rq))
		return 0;
	return directly ? task->se.cfs_rq->rq->clock : BPF_CORE_READ(task, se.cfs_rq, rq, clock);
}

/* How long a task has been runnable without a CPU, if the kernel keeps count. */
static __always_inline __u64 task_runqueue_ns_at(struct task_struct *task, __u64 clock)
{
	__u64 queued;

	if (!bpf_core_field_exists(task->sched_info))
		return 0;
	/* run_delay grows only when the task gets a CPU, so add its present stay in the queue. */
	queued = task->sched_info.last_queued;
	return task->sched_info.run_delay + (queued ? clock - earlier_of(queued, clock) : 0);
}

static __always_inline __u64 task_runqueue_ns(struct task_struct *task)
{
	if (bpf_core_field_exists(task->sched_info) && task->sched_info.last_queued)
		return task_runqueue_ns_at(task, runqueue_clock(task, false));
	return task_runqueue_ns_at(task, 0);
}

/* When a task that has been off a CPU until `now` became runnable, given its task_runqueue_ns(). */
static __always_inline __u64 task_woken_at(const struct task_state *state, __u64 delay, __u64 now)
{
	__u64 off_ns = now - earlier_of(state->off_since, now);

	if (!state->asleep)
		return now - off_ns;
	return now - earlier_of(delay - earlier_of(state->run_delay, delay), off_ns);
}

static __always_inline struct task_state *task_adopt(struct task_struct *task)
{
	struct task_state *state = NULL;

	/* A hook may not wait for the allocator's lock, so creation fails while that is taken. */
	for (int tries = 0; tries < ADOPTION_TRIES && !state; tries++)
		state = bpf_task_storage_get(&tasks, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (state && !state->born) {
		state->pid = task_pid(task);
		state->inner_pid = task_inner_pid(task);
		state->run_delay = state->runqueue_before = task_runqueue_ns(task);
		state->absence = HOLDER_UNKNOWN;
		state->off_since = bpf_ktime_get_ns();
		/* The hooks leave the state alone until task_followed() acquires this. */
		store_release(state->born, state->off_since);
	}
	return state;
}

static __always_inline __u64 task_cpu_ns(const struct task_state *state, __u64 now)
{
	/* A total that has the last spell comes with `on_since` cleared: it never counts twice. */
	__u64 before = load_acquire(state->cpu_ns), since = READ_ONCE(state->on_since);

	return since && now > since ? before + now - since : before;
}

/* Returns the size of the array of buffer descriptors. It moves when the server restarts. */
static __always_inline __u64 buffers_locate(__u64 *first)
{
	__u32 count = 0;

	user_read(first, sizeof(*first), settings.buffer_descriptors_pointer, NULL);
	user_read(&count, sizeof(count), settings.buffer_count_pointer, NULL);
	return count * settings.buffer_descriptor_size;
}

static __always_inline const struct pt_regs *task_regs(struct task_struct *task)
{
	return (const struct pt_regs *)bpf_task_pt_regs(task);
}

static __always_inline bool regs_in_syscall(const struct pt_regs *regs)
{
	return regs_syscall(regs) >= 0;
}

/* Returns a negative errno or 0. */
static __always_inline long counter_read(__u64 index, struct counter_reading *reading)
{
	if (!settings.counters_pinned)
		return bpf_perf_event_read_value(&counters, index, (void *)reading,
						 sizeof(*reading));
	reading->value = bpf_perf_event_read(&counters, index);
	reading->enabled = reading->running = bpf_ktime_get_ns();
	return (__s64)reading->value >> 63;
}

/* Reads the counters of this CPU. Returns 1 if any could not be read. */
static __always_inline __u64 counters_read(struct counter_reading readings[COUNTER_COUNT])
{
	__u64 cpu = bpf_get_smp_processor_id(), failures = 0;

#pragma unroll
	for (__u32 i = 0; i < COUNTER_COUNT; i++)
		if (settings.counters & 1 << i)
			failures |= counter_read(i * settings.cpus + cpu, &readings[i]);
	return failures >> 63;
}

static __always_inline void counters_add(struct counter_reading to[COUNTER_COUNT],
					 const struct counter_reading from[COUNTER_COUNT],
					 __s64 sign)
{
#pragma unroll
	for (__u32 i = 0; i < COUNTER_COUNT; i++) {
		if (!(settings.counters & 1 << i))
			continue;
		to[i].value += sign * from[i].value;
		to[i].enabled += sign * from[i].enabled;
		to[i].running += sign * from[i].running;
	}
}

/*
 * Counters count a CPU, not a task. Adding the reading as the task leaves one CPU (sign 1) and
 * subtracting the reading as it reaches the next (-1) gives a count that follows the task.
 */
__verified_once int task_meter(struct task_state *state, __s64 sign)
{
	struct counter_reading readings[COUNTER_COUNT] = {};

	if (!state)
		return 0;
	state->counter_failures += counters_read(readings);
	counters_add(state->offsets, readings, sign);
	return 0;
}

/* Reads the clocks of the task that has this CPU. */
__verified_once int mark_take(struct task_state *state, struct mark *mark)
{
	if (!state || !mark)
		return 0;
	/* A context switch in the middle would mix two CPUs' counts, so retry once after one. */
	for (int tries = 0; tries < 2; tries++) {
		__u64 switches = READ_ONCE(state->switches), now = bpf_ktime_get_ns();

		mark->cpu_ns = task_cpu_ns(state, now);
		mark->counter_failures = 2 * state->counter_failures;
		if (settings.counters) {
			__u64 failed = counters_read(mark->counters);

			mark->counter_failures += failed;
			state->counter_failures += failed;
			counters_add(mark->counters, state->offsets, 1);
		}
		mark->ns = now;
		if (READ_ONCE(state->switches) == switches)
			break;
	}
	return 0;
}

/* A task's clocks stand still while it is off a CPU, so this reads none. */
static __always_inline void mark_off_cpu(const struct task_state *state, struct mark *mark,
					 __u64 now)
{
	mark->cpu_ns = state->cpu_ns;
	mark->counter_failures = 2 * state->counter_failures;
	if (settings.counters)
		__builtin_memcpy(mark->counters, state->offsets, sizeof(mark->counters));
	mark->ns = now;
}

/*
 * Whether every counter was read and ran between two marks. One stands still once its CPU has been
 * offline, and starts from 0 when user space has opened it again.
 */
static __always_inline bool counters_ran(const struct mark *begin, const struct mark *end)
{
	__u64 most_ns = 2 * (end->ns - begin->ns) + COUNTER_SLACK_NS;
	bool ran = begin->counter_failures == end->counter_failures && !(end->counter_failures % 2);

	/* A wait that left no second reading has the first at both ends. */
	if (end->ns - begin->ns <= control.floor_ns)
		return ran;
#pragma unroll
	for (__u32 i = 0; i < COUNTER_COUNT; i++)
		if (settings.counters & 1 << i)
			ran &= end->counters[i].enabled - begin->counters[i].enabled - 1 < most_ns;
	return ran;
}

/* Adds what the counters counted between two marks to a row that other CPUs share. */
static __always_inline void counters_record(struct counter_reading row[COUNTER_COUNT],
					    const struct mark *begin, const struct mark *end)
{
	if (!settings.counters)
		return;
	if (!counters_ran(begin, end)) {
		lose(LOST_COUNTER_READS);
		return;
	}
#pragma unroll
	for (__u32 i = 0; i < COUNTER_COUNT; i++) {
		if (!(settings.counters & 1 << i))
			continue;
		atomic_add(row[i].value, end->counters[i].value - begin->counters[i].value);
		atomic_add(row[i].enabled, end->counters[i].enabled - begin->counters[i].enabled);
		atomic_add(row[i].running, end->counters[i].running - begin->counters[i].running);
	}
}

/* Every CPU reads the offset of the scheduler's clock, so only this much drift rewrites it. */
#define CLOCK_DRIFT_NS 50000

static __always_inline void scheduler_clock_learn(struct task_struct *task, __u64 arrived)
{
	__s64 offset;

	if (!bpf_core_field_exists(task->sched_info))
		return;
	offset = arrived - task->sched_info.last_arrival;
	if ((__u64)(offset - control.scheduler_clock_offset + CLOCK_DRIFT_NS) > 2 * CLOCK_DRIFT_NS)
		control.scheduler_clock_offset = offset;
}

/*
 * Takes a first offset from any task's switch. On an idle server, the offset may be needed to make
 * up for a missed switch before any backend has had a switch to learn it from.
 */
static __always_inline void scheduler_clock_seed(struct task_struct *task)
{
	__u64 clock = control.scheduler_clock_offset ? 0 : runqueue_clock(task, false);

	if (clock)
		control.scheduler_clock_offset = bpf_ktime_get_ns() - clock;
}

/*
 * When a running task got its CPU, by the scheduler's own record; 0 if that is not known. One that
 * we have never seen switch may have waited for seconds since we began to follow it.
 */
static __always_inline __u64 task_arrival(const struct task_state *state, struct task_struct *task,
					  __u64 now)
{
	__u64 arrived;

	if (!bpf_core_field_exists(task->sched_info) || !control.scheduler_clock_offset)
		return state->switches ? 0 : state->born;
	arrived = task->sched_info.last_arrival + control.scheduler_clock_offset;
	return min(max(arrived, state->off_since), now);
}

/* Does for the current task what its switch in would have done, had we seen it. */
int switch_in_recover(struct task_state *state);

/* The state of the task that hit a uprobe, or NULL if the hit is not ours to count. */
static __always_inline struct task_state *probe_enter(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_state *state = task_find(task);

	if (!state) {
		if (control.armed && task_is_backend(task))
			lose(LOST_TASK_STATE);
		return NULL;
	}
	if (state->calibrating == control.armed)
		return NULL;
	if (!state->on_since)
		switch_in_recover(state);
	WRITE_ONCE(state->in_probe, true);
	/* A listing that sees any of this probe's changes to the wait must also see the flag. */
	barrier_release();
	return state;
}

static __always_inline int probe_leave(struct task_state *state)
{
	/* A listing that acquires this sees the wait as the probe has left it. */
	store_release(state->in_probe, false);
	return 0;
}

static __always_inline const struct point_setting *probe_setting(struct pt_regs *regs)
{
	return (const void *)&settings.points[bpf_get_attach_cookie(regs) % MAX_POINTS];
}

#endif
