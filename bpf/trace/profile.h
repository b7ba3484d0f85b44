/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Takes a sample when a timer or a counter interrupts a backend: where it is, and which locks it
 * holds. It may interrupt any other program, so it writes only to memory of its own CPU.
 */
#ifndef BPF_TRACE_PROFILE_H
#define BPF_TRACE_PROFILE_H

#include "bpf/shared/content_locks.h"
#include "bpf/shared/profile.h"
#include "bpf/trace/hot_probes.h"

#define MOST_LISTED_LWLOCKS 200
#define LISTED_LWLOCK_SIZE 16

const volatile struct profile_settings profile_settings;

/* The kernel goes on reporting a timer's first period after it has been given another. */
__u64 clock_period_ns;

/* The start of the kernel's struct, whose header clashes with our pt_regs. */
struct bpf_perf_event_data {
	sampled_regs regs;
	__u64 sample_period;
};

struct sample_room {
	struct sample_record record;
	__u64 locks[PINNED_BUFFERS];
	__u64 unwound[PT_REGS_WORDS];
	__u64 counts[STREAM_COUNT]; /* of each adjusted stream, at its last sample of any task */
};

/* The kernel never runs one perf_event program in the middle of another. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct sample_room);
} sample_rooms SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(int));
	__uint(value_size, sizeof(int));
} sample_rings SEC(".maps");

static __always_inline void record_send(void *context, struct sample_record *record,
					enum record_kind kind, __u64 size)
{
	barrier_var(size);
	if (size > sizeof(*record))
		return;
	record->kind = kind;
	record->size = size;
	if (bpf_perf_event_output(context, &sample_rings, BPF_F_CURRENT_CPU, record, size))
		lose(LOST_SAMPLES);
}

/* Lists the content lock of the nth pinned buffer, or 0 if that is not held. */
__verified_once int sample_content_locks(struct sample_room *room)
{
	struct pinned_buffer pins[PINNED_BUFFERS];
	__u64 first = 0;

	if (!room)
		return 0;
	user_read(pins, sizeof(pins), settings.pinned_buffers, NULL);
	user_read(&first, sizeof(first), settings.buffer_descriptors_pointer, NULL);
	first += settings.content_lock_offset;
#pragma unroll
	for (int i = 0; i < PINNED_BUFFERS; i++) {
		__u64 held = -(__u64)pins[i].hold >> 63 & -(__u64)pins[i].buffer >> 63;

		barrier_var(held);
		room->locks[i] =
			held * (first + (pins[i].buffer - 1ULL) * settings.buffer_descriptor_size);
	}
	return 0;
}

static __always_inline __u32 lwlocks_count(void)
{
	__u32 count = 0;

	if (settings.held_lwlocks)
		user_read(&count, sizeof(count), settings.num_held_lwlocks, NULL);
	if (count <= MOST_LISTED_LWLOCKS)
		return count;
	lose(LOST_IMPOSSIBLE_VALUES);
	return 0;
}

/* Fills in the record for a held LWLock or content lock. False if it cannot be read. */
__verified_once int sample_describe_lwlock(struct sample_record *record, __u64 lock, bool content)
{
	__u16 tranche = settings.buffer_tranche;

	if (!record || !lock)
		return false;
	if (!content && !user_read(&tranche, sizeof(tranche), lock, NULL)) {
		lose(LOST_MEMORY_READS);
		return false;
	}
	record->hold = (struct sample_hold){ .address = lock, .tranche = tranche };
	if (tranche == settings.buffer_tranche)
		content_page_read(&record->hold.page, lock);
	identity_read(&record->identity);
	return true;
}

__verified_once int sample_describe_spinlock(struct sample_room *room)
{
	__u64 lock;

	if (!room)
		return false;
	lock = spinlock_held(room->record.pid, task_regs(bpf_get_current_task_btf()),
			     (struct pt_regs *)room->unwound, NULL);
	if (!lock)
		return false;
	room->record.hold = (struct sample_hold){ .address = lock };
	identity_read(&room->record.identity);
	return true;
}

__verified_once int sample_describe_listed(struct sample_record *record, __u32 index)
{
	__u64 lock = 0;

	user_read(&lock, sizeof(lock), settings.held_lwlocks + (__u64)index * LISTED_LWLOCK_SIZE,
		  NULL);
	return sample_describe_lwlock(record, lock, false);
}

static __always_inline void holds_send(void *context, struct sample_room *room)
{
	const __u64 size = offsetof(struct sample_record, hold) + sizeof(struct sample_hold);
	struct sample_record *record = &room->record;
	__u32 count = lwlocks_count();

	/* A backend takes all 128 partitions of a shared hash table to resize it. */
	for (__u32 i = 0; i < MOST_LISTED_LWLOCKS && i < count; i++)
		if (sample_describe_listed(record, i))
			record_send(context, record, RECORD_LWLOCK, size);
	if (settings.pinned_buffers) {
		sample_content_locks(room);
		for (int i = 0; i < PINNED_BUFFERS; i++)
			if (sample_describe_lwlock(record, room->locks[i], true))
				record_send(context, record, RECORD_LWLOCK, size);
	}
	if (sample_describe_spinlock(room))
		record_send(context, record, RECORD_SPINLOCK, size);
}

/* 1 or 0, without a branch. */
static __always_inline __u64 range_holds(struct code_range range, __u64 address)
{
	__u64 offset = address - range.start;

	return (~offset & (offset - range.size)) >> 63;
}

/*
 * Copies the top of the user stack. Returns whether the task may be in a hot function: a return
 * address may be one of a call that has ended, which user space tells by unwinding.
 */
__verified_once int sample_copy_stack(struct sample_record *record)
{
	const struct pt_regs *user = task_regs(bpf_get_current_task_btf());
	const volatile struct code_range *hot = profile_settings.hot_functions;
	struct code_range first = { hot[0].start, hot[0].size };
	struct code_range second = { hot[1].start, hot[1].size };
	__u64 found;

	if (!record)
		return false;
	registers_copy(record->stack.regs, user);
	user_read(record->stack.words, sizeof(record->stack.words), REGS_SP(user), NULL);
	found = range_holds(first, REGS_IP(user)) | range_holds(second, REGS_IP(user));
	for (int i = -1; i < SAMPLE_STACK_WORDS; i++) {
		__u64 word = (i < 0 ? record->stack.regs[USER_REG_LINK] : record->stack.words[i]) &
			     CODE_ADDRESS_MASK;

		found |= range_holds(first, word) | range_holds(second, word);
	}
	return found;
}

__verified_once int sample_name_table(struct sample_record *record)
{
	__u64 offset, place, table;

	if (!record)
		return 0;
	record->stack.table.address = 0;
	offset = record->stack.regs[USER_REG_IP] -
		 profile_settings.hot_functions[HOT_HASH_SEARCH].start;
	barrier_var(offset);
	if (offset >= LOOKUP_CODE_BYTES)
		return 0;
	place = profile_settings.table_places[offset] - 1ULL;
	barrier_var(place);
	if (place >= USER_REG_COUNT + SAMPLE_STACK_WORDS)
		return 0;
	table = ((const __u64 *)((char *)&record->stack +
				 offsetof(struct sample_stack, regs)))[place];
	record->stack.table.shared = 0;
	if (table_read(&record->stack.table, table))
		record->stack.table.address = table;
	return 0;
}

/* Returns the size of the record. */
static __always_inline __u64 code_describe(void *context, struct sample_record *record)
{
	long callers = 0;

	if (!sample_copy_stack(record) && !profile_settings.callers)
		return offsetof(struct sample_record, identity);
	identity_read(&record->identity);
	sample_name_table(record);
	if (profile_settings.callers)
		callers = bpf_get_stack(context, record->stack.callers,
					sizeof(record->stack.callers), BPF_F_USER_STACK);
	return offsetof(struct sample_record, stack.callers) + max(callers, 0);
}

__verified_once int sample_is_in_window(__u32 pid)
{
#pragma unroll
	for (int i = 0; i < WINDOW_BACKENDS; i++)
		if (READ_ONCE(window_probed[i]) == pid)
			return true;
	return false;
}

static __always_inline __u32 running_share(void *context)
{
	struct bpf_perf_event_value times;

	if (bpf_perf_prog_read_value(context, &times, sizeof(times)) || times.enabled < WHOLE_SHARE)
		return WHOLE_SHARE;
	return times.running / (times.enabled / WHOLE_SHARE);
}

static __always_inline struct sample_room *sample_room_find(void)
{
	return bpf_map_lookup_elem(&sample_rooms, &(__u32){ 0 });
}

/* While it adjusts a period, the kernel reports one that is not what it has counted. */
static __always_inline __u64 period_measure(void *context, __u64 stream)
{
	struct sample_room *room = sample_room_find();
	struct bpf_perf_event_value now;
	__u64 before;

	if (!room || bpf_perf_prog_read_value(context, &now, sizeof(now)))
		return 0;
	before = room->counts[stream];
	room->counts[stream] = now.counter;
	/* An event that was opened anew has started from 0. */
	return now.counter - (before <= now.counter ? before : 0);
}

SEC("perf_event")
int profile_sample(struct bpf_perf_event_data *context)
{
	struct task_state *state = task_find(bpf_get_current_task_btf());
	struct sample_record *record;
	struct sample_room *room;
	__u64 cookie = bpf_get_attach_cookie(context), stream = cookie % STREAM_COUNT;
	__u64 started, size, period = context->sample_period;

	if (cookie & STREAM_ADJUSTED)
		period = period_measure(context, stream);
	if (!state || !control.armed)
		return 0;
	started = bpf_ktime_get_ns();
	room = sample_room_find();
	if (!room)
		return 0;
	record = &room->record;
	record->ip = REGS_IP(&context->regs);
	record->pid = state->pid;
	record->stream = stream;
	record->period = stream == STREAM_CLOCK ? clock_period_ns : period;
	record->running_share = stream == STREAM_CLOCK ? WHOLE_SHARE : running_share(context);
	record->in_window = sample_is_in_window(state->pid);
	holds_send(context, room);
	size = code_describe(context, record);
	record->run_ns = bpf_ktime_get_ns() - started;
	record_send(context, record, RECORD_CODE, size);
	return 0;
}

char kernel_name[KERNEL_NAME_SIZE];

/*
 * User space runs this to name an address. Reading all of /proc/kallsyms instead would take
 * megabytes, and longer than the samples of several seconds do.
 */
SEC("raw_tp")
int kernel_name_find(__u64 *address)
{
	static const char format[] = "%ps";
	__u64 argument = *address;

	return bpf_snprintf(kernel_name, sizeof(kernel_name), format, &argument, sizeof(argument)) <
	       0;
}

#endif
