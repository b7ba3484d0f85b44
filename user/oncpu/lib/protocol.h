/* SPDX-License-Identifier: MIT */
/*
 * How the library talks to `oncpu serve`: one request and one reply on each SOCK_SEQPACKET
 * connection. Membership ends with the task, so neither side keeps a connection open.
 */
#ifndef ONCPU_LIB_PROTOCOL_H
#define ONCPU_LIB_PROTOCOL_H

#include <errno.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"
#include "kmod/hold_list.h"
#include "oncpu/lib/oncpu.h"

#define DEVICE_PATH "/dev/oncpu"

/* As many as fit in one message under the default socket buffer. */
#define RANGES_PER_REQUEST 4096

#define HEARTBEAT_PERIOD_MS 100
#define HEARTBEAT_EXPIRY_MS 1000

enum request_kind {
	REQUEST_STATE,
	/*
	 * A struct hold_records may follow, or only its list. A server refuses with EINVAL a part
	 * for which it lacks the capability.
	 */
	REQUEST_JOIN,
	REQUEST_LEAVE,
	REQUEST_RANGES, /* the ranges follow */
};

struct request {
	uint32_t version;
	uint32_t kind;
	int32_t pid; /* the task asked about, or the calling thread */
	uint32_t range_count;
	struct oncpu_token token;
};

struct reply {
	int32_t result; /* as from the ioctl, but STATE gives the state here */
	uint32_t reserved;
	uint64_t id;
};

/* The descriptors that come with the reply to a JOIN. */
enum {
	SHARE_TABLE,
	SHARE_WANTED,
	SHARE_BELLS,
	SHARE_COUNT
};

/* Written by the server alone. It is ordinary shared memory, as a futex cannot be in a BPF map. */
struct bells {
	uint64_t heartbeat; /* heartbeat_now() at the last beat; 0 once the table is given up */
	uint32_t slots[ONCPU_SLOTS]; /* futexes: each goes up when its awaited task has run */
};

/* The wall clock, which time namespaces leave alone. A step in it costs only a new join. */
static inline uint64_t heartbeat_now(void)
{
	return clock_ns(CLOCK_REALTIME_COARSE) / NS_PER_MS;
}

static inline const char *socket_path(void)
{
	const char *path = secure_getenv("ONCPU_SOCKET");

	return path && *path ? path : "/run/oncpu.sock";
}

#define FUTEX_ANY FUTEX_BITSET_MATCH_ANY

/* Sleeps in the given queues of a futex until a CLOCK_MONOTONIC deadline. 0 or a negative errno. */
static inline int futex_wait(const uint32_t *word, uint32_t value, uint32_t queues,
			     uint64_t deadline)
{
	struct timespec until = { deadline / NS_PER_S, deadline % NS_PER_S };

	return syscall(SYS_futex, word, FUTEX_WAIT_BITSET, value, &until, NULL, queues) ? -errno
											: 0;
}

static inline long futex_wake(const uint32_t *word, uint32_t queues, int count)
{
	return syscall(SYS_futex, word, FUTEX_WAKE_BITSET, count, NULL, NULL, queues);
}

#endif
