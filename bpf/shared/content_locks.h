/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The content locks of PostgreSQL 19, which are bits of a buffer's state. pgstall treats each as an
 * LWLock that lies at that state, so that reports read the same for every version.
 */
#ifndef BPF_SHARED_CONTENT_LOCKS_H
#define BPF_SHARED_CONTENT_LOCKS_H

#include <linux/types.h>

#include "bpf/shared/pinned_buffers.h"
#include "bpf/shared/terms.h"

/* No real tranche has this number: from 19 there are only a few hundred. */
#define CONTENT_LOCK_TRANCHE 0xffff

/* The wait events of the class Buffer, after BufferCleanup. */
#define CONTENT_EVENT_EXCLUSIVE 0x04000001
#define CONTENT_EVENT_SHARED 0x04000002
#define CONTENT_EVENT_SHARE_EXCLUSIVE 0x04000003

/* Bits of the state, and the distance from there to lock_waiters. */
#define CONTENT_SHARED_SHIFT 34
#define CONTENT_SHARED_MASK 0x3ffff
#define CONTENT_SHARE_EXCLUSIVE (1ULL << 52)
#define CONTENT_EXCLUSIVE (1ULL << 53)
#define CONTENT_WAITERS_OFFSET 24

/* BufferLockMode */
enum content_hold {
	CONTENT_NOT_HELD,
	CONTENT_HELD_SHARED,
	CONTENT_HELD_SHARE_EXCLUSIVE,
	CONTENT_HELD_EXCLUSIVE,
};

static inline int event_is_content_lock(__u32 event)
{
	return event >= CONTENT_EVENT_EXCLUSIVE && event <= CONTENT_EVENT_SHARE_EXCLUSIVE;
}

static inline enum wait_mode content_event_mode(__u32 event)
{
	if (event == CONTENT_EVENT_SHARE_EXCLUSIVE)
		return MODE_SHARE_EXCLUSIVE;
	return event == CONTENT_EVENT_SHARED ? MODE_SHARED : MODE_EXCLUSIVE;
}

#endif
