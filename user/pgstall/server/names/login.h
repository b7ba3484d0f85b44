/* SPDX-License-Identifier: MIT */
/* Read-only connections through libpq, in which every step has a deadline. */
#ifndef SERVER_NAMES_LOGIN_H
#define SERVER_NAMES_LOGIN_H

#include <libpq-fe.h>
#include <stdint.h>

#include "base/error.h"

/* clang-format off */
#define LIBPQ_FUNCTIONS(X) \
	X(PQclear) X(PQconnectPoll) X(PQconnectStartParams) \
	X(PQconninfoFree) X(PQconninfoParse) X(PQconsumeInput) \
	X(PQerrorMessage) X(PQfinish) X(PQflush) \
	X(PQfreemem) X(PQgetResult) X(PQgetvalue) \
	X(PQisBusy) X(PQntuples) X(PQresultErrorField) \
	X(PQresultStatus) X(PQsendQuery) X(PQsetNoticeProcessor) \
	X(PQsetnonblocking) X(PQsocket) X(PQstatus) \
	X(PQconndefaults) X(PQmblen) X(pg_char_to_encoding)
/* clang-format on */

/* Filled by login_prepare(). */
extern struct libpq {
#define DECLARE(name) typeof(name) *(name);
	LIBPQ_FUNCTIONS(DECLARE)
#undef DECLARE
} libpq;

#define LOGIN_FILE_COUNT 5

/* Which server to reach, as whom, and how to know it. */
struct login_target {
	const char *dsn;
	struct {
		const char *keyword;
		char *path; /* overrides the DSN, unless NULL */
	} files[LOGIN_FILE_COUNT];
	char *invoker;	     /* the user who ran pgstall, if this process has become another */
	bool as_invoker;     /* the last login that succeeded was made as that user */
	uint64_t start_time; /* the postmaster's PgStartTime */
};

/* Loads libpq and checks the syntax of `dsn`. */
int login_prepare(const char *dsn, struct error *error);

/* To `database`, or to the DSN's own if that is NULL. NULL on failure. End it with PQfinish. */
PGconn *login_open(struct login_target *target, const char *database, struct error *error);

/* The rows of one SELECT, for PQclear. After a NULL the connection is of no further use. */
PGresult *login_select(PGconn *connection, const char *select, struct error *error);

#endif
