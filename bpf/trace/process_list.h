/* SPDX-License-Identifier: GPL-2.0 */
/* Visits every process of the server, for what no event would tell us. */
#ifndef BPF_TRACE_PROCESS_LIST_H
#define BPF_TRACE_PROCESS_LIST_H

#include "bpf/shared/task_lookup.h"
#include "bpf/trace/lent_memory.h"
#include "bpf/trace/sched_probes.h"

/* Only one listing runs at a time, and the stack is too small for these. */
struct wait process_list_wait;
struct process_entry process_entry;
struct held_locks process_list_held;
__u64 process_list_regs[sizeof(struct pt_regs) / sizeof(__u64)];

/* The pids of the checkpointer and its like that user space has found since the last listing. */
HASH_MAP(auxiliaries, __u32, __u8, 256);
__u32 auxiliaries_found;

/* A task's executable pages, without the one in which the kernel single-steps for uprobes. */
static __always_inline __u64 code_pages(struct task_struct *task)
{
	struct mm_struct *mm = BPF_CORE_READ(task, mm);

	return BPF_CORE_READ(mm, exec_vm) - (BPF_CORE_READ(mm, uprobes_state.xol_area) != NULL);
}

/*
 * Whether what the caller has read of a task since it acquired `switches` may be stale. The barrier
 * keeps those reads ahead of this check. switch_out() counts the switch before it releases
 * `on_since`, so a whole run that fell in between shows in one or the other.
 */
static __always_inline bool task_has_run(const struct task_state *state, __u64 switches)
{
	barrier_acquire();
	return load_acquire(state->on_since) || READ_ONCE(state->switches) != switches;
}

/* Whether a task has a CPU although no hook has seen it arrive. One that leaves is on it a little
 * longer. */
static __always_inline bool task_arrived_unseen(const struct task_state *state,
						struct task_struct *task)
{
	return !READ_ONCE(state->on_since) && task->__state == TASK_RUNNING && task_on_cpu(task);
}

/* The task may have been switched out holding a lock before we could see it happen. */
static __always_inline void process_list_adopt_holder(struct task_state *state,
						      struct task_struct *task)
{
	const struct pt_regs *regs = task_regs(task);
	enum holder_state why = absence_reason(task, task->__state, !regs_in_syscall(regs));
	__u64 switches = load_acquire(state->switches), lock = 0, now;
	__u32 count = switches ? 0 : holds_read(&process_list_held, task);

	if (!state->spinlock)
		lock = spinlock_held(state->pid, regs, (struct pt_regs *)process_list_regs, task);
	if (user_read_deferred(state))
		return;
	now = bpf_ktime_get_ns();
	if (count && !state->held_count) {
		state->absence = why;
		holds_leave(state, &process_list_held, count, now, now, task);
		if (user_read_deferred(state))
			state->held_count = 0;
	}
	if (lock)
		absence_open(state, lock, why, now);
	/* If the task ran meanwhile, the absence is stale and no hook will close it. */
	if (lock && task_has_run(state, switches))
		absence_close(state, now, now);
}

/* A sleep that began before the trace has no address, but its wait event tells its tranche. */
static __always_inline void process_list_adopt_waiter(struct task_state *state,
						      struct task_struct *task)
{
	__u64 switches = load_acquire(state->switches), ticket;
	__u32 event = wait_event_read(task);
	struct wait *wait = &state->wait;

	if (user_read_deferred(state) && state->asleep)
		event = state->event;
	if (sleep_kind_of(event) == NOT_A_SLEEP || task_has_run(state, switches))
		return;
	sleep_reset(wait, event);
	wait->lower_bound = wait->slept = wait->off_cpu_only = true;
	ticket = bpf_ktime_get_ns();
	mark_off_cpu(state, &wait->begin, ticket);
	wait_publish(wait);
	/* If the task woke meanwhile, no switch will come to end this wait. */
	if (task_has_run(state, switches))
		wait_take_ticket(wait, ticket);
}

/* Reads the wait event of a task that has slept since before we followed it, or checks an assumed
 * one. */
static __always_inline void process_list_adopt_sleeper(struct task_state *state,
						       struct task_struct *task)
{
	__u64 switches = load_acquire(state->switches);
	__u32 event = wait_event_read(task);

	if (user_read_deferred(state) || task_has_run(state, switches) ||
	    task->__state == TASK_RUNNING || task_on_cpu(task))
		return;
	if (state->event_assumed && event != state->event)
		control.stacks_mislead = true;
	state->event_assumed = false;
	state->event = event;
	state->asleep = true;
}

/* Gives the closing epoch what a task did before the cut. */
static __always_inline void process_list_cut(struct task_state *state, struct task_struct *task,
					     __u64 on_since, __u64 now)
{
	__u64 back = on_since ? on_since : now;
	struct task_clocks clocks;

	clocks_at_cut(&clocks, state, task, on_since, now);
	clocks_count(state, &clocks, closing_epoch());
	if (!READ_ONCE(state->on_since))
		absence_cut(state, task_woken_at(state, task_runqueue_ns(task), back),
			    earlier_of(control.cut_ns, back));
}

/* A running task's registers are those of its last trap, so they hold only just after that. */
static __always_inline bool process_list_is_spinning(const struct task_state *state,
						     const struct wait *wait,
						     struct task_struct *task, __u64 ran_ns)
{
	if (control.armed && !state->spinlock && ran_ns < IN_VAIN_NS &&
	    s_lock_is_exchanging(wait, task_regs(task)))
		return true;
	return s_lock_continues(wait, task);
}

static __always_inline bool process_list_has_moved_on(const struct task_state *state,
						      const struct wait *wait,
						      struct task_struct *task, __u64 ran_ns)
{
	if (wait_is_sleep(wait) && wait->slept && !wait->woken_in_vain)
		return true;
	return ran_ns > SETTLE_NS && !wait_event_stands(wait, task) &&
	       !(wait->event && user_read_deferred(state));
}

/*
 * Counts a wait whose task has moved on without leaving its CPU, or reports it as open. Once the
 * probes are disarmed nothing can reopen a wait, so any that has ended is counted.
 */
static __always_inline void process_list_settle(struct task_state *state, struct task_struct *task,
						struct process_entry *entry, __u64 now)
{
	struct wait *wait = &process_list_wait;
	__u64 ticket = load_acquire(state->wait.ticket), ran_ns;

	if (!ticket)
		return;
	bpf_probe_read_kernel(wait, sizeof(*wait), &state->wait);
	/* The copy lies between two reads of the ticket, so it is of one wait if they agree. */
	barrier_acquire();
	if (READ_ONCE(state->wait.ticket) != ticket || now <= wait->begin.ns)
		return;
	if (wait->by_scheduler && !wait->end.ns && task_arrived_unseen(state, task))
		mark_off_cpu(state, &wait->end, task_arrival(state, task, now));
	ran_ns = later_of(task_cpu_ns(state, now), wait->end.cpu_ns) - wait->end.cpu_ns;
	if (!wait->end.ns || (wait->key.kind == WAIT_S_LOCK &&
			      process_list_is_spinning(state, wait, task, ran_ns))) {
		entry->wait = wait->key;
		entry->wait_ns = now - wait->begin.ns;
		entry->lower_bound = wait->lower_bound;
		entry->sleeps = wait->sleeps;
	} else if (!control.armed || (process_list_has_moved_on(state, wait, task, ran_ns) &&
				      !load_acquire(state->in_probe) &&
				      READ_ONCE(state->wait.end.ns) == wait->end.ns)) {
		if (!wait_take_ticket(&state->wait, ticket))
			return;
		if (wait->in_queue)
			queue_leave(queue_find(wait), wait);
		wait_conclude(wait, state->pid, closing_epoch());
	}
}

static __always_inline bool task_is_process(struct task_struct *task)
{
	return task && task->pid == task->tgid && BPF_CORE_READ(task, mm);
}

/* Looks for the locks that descheduled tasks hold. */
SEC("iter/task")
int process_list_adopt(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct task_state *state = task_is_process(task) ? task_find(task) : NULL;

	if (!state || state->exited || state->on_since || task_on_cpu(task))
		return 0;
	process_list_adopt_holder(state, task);
	return 0;
}

static __always_inline int process_list_visit(struct seq_file *output, struct task_struct *task)
{
	struct process_entry *entry = &process_entry;
	struct task_clocks clocks;
	struct task_state *state;
	__u64 now, on_since;

	if (!task_is_process(task))
		return 0;
	if (!control.postmaster) {
		struct task_struct *tracer = bpf_get_current_task_btf();

		tracer_level = BPF_CORE_READ(tracer, thread_pid, level);
		if (task_pid(task) == settings.postmaster)
			control.postmaster = (__u64)task;
		return 0;
	}
	/* An exiting task may have passed the exit hook, so adopting it would count a lost exit. */
	state = task_is_backend(task) && !(task->flags & PF_EXITING) ? task_adopt(task)
								     : task_find(task);
	if (!state || state->exited || state->calibrating)
		return 0;
	if (auxiliaries_found && !bpf_map_delete_elem(&auxiliaries, &state->pid))
		state->auxiliary = true;
	*entry = (struct process_entry){ .asleep = task->__state != TASK_RUNNING &&
						   !task_on_cpu(task) };
	if (entry->asleep &&
	    (state->switches ? state->asleep && state->event_assumed : !state->asleep))
		process_list_adopt_sleeper(state, task);
	if (entry->asleep && control.armed && !state->wait.ticket &&
	    sleep_kind_of(state->event) != NOT_A_SLEEP && in_semaphore(task_regs(task)))
		process_list_adopt_waiter(state, task);
	now = bpf_ktime_get_ns();
	/* If this is 0, all that switch_out() wrote before it is there to be read. */
	on_since = load_acquire(state->on_since);
	if (task_arrived_unseen(state, task))
		on_since = task_arrival(state, task, now);
	process_list_cut(state, task, on_since, now);
	if (state->asleep && !on_since) {
		entry->in_event = true;
		entry->event = state->event;
		entry->event_ns = now - earlier_of(event_began(state), now);
	}
	process_list_settle(state, task, entry, now);
	entry->pid = state->pid;
	entry->kernel_pid = task->pid;
	entry->inner_pid = state->inner_pid;
	clocks_at(&clocks, state, task, on_since, now, now);
	entry->alive_ns = clocks.alive_ns;
	entry->cpu_ns = clocks.cpu_ns;
	entry->runqueue_ns = clocks.runqueue_ns;
	entry->off_ns = now - earlier_of(state->off_since, now);
	entry->auxiliary = state->auxiliary;
	entry->added_code_pages = code_pages(task) - code_pages(BPF_CORE_READ(task, real_parent));
	bpf_seq_write(output, entry, sizeof(*entry));
	return 0;
}

SEC("iter/task")
int process_list(struct bpf_iter__task *context)
{
	if (control.cut_wanted)
		cut_make();
	return process_list_visit(context->meta->seq, context->task);
}

static struct task_struct *(*const bpf_task_from_pid)(__s32 pid) = (void *)CALL_TASK_FROM_PID;
static void (*const bpf_task_release)(struct task_struct *task) = (void *)CALL_TASK_RELEASE;

struct known_processes known_processes;

/*
 * The same, for a kernel that can find a task by its pid. Walking the host's tasks is most of a
 * poll's cost. So when user space knows the processes, the walk's nth step visits the nth of those
 * in place of its own task, and user space stops reading after the last.
 */
SEC("iter.s/task")
int process_list_by_pid(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct bpf_iter_meta *meta = context->meta;
	__u64 step = meta->seq_num;
	struct seq_file *output = meta->seq;
	__s32 pid;

	if (control.cut_wanted)
		cut_make();
	if (!task)
		return 0;
	pid = task->pid == task->tgid ? task->pid : 0;
	barrier_var(pid);
	if (known_processes.count)
		pid = step < known_processes.count ? known_processes.pids[step % KNOWN_PROCESSES]
						   : 0;
	task = pid ? bpf_task_from_pid(pid) : NULL;
	if (!task)
		return 0;
	process_list_visit(output, task);
	bpf_task_release(task);
	return 0;
}

#endif
