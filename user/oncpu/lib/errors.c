// SPDX-License-Identifier: MIT
/* Says why joining failed, and what to do about it. */
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "oncpu/lib/oncpu.h"

static const struct explanation {
	int error;
	const char *cause, *remedy;
} explanations[] = {
	{ ENOENT, "there is no provider", "Load the oncpu module or start \"oncpu serve\"." },
	{ EACCES, "this user may not open the provider's device or socket",
	  "Add the user to the group that owns /dev/oncpu or the socket." },
	{ EPERM, "the provider's socket belongs to another user",
	  "Let root make the socket, as in oncpu(1)." },
	{ EINPROGRESS, "the provider has yet to answer", "Try again." },
	{ ETIMEDOUT, "the provider does not answer", "Restart \"oncpu serve\"." },
	{ ECONNRESET, "the provider hung up", "See why in the log of \"oncpu serve\"." },
	{ ENOSPC, "the provider's table is full", "Keep to 4096 processes in one table." },
	{ EDQUOT, "the provider has no more tables for this user",
	  "A user may have 8 tables: stop a program that uses one, or run this as another user." },
	{ EPROTO, "the provider speaks another version of the protocol",
	  "Install the provider and this program from the same release." },
	{ EBUSY, "this task is in another table already",
	  "Use oncpu through one library in each process." },
};

static const struct explanation *explanation_find(int result)
{
	for (size_t i = 0; i < ARRAY_SIZE(explanations); i++)
		if (-explanations[i].error == result)
			return &explanations[i];
	return NULL;
}

const char *oncpu_error_cause(int result)
{
	const struct explanation *explanation = explanation_find(result);

	return explanation ? explanation->cause : strerror(-result);
}

const char *oncpu_error_remedy(int result)
{
	const struct explanation *explanation = explanation_find(result);

	return explanation ? explanation->remedy : NULL;
}
