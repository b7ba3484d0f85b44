/* SPDX-License-Identifier: MIT */
/* Runs the user's pgbench command once, and reads its result. */
#ifndef CMD_PGBENCH_H
#define CMD_PGBENCH_H

#include <pwd.h>
#include <sys/types.h>

#include "base/error.h"
#include "pgstall/report/sweep/sweep.h"

struct pgbench {
	pid_t pid;
	int pidfd;     /* readable once it has exited */
	int output_fd; /* all that it has printed */
	uint64_t start_ns;
};

/* Refuses a command that sets what the sweep must. */
int pgbench_check(char *const *command, struct error *error);

/* `user` is who runs it, or NULL for ourselves. */
int pgbench_start(struct pgbench *run, char *const *command, const struct passwd *user, int clients,
		  long seconds, struct error *error);

/* Waits for it and frees it. Fails with its last words unless it ran to its end. */
int pgbench_finish(struct pgbench *run, struct throughput *throughput, struct error *error);

void pgbench_kill(struct pgbench *run);

#endif
