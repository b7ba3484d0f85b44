// SPDX-License-Identifier: MIT
/* The calling thread's capabilities as masks, on libcap. */
#include "base/capabilities.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/util.h"

/* The kernel takes the broad one wherever it asks for one of the narrow ones. */
static const struct {
	uint64_t broad, narrow;
} stand_ins[] = {
	{ CAPABILITY(SYS_ADMIN),
	  CAPABILITY(BPF) | CAPABILITY(PERFMON) | CAPABILITY(CHECKPOINT_RESTORE) },
	{ CAPABILITY(DAC_OVERRIDE), CAPABILITY(DAC_READ_SEARCH) },
};

/* Removes the lowest from a set that is not empty, and returns its number. */
static cap_value_t set_take(uint64_t *set)
{
	cap_value_t number = __builtin_ctzll(*set);

	*set &= *set - 1;
	return number;
}

static cap_t state_read(void)
{
	cap_t state = cap_get_proc();

	if (!state)
		out_of_memory();
	return state;
}

static void state_clear(cap_t state, cap_flag_t flag, uint64_t set)
{
	while (set)
		cap_set_flag(state, flag, 1, &(cap_value_t){ set_take(&set) }, CAP_CLEAR);
}

uint64_t capabilities_held(void)
{
	cap_t state = state_read();
	cap_flag_value_t value;
	uint64_t held = 0;

	for (cap_value_t number = 0; number < cap_max_bits(); number++)
		if (!cap_get_flag(state, number, CAP_EFFECTIVE, &value) && value == CAP_SET)
			held |= 1ULL << number;
	cap_free(state);
	return held;
}

struct capability_names capabilities_name(uint64_t set)
{
	struct capability_names names = { "" };

	while (set) {
		size_t length = strlen(names.text);
		char *name = cap_to_name(set_take(&set));

		if (!name)
			out_of_memory();
		snprintf(names.text + length, sizeof(names.text) - length, "%s%s",
			 length ? " " : "", name);
		cap_free(name);
	}
	for (char *letter = names.text; *letter; letter++)
		*letter = (char)toupper(*letter);
	return names;
}

uint64_t capabilities_require(uint64_t set)
{
	uint64_t held = capabilities_held(), lacking = set & ~held;

	claims_add(set);
	for (size_t i = 0; i < ARRAY_SIZE(stand_ins); i++) {
		if (!(lacking & stand_ins[i].narrow) || !(held & stand_ins[i].broad))
			continue;
		claims_add(stand_ins[i].broad);
		lacking &= ~stand_ins[i].narrow;
	}
	return lacking;
}

bool capabilities_try_without(uint64_t set, bool (*attempt)(void))
{
	cap_t before = state_read(), during = state_read();
	bool result;

	state_clear(during, CAP_EFFECTIVE, set);
	result = !cap_set_proc(during) && attempt();
	cap_set_proc(before);
	cap_free(before);
	cap_free(during);
	return result;
}

int capabilities_change_user(uid_t uid, gid_t gid, struct error *error)
{
	cap_t state = state_read();
	int result = 0;

	/* Each of libcap's two calls empties the effective set. */
	if (cap_setgroups(gid, 0, NULL) || cap_setuid(uid) || cap_set_proc(state))
		result =
			error_set(error,
				  "cannot become user %u and group %u: %s; "
				  "run pgstall on the host, and allow setuid, setgid and setgroups",
				  uid, gid, strerror(errno));
	cap_free(state);
	return result;
}

int capabilities_keep(uint64_t set, struct error *error)
{
	cap_t state = state_read();
	int result = 0;

	/* That takes CAP_SETPCAP. Where it is lacking, no_new_privs does as much. */
	if (capabilities_held() & CAPABILITY(SETPCAP))
		for (uint64_t rest = ~set; rest;)
			cap_drop_bound(set_take(&rest));
	state_clear(state, CAP_EFFECTIVE, ~set);
	state_clear(state, CAP_PERMITTED, ~set);
	/* The ambient set, which a program that we run would get, goes with this one. */
	cap_clear_flag(state, CAP_INHERITABLE);
	if (cap_set_proc(state) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		result = error_set(error, "cannot give up privileges: %s; allow capset and prctl",
				   strerror(errno));
	cap_free(state);
	return result;
}

int capabilities_settle(struct error *error)
{
	return capabilities_keep(claims_all(), error);
}

int capabilities_settle_as_reader(struct error *error)
{
	capabilities_require(CAPABILITY(DAC_READ_SEARCH));
	/* What setcap grants for tracing must not open other users' recordings. */
	return capabilities_keep(getuid() ? 0 : claims_all(), error);
}
