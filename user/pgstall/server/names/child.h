/* SPDX-License-Identifier: MIT */
/* The login process, which runs libpq as the server's owner and without privileges. */
#ifndef SERVER_NAMES_CHILD_H
#define SERVER_NAMES_CHILD_H

#include <sys/stat.h>

/*
 * Call it straight after fork(). `postmaster` has the owner's ids. The process is killed when the
 * other end of the pipe `lifeline` is closed.
 */
void child_run(const char *dsn, const struct stat *postmaster, int channel, int lifeline)
	__attribute__((noreturn));

#endif
