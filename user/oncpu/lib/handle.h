/* SPDX-License-Identifier: MIT */
/* The inside of a struct oncpu, and what the library's files share. */
#ifndef ONCPU_LIB_HANDLE_H
#define ONCPU_LIB_HANDLE_H

#include "bpf/shared/oncpu.h"
#include "oncpu/lib/protocol.h"

/* Shared words are read in the order of the program, on any processor. */
#define load(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)

/* What must not be inherited. It has a page of its own, which the kernel zeroes in a child. */
struct identity {
	pid_t tid;
	uint32_t locks_held;
	uint64_t name;	       /* 0 until it first takes a spinlock */
	uint64_t next_attempt; /* heartbeat_now() at which to look for a provider */
	uint64_t asked_at;     /* heartbeat_now() when the request to join was sent */
	int error;	       /* how the last attempt ended */
	bool asked_server;     /* so it may be in a server's table, even one that seems dead */
};

struct oncpu {
	struct identity *identity;
	const struct oncpu_table *table; /* never NULL: an empty one stands in */
	const struct oncpu_holds *holds; /* follows the table; NULL without ONCPU_CAP_HOLDS */
	uint64_t self;
	enum oncpu_provider provider;
	int fd; /* the device, or a connection whose reply is due, or -1 */

	/* With the BPF provider. */
	struct wanted *wanted;
	size_t wanted_size; /* without ONCPU_CAP_PAUSE, only its slots are mapped */
	const struct bells *bells;
	size_t holds_sent; /* bytes of `records`, with the request whose reply is due */

	/* What the spinlock remembers between calls. */
	const struct oncpu_spinlock *give_way; /* a waiter for this lock needs our CPU */
	uint64_t turn_start;		       /* when we saw that one did; 0 if none does */
	uint32_t waits, unlocks;	       /* for doing something now and then */
	bool saturated;			       /* the last wait found turns too fast to cut in on */

	struct oncpu_token token;
	struct oncpu_range *ranges;
	size_t range_count;
	struct hold_records records;
};

#pragma GCC visibility push(hidden)

/* Returns a connection on which the request, and `size` bytes after it, have been sent. */
int oncpu_request_send(struct request *request, const void *body, size_t size);

/*
 * Returns the reply's result, or -EINPROGRESS if there is none by the deadline (CLOCK_MONOTONIC).
 * A successful JOIN also fills *id and `shares`, which are NULL for other requests.
 */
int oncpu_reply_receive(int connection, uint64_t deadline, uint64_t *id, int *shares);

/* Both of those, on a connection that it closes. The request stands even if we stop waiting. */
int oncpu_request_call(struct request *request, const void *body, size_t size, uint64_t deadline);

/*
 * A name is a task id with the task's start time, where known, in place of the generation. So a
 * new task with a dead holder's PID has another name. The slot is no part of it.
 */
#define BIRTH_BITS ONCPU_ID(ONCPU_GENERATIONS, 0, 0)
#define SLOT_BITS ONCPU_ID(0, ONCPU_SLOTS - 1, 0)

uint64_t oncpu_name_create(pid_t tid); /* the calling thread's */

/* True only on proof: taking a lock from a live holder would break mutual exclusion. */
bool oncpu_name_is_dead(uint64_t name);

#pragma GCC visibility pop

#endif
