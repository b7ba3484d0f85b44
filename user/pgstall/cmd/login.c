// SPDX-License-Identifier: MIT
/* Carries names from the resolver to a snapshot. */
#include "pgstall/cmd/login.h"

#include "base/capabilities.h"
#include "base/util.h"
#include "pgstall/model/labels.h"

#define LAST_WAIT_NS NS_PER_S

struct naming {
	const struct login *login;
	struct snapshot *snapshot; /* NULL: only ask */
};

void login_claim(void)
{
	/* The first is for a socket that unix_socket_permissions closes to other users. */
	claims_add(CAPABILITY(DAC_OVERRIDE) | CHANGING_USER);
}

int login_start(struct login *login, const char *dsn, pid_t postmaster, struct error *error)
{
	if (!dsn)
		return 0;
	if (channel_open(&login->channel, dsn, postmaster, error))
		return -1;
	login->started = true;
	return capabilities_keep(claims_all() & ~CHANGING_USER, error);
}

int login_attach(struct login *login, const struct server *server, struct error *error)
{
	if (login->names)
		names_follow(login->names, server);
	if (!login->started)
		return 0;
	login->started = false;
	login->names = names_open(&login->channel, server, error);
	return login->names ? 0 : -1;
}

void login_close(struct login *login)
{
	if (login->started)
		channel_close(&login->channel);
	names_close(login->names);
}

static void name_key(const struct name_key *key, void *context)
{
	const struct naming *naming = context;
	char name[NAMES_TEXT_SIZE];

	if (key->kind == NAME_CACHED_FILE ||
	    (key->kind == NAME_QUERY && !naming->login->query_text))
		return;
	/* A relation's name may have come from a backend's memory, and so lack its schema. */
	if (key->kind != NAME_RELATION && naming->snapshot && snapshot_name(naming->snapshot, *key))
		return;
	if (names_get(naming->login->names, key, name, sizeof(name)) && naming->snapshot)
		snapshot_set_name(naming->snapshot, key, name);
}

void login_ask(const struct login *login, const struct snapshot *snapshot)
{
	if (login->names)
		snapshot_each_name_key(snapshot, name_key, &(struct naming){ login, NULL });
}

void login_name(const struct login *login, struct snapshot *snapshot, bool last)
{
	char reason[sizeof(snapshot->conditions.unavailable->reason)];

	if (!login->names)
		return;
	if (last) {
		login_ask(login, snapshot);
		names_wait(login->names, LAST_WAIT_NS);
	}
	snapshot_each_name_key(snapshot, name_key, &(struct naming){ login, snapshot });
	if (names_problem(login->names, reason, sizeof(reason)))
		conditions_lack(&snapshot->conditions, "names", reason);
}
