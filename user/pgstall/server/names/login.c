// SPDX-License-Identifier: MIT
/* Loads libpq and drives its asynchronous calls, since its blocking ones can wait for ever. */
#include "pgstall/server/names/login.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/util.h"
#include "pgstall/server/names/sockets.h"

#define LIBPQ_SONAME "libpq.so.5"
#define FIXED_OPTIONS 4
#define CONNECT_NS (3 * NS_PER_S)
#define ANSWER_NS (3 * NS_PER_S) /* for a server that is too stuck to time out by itself */

/*
 * The settings are local, so that a pooler does not pass them on to another client. With this
 * search_path no name can resolve to a function or an operator that a user defined.
 */
#define TRANSACTION                                                                                \
	"BEGIN READ ONLY; SET LOCAL search_path = pg_catalog, pg_temp; "                           \
	"SET LOCAL statement_timeout = 2000; SET LOCAL lock_timeout = 200; SET LOCAL jit = off; "  \
	"SET LOCAL max_parallel_workers_per_gather = 0; %s; ROLLBACK"

#define NOT_IN_REPERTOIRE "22021"
#define UNTRANSLATABLE "22P05"

struct libpq libpq;

/* libpq's messages have several lines, and quote the server. */
static void fail_with(struct error *error, const char *doing, const char *message)
{
	error_set(error, "%s: %.*s", doing, (int)strcspn(message, "\n"), message);
	text_clean(error->text, sizeof(error->text), error->text, sizeof(error->text));
}

static int load_library(struct error *error)
{
	void *library = dlopen(LIBPQ_SONAME, RTLD_NOW);

	if (!library)
		return error_set(error, "--dsn needs libpq: %s; install libpq5", dlerror());
#define LOAD(name)                                                                                 \
	if (!(libpq.name = dlsym(library, #name)))                                                 \
		return error_set(error, "--dsn needs a newer libpq: %s lacks %s", LIBPQ_SONAME,    \
				 #name);
	LIBPQ_FUNCTIONS(LOAD)
#undef LOAD
	return 0;
}

int login_prepare(const char *dsn, struct error *error)
{
	PQconninfoOption *options;
	char *message = NULL;

	if (load_library(error))
		return -1;
	/* As for psql, anything else is the name of a database. */
	if (!strchr(dsn, '=') && !strstr(dsn, "://"))
		return 0;
	options = libpq.PQconninfoParse(dsn, &message);
	if (options) {
		libpq.PQconninfoFree(options);
		return 0;
	}
	fail_with(error, "--dsn must be like \"host=/run/postgresql user=postgres\"",
		  message ?: "out of memory");
	libpq.PQfreemem(message);
	error->usage = true;
	return -1;
}

static bool await_socket(PGconn *connection, short events, uint64_t deadline)
{
	struct pollfd socket = { .fd = libpq.PQsocket(connection), .events = events };
	uint64_t now;

	while ((now = clock_ns(CLOCK_MONOTONIC)) < deadline) {
		int ready = poll(&socket, 1, (deadline - now) / NS_PER_MS + 1);

		if (ready > 0 || (ready < 0 && errno != EINTR))
			return ready > 0;
	}
	return false;
}

/* By default libpq prints them, and the server chooses their bytes. */
static void ignore_notice(void *context, const char *message)
{
	(void)context;
	(void)message;
}

static const char *finish_connecting(PGconn *connection)
{
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + CONNECT_NS;
	PostgresPollingStatusType state = PGRES_POLLING_WRITING;

	libpq.PQsetNoticeProcessor(connection, ignore_notice, NULL);
	while (libpq.PQstatus(connection) != CONNECTION_BAD && state != PGRES_POLLING_FAILED) {
		if (state == PGRES_POLLING_OK && !libpq.PQsetnonblocking(connection, 1))
			return NULL;
		if (!await_socket(connection, state == PGRES_POLLING_READING ? POLLIN : POLLOUT,
				  deadline))
			return "the server did not answer in time";
		state = libpq.PQconnectPoll(connection);
	}
	return libpq.PQerrorMessage(connection);
}

/* A copy of the cluster has its system identifier too, but not the microsecond of its start. */
static bool is_target(PGconn *connection, const struct login_target *target, struct error *error)
{
	PGresult *rows = login_select(
		connection, "SELECT encode(timestamptz_send(pg_postmaster_start_time()), 'hex')",
		error);
	bool same;

	if (!rows)
		return false;
	same = libpq.PQntuples(rows) == 1 &&
	       strtoull(libpq.PQgetvalue(rows, 0, 0), NULL, 16) == target->start_time;
	libpq.PQclear(rows);
	if (!same)
		error_set(error, "--dsn reaches another cluster than the traced one; "
				 "check its host and port");
	return same;
}

static PGconn *start_connecting(const struct login_target *target, const char *database,
				bool as_invoker)
{
	/*
	 * Only the first dbname is expanded, so a database's name is never taken for a DSN. To a
	 * client in SQL_ASCII the server sends its bytes without converting or checking them.
	 */
	const char *keywords[FIXED_OPTIONS + LOGIN_FILE_COUNT + 1] = { "fallback_application_name",
								       "dbname", "dbname",
								       "client_encoding" };
	const char *values[ARRAY_SIZE(keywords)] = { "pgstall", target->dsn, database,
						     "SQL_ASCII" };
	/* The role is by default named after the user, and libpq would take that to be the owner.
	 */
	bool name_role = as_invoker && !getenv("PGUSER");
	PGconn *connection;

	for (size_t i = 0; i < LOGIN_FILE_COUNT; i++) {
		keywords[FIXED_OPTIONS + i] = target->files[i].keyword;
		values[FIXED_OPTIONS + i] = target->files[i].path;
	}
	sockets_choose(as_invoker);
	if (name_role)
		setenv("PGUSER", target->invoker, 1);
	connection = libpq.PQconnectStartParams(keywords, values, true);
	if (name_role)
		unsetenv("PGUSER");
	if (!connection)
		out_of_memory();
	return connection;
}

/* After a refusal it tries as the other user, who then comes first for as long as that works. */
static PGconn *log_in(struct login_target *target, const char *database, struct error *error)
{
	PGconn *connection = start_connecting(target, database, target->as_invoker);
	const char *problem = finish_connecting(connection);
	bool refused = libpq.PQstatus(connection) == CONNECTION_BAD;

	if (!problem)
		return connection;
	error_set(error, "cannot log in: %.*s%s", (int)strcspn(problem, "\n"), problem,
		  !refused ? ""
		  : target->invoker
			  ? "; check --dsn and pg_hba.conf"
			  : "; check --dsn and pg_hba.conf, or use sudo to be the server's owner");
	libpq.PQfinish(connection);
	if (!refused || !target->invoker)
		return NULL;
	connection = start_connecting(target, database, !target->as_invoker);
	if (finish_connecting(connection)) {
		libpq.PQfinish(connection);
		return NULL;
	}
	target->as_invoker = !target->as_invoker;
	return connection;
}

PGconn *login_open(struct login_target *target, const char *database, struct error *error)
{
	/* A refusal that the second try makes good must not replace the batch's earlier error. */
	struct error refusal;
	PGconn *connection = log_in(target, database, &refusal);

	if (!connection)
		*error = refusal;
	else if (is_target(connection, target, error))
		return connection;
	libpq.PQfinish(connection);
	return NULL;
}

/* NULL once PQgetResult would not block. */
static const char *await_result(PGconn *connection, uint64_t deadline)
{
	int unsent;

	while ((unsent = libpq.PQflush(connection)) > 0 || libpq.PQisBusy(connection)) {
		if (unsent >= 0 &&
		    !await_socket(connection, unsent ? POLLIN | POLLOUT : POLLIN, deadline))
			return "the server did not answer in time";
		if (unsent < 0 || !libpq.PQconsumeInput(connection))
			return libpq.PQerrorMessage(connection);
	}
	return NULL;
}

/* Only pg_stat_statements still converts: all its texts, to the encoding of our database. */
static bool is_encoding_error(const PGresult *result)
{
	const char *state = libpq.PQresultErrorField(result, PG_DIAG_SQLSTATE) ?: "";

	return !strcmp(state, NOT_IN_REPERTOIRE) || !strcmp(state, UNTRANSLATABLE);
}

PGresult *login_select(PGconn *connection, const char *select, struct error *error)
{
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + ANSWER_NS;
	PGresult *rows = NULL, *result = NULL;
	const char *problem = NULL;
	char *text;

	if (asprintf(&text, TRANSACTION, select) < 0)
		out_of_memory();
	if (!libpq.PQsendQuery(connection, text))
		problem = libpq.PQerrorMessage(connection);
	free(text);
	while (!problem && !(problem = await_result(connection, deadline)) &&
	       (result = libpq.PQgetResult(connection))) {
		ExecStatusType status = libpq.PQresultStatus(result);

		if (status == PGRES_TUPLES_OK && !rows)
			rows = result;
		else if (status == PGRES_COMMAND_OK)
			libpq.PQclear(result);
		else
			problem = libpq.PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY)
					  ?: libpq.PQerrorMessage(connection);
		if (!problem)
			result = NULL;
	}
	if (!problem && rows)
		return rows;
	fail_with(error, "cannot look up names", problem ?: "the server sent no rows");
	if (is_encoding_error(result))
		fail_with(error,
			  "pg_stat_statements cannot convert a text from another database; "
			  "reset it, or name an SQL_ASCII database in --dsn",
			  libpq.PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) ?: "");
	libpq.PQclear(result);
	libpq.PQclear(rows);
	return NULL;
}
