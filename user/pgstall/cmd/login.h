/* SPDX-License-Identifier: MIT */
/* Puts the names that --dsn finds into snapshots. */
#ifndef CMD_LOGIN_H
#define CMD_LOGIN_H

#include "pgstall/model/snapshot.h"
#include "pgstall/server/names/names.h"

struct login {
	struct channel channel;
	bool started;	     /* `channel` is open, and not yet handed to `names` */
	struct names *names; /* NULL without --dsn */
	bool query_text;
};

/* Claims the capabilities that --dsn takes. */
void login_claim(void);

/* Starts the login process, unless `dsn` is NULL. It must come before the tracer is opened. */
int login_start(struct login *login, const char *dsn, pid_t postmaster, struct error *error);

/* Begins to look up names, if the login process was started, or goes on after a restart. */
int login_attach(struct login *login, const struct server *server, struct error *error);

void login_close(struct login *login);

/* Asks for what the snapshot will need, while the server can still answer. It does not wait. */
void login_ask(const struct login *login, const struct snapshot *snapshot);

/* Adds the names known so far; for the `last` report, after a short wait for the rest. */
void login_name(const struct login *login, struct snapshot *snapshot, bool last);

#endif
