// SPDX-License-Identifier: MIT
/* What pgstall makes of a login process that breaks the protocol. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <cmocka.h>

#include "pgstall/server/names/protocol.h"

/* Asks for one name, and is sent `size` bytes of `reply` that many `times`, and then the end. */
static int ask(const struct reply *reply, size_t size, int times, struct lookup *lookup,
	       struct error *error)
{
	const struct reply done = { .type = REPLY_DONE };
	int ends[2], result;

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	while (times--)
		assert_int_equal(send(ends[1], reply, size, 0), size);
	assert_int_equal(send(ends[1], &done, sizeof(done), 0), sizeof(done));
	*lookup = (struct lookup){};
	result = channel_ask(&(struct channel){ .fd = ends[0] }, 0, lookup, 1, error);
	close(ends[0]);
	close(ends[1]);
	return result;
}

static void texts_are_ended_and_cleaned(void **state)
{
	struct reply reply = { .type = REPLY_NAME };
	struct lookup lookup;
	struct error error;

	(void)state;
	memset(reply.text, '\033', sizeof(reply.text));
	assert_int_equal(ask(&reply, sizeof(reply), 1, &lookup, &error), 0);
	assert_int_equal(strspn(lookup.name, "?"), NAMES_TEXT_SIZE - 1);
	assert_int_equal(strlen(lookup.name), NAMES_TEXT_SIZE - 1);
	free(lookup.name);
	reply.type = REPLY_FAILED;
	assert_int_equal(ask(&reply, sizeof(reply), 1, &lookup, &error), -1);
	assert_int_equal(strspn(error.text, "?"), sizeof(error.text) - 1);
}

static void assert_refused(const struct reply *reply, size_t size, int times)
{
	struct lookup lookup;
	struct error error;

	assert_int_equal(ask(reply, size, times, &lookup, &error), -1);
	assert_non_null(strstr(error.text, "stopped making sense"));
	assert_null(lookup.name);
}

static void malformed_replies_end_the_channel(void **state)
{
	const struct reply names[2] = { { .type = REPLY_NAME } };

	(void)state;
	assert_refused(names, sizeof(*names) - 1, 1);
	assert_refused(names, sizeof(*names) + 1, 1);
	assert_refused(names, sizeof(*names), 2);
	assert_refused(&(struct reply){ .type = REPLY_NAME, .number = 1 }, sizeof(*names), 1);
	assert_refused(&(struct reply){ .type = UINT32_MAX }, sizeof(*names), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(texts_are_ended_and_cleaned),
		cmocka_unit_test(malformed_replies_end_the_channel),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
