// SPDX-License-Identifier: MIT
/*
 * Finds out whether a return probe can kill a process under seccomp. Some kernels make the probed
 * process return through a system call, and show that call to its filter, which has never heard of
 * it. Made from anywhere but the probe's trampoline, the call only raises SIGILL.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "kernel/arch/return_probes.h"
#include "kernel/trials.h"

#ifdef RETURN_PROBE_SYSCALL

static volatile sig_atomic_t call_arrived;

static void arrival_note(int signal)
{
	call_arrived = signal;
}

static bool call_arrives(void)
{
	call_arrived = 0;
	syscall(RETURN_PROBE_SYSCALL);
	return call_arrived;
}

static bool call_forbid(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, RETURN_PROBE_SYSCALL, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		      &(struct sock_fprog){ ARRAY_SIZE(filter), filter });
}

/* In a process of its own, since a filter cannot be taken off. */
static bool child_finds_them_safe(void)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGILL, arrival_note);
	/* A filter that we have inherited may kill for the call, which is no cause for a core. */
	prctl(PR_SET_DUMPABLE, 0);
	if (call_arrives())
		return call_forbid() && call_arrives();
	/* There is no such call, unless an inherited filter has hidden it. */
	return errno == ENOSYS && !prctl(PR_GET_SECCOMP);
}

bool trial_safe_return_probes(void)
{
	pid_t child = fork();
	int status = -1;

	if (!child)
		_exit(!child_finds_them_safe());
	while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
		continue;
	return !status;
}

#else

bool trial_safe_return_probes(void)
{
	return true;
}

#endif
