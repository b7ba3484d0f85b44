// SPDX-License-Identifier: MIT
/* Gives up what the login process inherited, and then answers pgstall's batches. */
#include "pgstall/server/names/child.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/capabilities.h"
#include "pgstall/server/names/credentials.h"
#include "pgstall/server/names/lookup.h"
#include "pgstall/server/names/protocol.h"

#define LIFELINE_FD (CHANNEL_FD + 1)
#define NOBODY 65534
#define READING_FILES (CAPABILITY(DAC_READ_SEARCH) | CAPABILITY(DAC_OVERRIDE))

static void reply_send(enum reply_type type, size_t number, const char *text)
{
	struct reply reply = { .type = type, .number = number };

	snprintf(reply.text, sizeof(reply.text), "%s", text);
	send(CHANNEL_FD, &reply, sizeof(reply), MSG_NOSIGNAL);
}

/* Leaves the terminal, and every descriptor but the two. */
static bool child_detach(int channel, int lifeline)
{
	int null;

	channel = fcntl(channel, F_DUPFD, LIFELINE_FD + 1);
	lifeline = fcntl(lifeline, F_DUPFD, LIFELINE_FD + 1);
	if (channel < 0 || lifeline < 0 || dup2(channel, CHANNEL_FD) < 0 ||
	    dup2(lifeline, LIFELINE_FD) < 0)
		return false;
	null = open("/dev/null", O_RDWR);
	for (int fd = 0; fd < CHANNEL_FD; fd++)
		if (null < 0 || dup2(null, fd) < 0)
			return false;
	closefrom(LIFELINE_FD + 1);
	if (getpriority(PRIO_PROCESS, 0) < 0)
		setpriority(PRIO_PROCESS, 0, 0);
	/* PR_SET_PDEATHSIG would not work: pgstall lacks CAP_KILL, so it cannot signal another
	 * user. */
	return setsid() >= 0 && !fcntl(LIFELINE_FD, F_SETOWN, getpid()) &&
	       !fcntl(LIFELINE_FD, F_SETSIG, SIGKILL) && !fcntl(LIFELINE_FD, F_SETFL, O_ASYNC);
}

static char *string_copy(const char *text)
{
	return memcpy(xcalloc(strlen(text) + 1, 1), text, strlen(text));
}

static int child_prepare(struct login_target *target, const struct stat *postmaster,
			 struct error *error)
{
	const struct passwd *invoker = getpwuid(geteuid());
	char *home = string_copy(getenv("HOME") ?: invoker ? invoker->pw_dir : "/dev/null");
	int result = 0;

	credentials_clear_environment();
	if ((capabilities_held() & CHANGING_USER) == CHANGING_USER) {
		target->invoker = string_copy(invoker ? invoker->pw_name : "");
		/* A container's server can have the host's id 0 as its user or its group. */
		result = capabilities_change_user(postmaster->st_uid ?: NOBODY,
						  postmaster->st_gid ?: NOBODY, error);
	}
	/*
	 * This process will hold the invoking user's passwords, so the owner must not be able to
	 * trace it or read its memory. Until this call, its capabilities prevent that.
	 */
	if (!result && prctl(PR_SET_DUMPABLE, 0))
		result = error_set(error, "cannot protect the login process: %s; allow prctl",
				   strerror(errno));
	if (result || capabilities_keep(READING_FILES, error) ||
	    login_prepare(target->dsn, error) || credentials_copy(target, home, error) ||
	    capabilities_keep(0, error))
		result = -1;
	if (!result && chdir("/"))
		result = error_set(error, "the server's owner cannot enter /: %s; mend its mode",
				   strerror(errno));
	free(home);
	return result;
}

static void child_answer(struct login_target *target, const struct request *request)
{
	struct error error = { "the server's answer was incomplete", false };
	struct lookup *lookups = xcalloc(request->count, sizeof(*lookups));
	bool failed;

	for (size_t i = 0; i < request->count; i++)
		lookups[i].key = request->keys[i];
	target->start_time = request->start_time;
	failed = lookup_run(target, lookups, request->count, &error);
	for (size_t i = 0; i < request->count; i++) {
		if (lookups[i].answered)
			reply_send(REPLY_NAME, i, lookups[i].name ?: "");
		free(lookups[i].name);
	}
	reply_send(failed ? REPLY_FAILED : REPLY_DONE, 0, error.text);
	free(lookups);
}

/* It ends with _exit(), since the exit handlers and the buffered output are pgstall's. */
void child_run(const char *dsn, const struct stat *postmaster, int channel, int lifeline)
{
	struct login_target target = { .dsn = dsn };
	struct request request;
	struct error error;

	if (!child_detach(channel, lifeline))
		_exit(EXIT_FAILURE);
	if (child_prepare(&target, postmaster, &error)) {
		reply_send(error.usage ? REPLY_BAD_DSN : REPLY_FAILED, 0, error.text);
		_exit(EXIT_FAILURE);
	}
	reply_send(REPLY_DONE, 0, "");
	while (recv(CHANNEL_FD, &request, sizeof(request), 0) == sizeof(request))
		child_answer(&target, &request);
	_exit(EXIT_SUCCESS);
}
