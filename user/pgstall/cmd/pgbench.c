// SPDX-License-Identifier: MIT
/* Starts pgbench without a shell and without our privileges. */
#include "pgstall/cmd/pgbench.h"

#include <errno.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/capabilities.h"
#include "base/util.h"

#define ADDED_ARGUMENTS 3
#define OUTPUT_KEPT 65536

int pgbench_check(char *const *command, struct error *error)
{
	static const char *const ours[] = {
		"-c", "--client", "-T", "--time", "-t", "--transactions"
	};

	for (char *const *word = command + 1; *word; word++)
		for (size_t i = 0; i < ARRAY_SIZE(ours); i++)
			if (!strncmp(*word, ours[i], strlen(ours[i])))
				return error_usage(
					error,
					"the sweep sets pgbench's clients and time; remove %s, and use --clients and -d before the --",
					*word);
	return 0;
}

/* Root stays able to reach a script or a socket in another user's folder. */
static bool child_become(const struct passwd *user)
{
	struct error ignored;

	if (user && (setenv("HOME", user->pw_dir, 1) || initgroups(user->pw_name, user->pw_gid) ||
		     setgid(user->pw_gid) || setuid(user->pw_uid)))
		return false;
	return !capabilities_keep(getuid() ? 0 : CAPABILITY(DAC_READ_SEARCH), &ignored);
}

static void __attribute__((noreturn))
child_run(char **arguments, const struct passwd *user, int output_fd)
{
	sigset_t none;

	dup2(output_fd, STDOUT_FILENO);
	dup2(output_fd, STDERR_FILENO);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGPIPE, SIG_DFL);
	/* With the tracer's priority it would take the server's CPUs. */
	if (getpriority(PRIO_PROCESS, 0) < 0)
		setpriority(PRIO_PROCESS, 0, 0);
	/* Its result is read in English. */
	setenv("LC_ALL", "C", 1);
	if (child_become(user)) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		execvp(arguments[0], arguments);
	}
	dprintf(STDERR_FILENO, "cannot run %s: %s\n", arguments[0], strerror(errno));
	_exit(EXIT_FAILURE);
}

int pgbench_start(struct pgbench *run, char *const *command, const struct passwd *user, int clients,
		  long seconds, struct error *error)
{
	char added[ADDED_ARGUMENTS][32], **arguments;
	size_t count = 1;

	while (command[count])
		count++;
	arguments = xcalloc(count + ADDED_ARGUMENTS + 1, sizeof(*arguments));
	/* First, so that the user's own -j wins. */
	snprintf(added[0], sizeof(added[0]), "-j%ld", MIN(clients, sysconf(_SC_NPROCESSORS_ONLN)));
	snprintf(added[1], sizeof(added[1]), "-c%d", clients);
	snprintf(added[2], sizeof(added[2]), "-T%ld", seconds);
	arguments[0] = command[0];
	for (size_t i = 1; i < count + ADDED_ARGUMENTS; i++)
		arguments[i] = i <= ADDED_ARGUMENTS ? added[i - 1] : command[i - ADDED_ARGUMENTS];

	run->start_ns = clock_ns(CLOCK_MONOTONIC);
	run->output_fd = memfd_create("pgbench", MFD_CLOEXEC);
	run->pid = run->output_fd < 0 ? -1 : fork();
	if (run->pid == 0)
		child_run(arguments, user, run->output_fd);
	run->pidfd = run->pid < 0 ? -1 : pidfd_open(run->pid, 0);
	free(arguments);
	if (run->pidfd >= 0)
		return 0;
	error_set(error, "cannot start %s: %s", command[0], strerror(errno));
	pgbench_kill(run);
	return -1;
}

static double number_after(const char *output, const char *label)
{
	const char *found = NULL;

	/* The last, since 13 prints the rate with and then without connection time. */
	for (const char *next = output; (next = strstr(next, label)); next++)
		found = next;
	return found ? strtod(found + strlen(label), NULL) : 0;
}

int pgbench_finish(struct pgbench *run, struct throughput *throughput, struct error *error)
{
	char *output = xcalloc(OUTPUT_KEPT + 1, 1), *complaint;
	int status = 0, result = 0;
	struct rusage usage = { 0 };
	struct timeval cpu;
	off_t size;

	wait4(run->pid, &status, 0, &usage);
	timeradd(&usage.ru_utime, &usage.ru_stime, &cpu);
	throughput->pgbench_cpus =
		((double)cpu.tv_sec * NS_PER_S + (double)cpu.tv_usec * NS_PER_US) /
		(double)(clock_ns(CLOCK_MONOTONIC) - run->start_ns);
	run->pid = -1;
	size = lseek(run->output_fd, 0, SEEK_END);
	if (pread(run->output_fd, output, OUTPUT_KEPT, MAX(size - OUTPUT_KEPT, 0)) < 0)
		output[0] = '\0';
	throughput->tps = number_after(output, "\ntps = ");
	throughput->transactions =
		number_after(output, "\nnumber of transactions actually processed: ");
	if (status || !(throughput->tps > 0 && throughput->transactions > 0)) {
		complaint = strstr(output, "error:") ? strstr(output, "error:") : output;
		result = error_set(error,
				   "pgbench failed (%.*s); mend its command line, or the server",
				   (int)strcspn(complaint, "\n"), complaint);
	}
	free(output);
	pgbench_kill(run);
	return result;
}

void pgbench_kill(struct pgbench *run)
{
	if (run->pid > 0) {
		kill(run->pid, SIGKILL);
		waitpid(run->pid, NULL, 0);
	}
	if (run->pidfd >= 0)
		close(run->pidfd);
	if (run->output_fd >= 0)
		close(run->output_fd);
}
