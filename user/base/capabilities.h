/* SPDX-License-Identifier: MIT */
/*
 * Checks for capabilities, and gives them up. Each thread has its own and a new thread inherits
 * them, so a process must give them up before it starts one.
 */
#ifndef BASE_CAPABILITIES_H
#define BASE_CAPABILITIES_H

#include <sys/types.h>

#include "base/claims.h"
#include "base/error.h"

#define CHANGING_USER (CAPABILITY(SETUID) | CAPABILITY(SETGID))

struct capability_names {
	char text[768];
};

/* Those in effect for the calling thread. */
uint64_t capabilities_held(void);

/* As in "CAP_SYS_PTRACE CAP_BPF". */
struct capability_names capabilities_name(uint64_t set);

/* Claims each of `set`, or else a broader one that does for it. Returns those that we lack. */
uint64_t capabilities_require(uint64_t set);

/* Calls `attempt` as if the thread lacked `set`, and returns what that does. */
bool capabilities_try_without(uint64_t set, bool (*attempt)(void));

/* Takes these ids for good, with no other group, and keeps the capabilities. */
int capabilities_change_user(uid_t uid, gid_t gid, struct error *error);

/* Gives up all but `set` for good: no program that the thread runs can have more. */
int capabilities_keep(uint64_t set, struct error *error);

/* Keeps what has been claimed. */
int capabilities_settle(struct error *error);

/* For a command that only works on files: root keeps its reach, and anyone else keeps nothing. */
int capabilities_settle_as_reader(struct error *error);

#endif
