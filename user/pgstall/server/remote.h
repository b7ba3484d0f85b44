/* SPDX-License-Identifier: MIT */
/* Reads the memory of a server process without stopping it. */
#ifndef SERVER_REMOTE_H
#define SERVER_REMOTE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/*
 * Pids are reused, so a read counts only if the same system call finds `mark` at `mark_address`.
 * That is PostmasterPid, which every process of a cluster inherits.
 */
struct remote {
	pid_t pid;
	uint64_t mark_address;
	int32_t mark;
};

/* Another process of the same cluster. */
static inline struct remote remote_sibling(const struct remote *remote, pid_t pid)
{
	return (struct remote){ pid, remote->mark_address, remote->mark };
}

bool remote_is_alive(const struct remote *remote);

/* All of it or nothing. On failure errno is set, and `to` may have been overwritten. */
bool remote_read(const struct remote *remote, uint64_t address, void *to, size_t size);

struct remote_piece {
	uint64_t address;
	void *to;
	size_t size;
};

#define REMOTE_PIECE(address, variable)                                                            \
	((struct remote_piece){ address, &(variable), sizeof(variable) })

#define REMOTE_MOST_PIECES 128

/*
 * Like remote_read() for each piece, but with one system call. The pieces are read in their order
 * on any processor: the kernel unpins each one's pages with an atomic operation that is a full
 * barrier.
 */
bool remote_gather(const struct remote *remote, const struct remote_piece *pieces, size_t count);

/* 0 if it cannot be read. */
uint64_t remote_pointer(const struct remote *remote, uint64_t address);

/* Cleaned, and cut to fit. False, with `text` untouched, if it is unreadable or empty. */
bool remote_string(const struct remote *remote, uint64_t address, char *text, size_t size);

#endif
