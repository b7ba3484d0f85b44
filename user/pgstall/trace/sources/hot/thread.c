// SPDX-License-Identifier: MIT
/* Runs sampling windows, and takes every hot probe off before the process is suspended. */
#include "pgstall/trace/sources/hot/thread.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/util.h"

/* How long a backend is watched unprobed, to learn its pace. */
#define BASELINE_MS 100

#define LONGEST_WINDOW_MS 200
#define LONGEST_STEP_MS 20

/* A backend's clocks, read together. */
struct reading {
	uint64_t cpu_ns;
	struct backend_progress progress;
};

struct sampled_backend {
	int pidfd;
	struct reading start, opened, closed;
};

static sigset_t suspend_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTSTP);
	sigaddset(&signals, SIGTTIN);
	sigaddset(&signals, SIGTTOU);
	return signals;
}

/* False if we are to stop or be suspended; what caused that is left for the main loop to see. */
static bool hot_sleep(const struct hot_thread *hot, int ms)
{
	struct pollfd fds[] = { { hot->wake_fd, POLLIN, 0 }, { hot->signal_fd, POLLIN, 0 } };

	return !hot->stopping && poll(fds, ARRAY_SIZE(fds), ms) <= 0;
}

static bool cpu_read(const struct hot_thread *hot, int pidfd, uint64_t *cpu_ns)
{
	struct task_state state;

	if (bpf_map_lookup_elem(bpf_map__fd(hot->probes->bpf->maps.tasks), &pidfd, &state) ||
	    state.exited)
		return false;
	*cpu_ns = state.cpu_ns + (state.on_since ? clock_ns(CLOCK_MONOTONIC) - state.on_since : 0);
	return true;
}

/* Reads a backend's clocks, and with that starts or stops the probes' counting of its calls. */
static bool backend_read(struct hot_thread *hot, size_t index, int pidfd, bool counted,
			 struct reading *reading)
{
	pid_t pid = hot->window.samples[index].pid;
	uint64_t after = 0;
	bool alive = cpu_read(hot, pidfd, &reading->cpu_ns);

	if (!server_read_progress(hot->server, pid, &reading->progress))
		reading->progress = (struct backend_progress){ 0 };
	__atomic_store_n(&hot->probes->control->window[index], counted ? pid : 0, __ATOMIC_SEQ_CST);
	/* If we were preempted between these steps, the clocks do not fit the calls. */
	return alive && cpu_read(hot, pidfd, &after) &&
	       (int64_t)(after - reading->cpu_ns) < (int64_t)(hot->window.target_cpu_ns / 10);
}

static struct effort effort_between(const struct reading *first, const struct reading *last)
{
	return (struct effort){
		.cpu_ns = last->cpu_ns - MIN(first->cpu_ns, last->cpu_ns),
		.transactions =
			(uint32_t)(last->progress.transactions - first->progress.transactions),
		.buffers = last->progress.buffers - first->progress.buffers,
	};
}

static uint64_t window_cpu_ns(const struct hot_thread *hot, const struct sampled_backend *backends)
{
	uint64_t total = 0, now;

	for (size_t i = 0; i < hot->window.count; i++)
		if (hot->window.samples[i].measured && cpu_read(hot, backends[i].pidfd, &now))
			total += now - MIN(now, backends[i].opened.cpu_ns);
	return total;
}

/* Sleeps until the backends have run for their target, going by their pace in the baseline. */
static void window_wait(const struct hot_thread *hot, const struct sampled_backend *backends)
{
	uint64_t target = hot->window.target_cpu_ns * hot->window.count, ran = 0, per_ms = 1;

	for (size_t i = 0; i < hot->window.count; i++)
		per_ms += hot->window.samples[i].before.cpu_ns / BASELINE_MS;
	for (int elapsed = 0, step; elapsed < LONGEST_WINDOW_MS && ran < target; elapsed += step) {
		step = (int)MIN((target - ran) / per_ms + 1, LONGEST_STEP_MS);
		if (!hot_sleep(hot, step))
			return;
		ran = window_cpu_ns(hot, backends);
	}
}

static void generation_advance(struct hot_thread *hot)
{
	__atomic_add_fetch(&hot->probes->control->hot_generation, 1, __ATOMIC_SEQ_CST);
}

/* Some of the closing is done by other threads, whose time only the process's clock has. */
static void window_detach(struct hot_thread *hot, struct attachments *attachments)
{
	bool threaded = attachments->count > 1;
	uint64_t start = clock_ns(CLOCK_PROCESS_CPUTIME_ID);

	attachments_close(attachments);
	if (threaded)
		hot->window.own_cpu_ns += clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start;
	for (size_t i = 0; i < WINDOW_BACKENDS; i++)
		__atomic_store_n(&hot->probes->bpf->bss->window_probed[i], 0, __ATOMIC_RELAXED);
}

static void window_probe(struct hot_thread *hot, struct sampled_backend *backends)
{
	struct window *window = &hot->window;
	volatile __u32 *probed = hot->probes->bpf->bss->window_probed;
	struct attachments attachments = { 0 };

	generation_advance(hot);
	for (size_t i = 0; i < window->count; i++) {
		struct sample *sample = &window->samples[i];
		struct reading unprobed;
		int result;

		if (!sample->measured ||
		    !backend_read(hot, i, backends[i].pidfd, false, &unprobed)) {
			sample->measured = false;
			continue;
		}
		sample->before = effort_between(&backends[i].start, &unprobed);
		probed[i] = sample->pid;
		result = probes_attach_hot(&hot->probes->server, sample->pid, &attachments);
		hot->failures += result && result != -ESRCH;
		sample->measured = !result && backend_read(hot, i, backends[i].pidfd, true,
							   &backends[i].opened);
	}
	window_wait(hot, backends);
	for (size_t i = 0; i < window->count; i++) {
		struct sample *sample = &window->samples[i];

		sample->measured &=
			backend_read(hot, i, backends[i].pidfd, false, &backends[i].closed);
		/* If the trace ended first, the window has too few calls for its time. */
		sample->measured &= __atomic_load_n(&hot->probes->control->armed, __ATOMIC_SEQ_CST);
		sample->during = effort_between(&backends[i].opened, &backends[i].closed);
	}
	window_detach(hot, &attachments);
	generation_advance(hot);
}

static void window_run(struct hot_thread *hot)
{
	uint64_t own_start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct sampled_backend backends[WINDOW_BACKENDS] = { 0 };
	struct window *window = &hot->window;

	for (size_t i = 0; i < window->count; i++) {
		backends[i].pidfd = pidfd_open(window->samples[i].pid, 0);
		window->samples[i].measured =
			backend_read(hot, i, backends[i].pidfd, false, &backends[i].start);
	}
	if (hot_sleep(hot, BASELINE_MS))
		window_probe(hot, backends);
	for (size_t i = 0; i < window->count; i++)
		if (backends[i].pidfd >= 0)
			close(backends[i].pidfd);
	window->own_cpu_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - own_start;
	hot->state = WINDOW_DONE;
}

static void exact_detach(struct hot_thread *hot)
{
	attachments_close(&hot->exact);
	generation_advance(hot);
}

static int exact_attach(struct hot_thread *hot)
{
	int result;

	generation_advance(hot);
	result = probes_attach_hot(&hot->probes->server, EVERY_PROCESS, &hot->exact);
	if (result)
		exact_detach(hot);
	return result;
}

/* Lets the pending signal have its default effect, and returns after SIGCONT. */
static void suspend(struct hot_thread *hot)
{
	bool exact = hot->exact.count;
	sigset_t signals = suspend_signals();

	if (exact)
		exact_detach(hot);
	pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	hot->failures += exact;
}

static void exact_follow(struct hot_thread *hot)
{
	if (hot->paused && hot->exact.count)
		exact_detach(hot);
	else if (!hot->paused && !hot->exact.count)
		hot->failures += exact_attach(hot) != 0;
}

static void *hot_run(void *argument)
{
	struct hot_thread *hot = argument;
	struct pollfd fds[] = { { hot->wake_fd, POLLIN, 0 }, { hot->signal_fd, POLLIN, 0 } };
	eventfd_t wakes;

	while (!hot->stopping) {
		if (poll(fds, ARRAY_SIZE(fds), -1) > 0 && fds[1].revents)
			suspend(hot);
		eventfd_read(hot->wake_fd, &wakes);
		if (hot->probes->control->hot_exact && !hot->stopping)
			exact_follow(hot);
		if (hot->state == WINDOW_OPEN)
			window_run(hot);
	}
	return NULL;
}

int hot_thread_prepare(struct hot_thread *hot, struct probes *probes, const struct server *server,
		       enum hot_mode mode, struct error *error)
{
	sigset_t signals = suspend_signals();
	int result = 0;

	hot->probes = probes;
	hot->server = server;
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	hot->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	hot->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
	if (hot->wake_fd < 0 || hot->signal_fd < 0)
		result = -errno;
	probes->control->hot_exact = mode == HOT_EXACT;
	if (!result && mode == HOT_EXACT)
		result = exact_attach(hot);
	if (!result)
		return 0;
	hot_thread_stop(hot);
	return error_bpf(error, "attach the hot-function probes", result);
}

int hot_thread_start(struct hot_thread *hot, struct error *error)
{
	int result = hot->started ? 0 : pthread_create(&hot->thread, NULL, hot_run, hot);

	hot->started = !result;
	if (result)
		return error_set(error, "cannot start a thread: %s; raise the limit on processes",
				 strerror(result));
	return 0;
}

void hot_thread_open_window(struct hot_thread *hot)
{
	hot->state = WINDOW_OPEN;
	eventfd_write(hot->wake_fd, 1);
}

void hot_thread_pause(struct hot_thread *hot, bool paused)
{
	if (hot->probes && hot->probes->control->hot_exact &&
	    atomic_exchange(&hot->paused, paused) != paused)
		eventfd_write(hot->wake_fd, 1);
}

void hot_thread_stop(struct hot_thread *hot)
{
	sigset_t signals = suspend_signals();

	if (!hot->probes || hot->stopping)
		return;
	hot->stopping = true;
	if (hot->started) {
		eventfd_write(hot->wake_fd, 1);
		pthread_join(hot->thread, NULL);
	}
	if (hot->exact.count)
		exact_detach(hot);
	close(hot->wake_fd);
	close(hot->signal_fd);
	pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}
