// SPDX-License-Identifier: MIT
/* Tells from each process's stack which spinlocks it holds, and which one it waits for. */
#include "pgstall/blockers/scan.h"

#include "base/alloc.h"
#include "base/text.h"
#include "binary/arch/isa.h"
#include "bpf/shared/rule.h"
#include "pgstall/blockers/unwind.h"
#include "pgstall/server/symbols/lock_names.h"

/* The bounds of a sleep in perform_spin_delay. */
#define SHORTEST_DELAY_US 1000
#define LONGEST_DELAY_US 1000000

#define STATE_OFFSET offsetof(struct pg_lwlock, state)

/* One process's stack. */
struct call_stack {
	struct scan *scan;
	struct backend *backend;
	struct frame frames[UNWIND_FRAMES];
	size_t count;
};

static bool stack_peek(const struct call_stack *stack, uint64_t address, void *to, size_t size)
{
	return space_read(stack->scan->spaces, stack->backend->task.pid, address, to, size);
}

static __u64 register_value(const void *frame, __u8 number)
{
	return number < REG_COUNT ? ((const struct frame *)frame)->regs[number] : 0;
}

static bool word_read(void *process, __u64 address, __u64 *word)
{
	return remote_read(process, address, word, sizeof(*word));
}

/* 0 if the rule reads memory that is not there. */
static uint64_t rule_address(const struct call_stack *stack, const struct frame *frame,
			     const struct address_rule *found)
{
	struct remote process =
		server_process(stack->scan->spaces->server, stack->backend->task.pid);
	struct oncpu_rule rule = RULE_AS(struct oncpu_rule, rule_relocate(*found, frame->bias));

	return oncpu_rule_evaluate(&rule, register_value, frame, word_read, &process);
}

static const struct section_range *range_at(const struct frame *frame)
{
	const struct section_map *map = &frame->module->sections;
	uint64_t address = frame_address(frame);

	for (size_t i = 0; frame->interrupted && i < map->range_count; i++)
		if (address >= map->ranges[i].start && address < map->ranges[i].end)
			return &map->ranges[i];
	return NULL;
}

static const struct section_call *call_at(const struct frame *frame)
{
	const struct section_map *map = &frame->module->sections;

	for (size_t i = 0; !frame->interrupted && i < map->call_count; i++)
		if (map->calls[i].return_address == frame_address(frame))
			return &map->calls[i];
	return NULL;
}

/* The call of s_lock that a frame is in. */
static const struct section_site *site_at(const struct frame *frame)
{
	const struct section_map *map = &frame->module->sections;

	for (size_t i = 0; !frame->interrupted && i < map->site_count; i++)
		if (frame_address(frame) - map->sites[i].address - 1 < LONGEST_CALL_BYTES)
			return &map->sites[i];
	return NULL;
}

/* The call of perform_spin_delay that a frame is in. */
static const struct spin_caller *spin_at(const struct scan *scan, const struct frame *frame)
{
	uint64_t address = frame->regs[USER_REG_IP] - scan->spaces->cluster->bias;

	for (size_t i = 0; scan->spin && !frame->interrupted && i < scan->spin->caller_count; i++)
		if (scan->spin->callers[i].return_address == address)
			return &scan->spin->callers[i];
	return NULL;
}

static struct contended_lock *contended_lock_at(const struct call_stack *stack,
						const struct lock_key *key)
{
	struct blockers *found = stack->scan->found;
	struct place place =
		space_place(stack->scan->spaces, stack->backend->task.pid, key->address);

	return contended_lock_find(found, key->kind, place)
		       ?: contended_lock_add(found, key, place);
}

static bool is_locked(const struct call_stack *stack, uint64_t address)
{
	spinlock_word word;

	return stack_peek(stack, address, &word, sizeof(word)) && word;
}

/* A `conditional` holder counts only for a lock whose waiters have already been found. */
static void add_holder(const struct call_stack *stack, uint64_t address, bool conditional)
{
	struct scan *scan = stack->scan;
	pid_t pid = stack->backend->task.pid;
	struct contended_lock *lock;
	struct lock_key key;

	if (!is_locked(stack, address))
		return;
	name_address(scan->spaces->server, LOCK_SPINLOCK, address, pid, &key);
	if (conditional && !contended_lock_find(scan->found, LOCK_SPINLOCK,
						space_place(scan->spaces, pid, address)))
		return;
	lock = contended_lock_at(stack, &key);
	if (!locker_find(&lock->holders, pid))
		locker_add(&lock->holders, stack->backend, address, MODE_EXCLUSIVE);
}

/* A loop keeps its SpinDelayStatus in its own frame. */
static bool status_read(const struct call_stack *stack, size_t depth, uint64_t address,
			struct pg_spin_status *status)
{
	const struct frame *frame = &stack->frames[depth];

	return depth + 1 < stack->count && address >= frame[0].regs[USER_REG_SP] &&
	       address < frame[1].regs[USER_REG_SP] &&
	       stack_peek(stack, address, status, sizeof(*status)) && status->spins >= 0 &&
	       status->delays >= 0 && status->delays <= SLEEPS_BEFORE_PANIC + 1 &&
	       (status->cur_delay ? status->cur_delay >= SHORTEST_DELAY_US : !status->delays) &&
	       status->cur_delay <= 2 * LONGEST_DELAY_US && status->file && status->function;
}

static void add_waiter(const struct call_stack *stack, const struct lock_key *key, int sleeps)
{
	struct contended_lock *lock = contended_lock_at(stack, key);

	locker_add(&lock->waiters, stack->backend, 0, MODE_EXCLUSIVE)->sleeps = sleeps;
	if (key->kind != LOCK_SPINLOCK)
		lock->status = STATUS_UNKNOWN;
	else
		lock->status = is_locked(stack, key->address) ? STATUS_NO_HOLDER : STATUS_FREE;
}

static void name_caller(const struct call_stack *stack, size_t depth, struct lock_key *key)
{
	name_site_by_caller(stack->scan->symbols, stack->backend->task.pid,
			    stack->frames[depth].regs[USER_REG_IP], key);
}

/* In perform_spin_delay, where a waiter spends nearly all of a long wait. */
static bool find_delayed_waiter(const struct call_stack *stack, size_t depth)
{
	const struct spin_caller *caller = spin_at(stack->scan, &stack->frames[depth]);
	struct server *server = stack->scan->spaces->server;
	pid_t pid = stack->backend->task.pid;
	char function[SITE_SIZE] = "";
	struct pg_spin_status status;
	struct pg_lwlock lwlock;
	struct lock_key key;
	uint64_t address;

	if (!caller || !caller->lock_at_call.known || !caller->status_at_call.known)
		return false;
	address = rule_address(stack, &stack->frames[depth], &caller->status_at_call.rule);
	if (!status_read(stack, depth, address, &status))
		return false;
	address = rule_address(stack, &stack->frames[depth], &caller->lock_at_call.rule);
	server_read_constant(server, pid, status.function, function, sizeof(function));
	if (caller->in_s_lock) {
		name_address(server, LOCK_SPINLOCK, address, pid, &key);
		memcpy(key.function, function, sizeof(function));
		name_source_file(server, pid, status.file, key.file);
		key.line = status.line;
		name_caller(stack, depth + 1, &key);
	} else if (strcmp(function, "LWLockWaitListLock") != 0) {
		name_address(server, LOCK_BUFFER_HEADER, address, pid, &key);
		server_read_page(server, address, &key.page);
	} else if (stack_peek(stack, address - STATE_OFFSET, &lwlock, sizeof(lwlock))) {
		name_lwlock(server, LOCK_WAIT_LIST, address - STATE_OFFSET, lwlock.tranche, pid,
			    &key);
	} else {
		return false;
	}
	add_waiter(stack, &key, status.delays);
	return true;
}

/* A section begins right after its exchange, where a backend that has lost passes too. */
static bool is_inside_section(const struct frame *frame)
{
	const struct section_range *range = range_at(frame);

	return range && !(spinlock_word)register_value(frame, range->won_if_zero);
}

/*
 * s_lock returns with the lock held, so its last instructions are a section of their own. So are
 * those of the helper that makes its exchange on arm64.
 */
static bool is_in_s_lock_loop(const struct call_stack *stack, size_t depth)
{
	const struct frame *inner = &stack->frames[depth - 1];

	return site_at(&stack->frames[depth]) && !is_inside_section(inner) && !call_at(inner) &&
	       !(depth > 1 && is_inside_section(inner - 1));
}

/* Anywhere else in s_lock, the caller knows which lock it is about to get. */
static bool find_spinning_waiter(const struct call_stack *stack, size_t depth)
{
	const struct frame *frame = &stack->frames[depth];
	const struct section_call *call = call_at(frame);
	const struct section_site *site = site_at(frame);
	struct lock_key key;

	if (!call || !is_in_s_lock_loop(stack, depth))
		return false;
	name_address(stack->scan->spaces->server, LOCK_SPINLOCK,
		     rule_address(stack, frame, &call->lock), stack->backend->task.pid, &key);
	text_clean(key.function, sizeof(key.function), site->function, sizeof(site->function));
	text_clean(key.file, sizeof(key.file), site->file, sizeof(site->file));
	key.line = site->line;
	name_caller(stack, depth, &key);
	add_waiter(stack, &key, -1);
	return true;
}

static void find_waiter(const struct call_stack *stack)
{
	for (size_t depth = 1; depth < stack->count; depth++)
		if (find_delayed_waiter(stack, depth) || find_spinning_waiter(stack, depth))
			return;
}

static void find_holders(const struct call_stack *stack)
{
	for (size_t depth = 0; depth < stack->count; depth++) {
		const struct frame *frame = &stack->frames[depth];
		const struct section_range *range = range_at(frame);
		const struct section_call *call = call_at(frame);

		if (is_inside_section(frame))
			add_holder(stack, rule_address(stack, frame, &range->lock),
				   range->conditional);
		/* Inside s_lock, only its own instructions can tell whether the lock is won. */
		else if (call && !site_at(frame))
			add_holder(stack, rule_address(stack, frame, &call->lock),
				   call->conditional);
	}
}

static bool stack_may_hold(const struct call_stack *stack)
{
	for (size_t depth = 0; depth < stack->count; depth++)
		if (range_at(&stack->frames[depth]) || call_at(&stack->frames[depth]))
			return true;
	return false;
}

static void examine(struct scan *scan, bool lwlock_sleepers)
{
	struct call_stack stack = { .scan = scan }, *suspects = NULL;
	size_t count = 0;

	for_each_backend(backend, scan->found) {
		if (sleeps_for_lwlock(backend->proc) != lwlock_sleepers)
			continue;
		stack.backend = backend;
		stack.count = unwind(scan->spaces, &backend->task, stack.frames);
		find_waiter(&stack);
		if (stack_may_hold(&stack))
			*ARRAY_APPEND(suspects, count) = stack;
	}
	for (size_t i = 0; i < count; i++)
		find_holders(&suspects[i]);
	free(suspects);
}

void scan_spinlocks(struct scan *scan)
{
	const struct blockers *found = scan->found;
	bool is_missing = false;

	examine(scan, false);
	/*
	 * Only a bug has a backend sleep for an LWLock with a spinlock held. In a pile-up they are
	 * most of the server, and each that runs its own libraries costs a reading of its mappings.
	 */
	for (size_t i = 0; i < found->lock_count; i++)
		is_missing |= found->locks[i]->key.kind == LOCK_SPINLOCK &&
			      !found->locks[i]->holders.count;
	if (is_missing)
		examine(scan, true);
}
