/* SPDX-License-Identifier: MIT */
/*
 * The thread that attaches and detaches the hot-function probes. It is the only one to do so, and
 * needs nothing from the others to finish a window, so a stuck report leaves none attached.
 */
#ifndef TRACE_SOURCES_HOT_THREAD_H
#define TRACE_SOURCES_HOT_THREAD_H

#include <pthread.h>
#include <stdatomic.h>

#include "pgstall/trace/probes.h"
#include "pgstall/trace/sources/hot/estimate.h"

/* One backend of a sampling window. Its rows have the epoch EPOCHS + its index. */
struct sample {
	pid_t pid;
	unsigned int draws; /* how many times it was drawn for this window */
	bool measured;	    /* false if it exited, or could not be probed */
	struct effort before, during;
};

struct window {
	struct sample samples[WINDOW_BACKENDS];
	size_t count;
	uint64_t target_cpu_ns; /* it ends when its backends have run this long, on average */
	uint64_t own_cpu_ns;	/* what attaching and detaching cost */
};

enum window_state {
	WINDOW_NONE,
	WINDOW_OPEN,
	WINDOW_DONE,
};

struct hot_thread {
	struct probes *probes;
	const struct server *server;
	pthread_t thread;
	bool started;
	int wake_fd, signal_fd;
	struct attachments exact;

	struct window window; /* the thread's while it is open, and otherwise the caller's */
	_Atomic enum window_state state;
	atomic_bool stopping, paused;
	atomic_uint_fast64_t
		failures; /* windows that could not be attached; gaps in exact counts */
};

/* Call it before any other thread starts: from then on it alone takes Ctrl-Z. */
int hot_thread_prepare(struct hot_thread *hot, struct probes *probes, const struct server *server,
		       enum hot_mode mode, struct error *error);

/* Does nothing if the thread runs already. */
int hot_thread_start(struct hot_thread *hot, struct error *error);

/* Runs hot->window, which the caller has filled in. */
void hot_thread_open_window(struct hot_thread *hot);

/* Takes the probes of --hot exact off, or puts them back. It does not wait for that. */
void hot_thread_pause(struct hot_thread *hot, bool paused);

/* Ends any window early. No hot probe is attached when it returns. */
void hot_thread_stop(struct hot_thread *hot);

#endif
