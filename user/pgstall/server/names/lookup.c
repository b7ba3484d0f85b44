// SPDX-License-Identifier: MIT
/* The queries behind each kind of name. None of them locks a user's relation. */
#include "pgstall/server/names/lookup.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "pgstall/server/names/encoding.h"
#include "pgstall/server/names/names.h"

#define RELATION_NAME                                                                              \
	"SELECT n, CASE WHEN nspname IN ('public', 'pg_catalog') THEN quote_ident(relname) "       \
	"ELSE format('%I.%I', nspname, relname) END, getdatabaseencoding() "                       \
	"FROM wanted, pg_class c JOIN pg_namespace s ON s.oid = relnamespace WHERE c.oid = "

/* In an SQL_ASCII database, pg_stat_statements leaves each text in its own database's encoding. */
#define QUERY_ENCODING                                                                             \
	"CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN (SELECT pg_encoding_to_char(encoding) "  \
	"FROM pg_database WHERE oid = dbid) ELSE getdatabaseencoding() END"

/* Each gives n, a name and its encoding for rows of wanted(n, id, tablespace). */
static const char *const selects[NAME_KIND_COUNT] = {
	[NAME_DATABASE] = "SELECT n, datname, getdatabaseencoding() "
			  "FROM wanted JOIN pg_database ON oid = id::oid",
	[NAME_USER] = "SELECT n, rolname, getdatabaseencoding() "
		      "FROM wanted JOIN pg_roles ON oid = id::oid",
	[NAME_RELATION] = RELATION_NAME "id::oid",
	[NAME_RELFILENODE] = RELATION_NAME "pg_filenode_relation(tablespace::oid, id::oid)",
	/* The schema of the function follows. */
	[NAME_QUERY] =
		"SELECT DISTINCT ON (n) n, left(query, 4096), " QUERY_ENCODING " FROM wanted JOIN ",
};

/* Only a superuser can define a function in C, so this is not something that a user planted. */
#define STATEMENTS_SCHEMA                                                                          \
	"SELECT quote_ident(nspname) FROM pg_proc JOIN pg_namespace s ON s.oid = pronamespace "    \
	"WHERE proname = 'pg_stat_statements' AND probin LIKE '%pg_stat_statements' "              \
	"AND proargtypes = '16' AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'c')"

struct batch {
	struct login_target *target;
	struct lookup *lookups;
	size_t count;
	struct error *error;
};

static bool is_relation(const struct name_key *key)
{
	return key->kind == NAME_RELATION || key->kind == NAME_RELFILENODE;
}

/* Whether it is of this kind and must be asked in this database; 0 is the DSN's own. */
static bool belongs(const struct lookup *lookup, enum name_kind kind, uint32_t database)
{
	return lookup->key.kind == kind &&
	       (is_relation(&lookup->key) ? lookup->key.database : 0) == database;
}

static bool any_belongs(const struct batch *batch, enum name_kind kind, uint32_t database)
{
	for (size_t i = 0; i < batch->count; i++)
		if (belongs(&batch->lookups[i], kind, database))
			return true;
	return false;
}

/* A query's line breaks and indentation become single spaces. */
static char *one_line(const char *text)
{
	char line[NAMES_TEXT_SIZE + sizeof(uint32_t)], *copy;
	size_t length = 0;

	for (; *text && length < sizeof(line); text++) {
		if (!isspace((unsigned char)*text))
			line[length++] = *text;
		else if (length && text[1] && !isspace((unsigned char)text[1]))
			line[length++] = ' ';
	}
	text_clean(line, NAMES_TEXT_SIZE, line, length);
	copy = strdup(line);
	if (!copy)
		out_of_memory();
	return copy;
}

static char *name_decode(enum name_kind kind, const char *bytes, const char *encoding)
{
	/* A shared catalog has a name in the encoding of whichever database it was written from. */
	bool shared = kind == NAME_DATABASE || kind == NAME_USER;
	char *text = encoding_to_utf8(bytes, shared && encoding_is_utf8(bytes) ? "UTF8" : encoding);
	char *name = one_line(text);

	free(text);
	return name;
}

static char *compose(const struct batch *batch, enum name_kind kind, uint32_t database,
		     const char *schema)
{
	const char *before = "WITH wanted(n, id, tablespace) AS (VALUES ";
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		out_of_memory();
	for (size_t i = 0; i < batch->count; i++) {
		const struct name_key *key = &batch->lookups[i].key;

		if (!belongs(&batch->lookups[i], kind, database))
			continue;
		fprintf(out, "%s(%zu, '%" PRId64 "'::int8, %" PRIu32 ")", before, i,
			(int64_t)key->id, (uint32_t)key->tablespace);
		before = ", ";
	}
	fprintf(out, ") %s", selects[kind]);
	if (schema)
		fprintf(out, "%s.pg_stat_statements(true) ON queryid = id", schema);
	if (fclose(out))
		out_of_memory();
	return text;
}

static bool ask(const struct batch *batch, PGconn *connection, enum name_kind kind,
		uint32_t database, const char *schema)
{
	PGresult *rows;
	char *select;

	if (!any_belongs(batch, kind, database))
		return true;
	select = compose(batch, kind, database, schema);
	rows = login_select(connection, select, batch->error);
	free(select);
	if (!rows)
		return false;
	for (size_t i = 0; i < batch->count; i++)
		batch->lookups[i].answered |= belongs(&batch->lookups[i], kind, database);
	for (int row = 0; row < libpq.PQntuples(rows); row++) {
		size_t n = strtoul(libpq.PQgetvalue(rows, row, 0), NULL, 10);
		const char *name = libpq.PQgetvalue(rows, row, 1);

		if (n < batch->count && name && name[0] && !batch->lookups[n].name)
			batch->lookups[n].name =
				name_decode(kind, name, libpq.PQgetvalue(rows, row, 2) ?: "");
	}
	libpq.PQclear(rows);
	return true;
}

static bool ask_relations(const struct batch *batch, PGconn *connection, uint32_t database)
{
	return ask(batch, connection, NAME_RELATION, database, NULL) &&
	       ask(batch, connection, NAME_RELFILENODE, database, NULL);
}

/* A pooler may send a name to any database, where the same numbers mean other relations. */
static bool is_database(PGconn *connection, uint32_t database, struct error *error)
{
	PGresult *rows = login_select(
		connection, "SELECT oid FROM pg_database WHERE datname = current_database()",
		error);
	bool same = rows && libpq.PQntuples(rows) &&
		    strtoul(libpq.PQgetvalue(rows, 0, 0), NULL, 10) == database;

	if (rows && !same)
		error_set(error,
			  "the name of database %u leads to another; connect without a pooler",
			  database);
	libpq.PQclear(rows);
	return same;
}

/* Returns whether `home` is still of use. */
static bool ask_in_database(const struct batch *batch, PGconn *home, uint32_t database)
{
	PGconn *other = NULL;
	bool usable = true;
	char select[128];
	PGresult *rows;

	snprintf(select, sizeof(select),
		 "SELECT datname, datname = current_database() FROM pg_database WHERE oid = '%u'",
		 database);
	rows = login_select(home, select, batch->error);
	if (!rows)
		return false;
	if (!libpq.PQntuples(rows)) {
		/* It has been dropped, and its relations with it. */
		for (size_t i = 0; i < batch->count; i++)
			batch->lookups[i].answered |= is_relation(&batch->lookups[i].key) &&
						      batch->lookups[i].key.database == database;
	} else if (!strcmp(libpq.PQgetvalue(rows, 0, 1) ?: "", "t")) {
		usable = ask_relations(batch, home, database);
	} else {
		other = login_open(batch->target, libpq.PQgetvalue(rows, 0, 0), batch->error);
	}
	if (other && is_database(other, database, batch->error))
		ask_relations(batch, other, database);
	libpq.PQfinish(other);
	libpq.PQclear(rows);
	return usable;
}

static bool is_first_of_database(const struct batch *batch, size_t index)
{
	const struct name_key *key = &batch->lookups[index].key;

	for (size_t i = 0; i < index; i++)
		if (is_relation(&batch->lookups[i].key) &&
		    batch->lookups[i].key.database == key->database)
			return false;
	return is_relation(key) && key->database;
}

static void ask_query_texts(const struct batch *batch, PGconn *home)
{
	PGresult *rows = login_select(home, STATEMENTS_SCHEMA, batch->error);

	if (rows && libpq.PQntuples(rows))
		ask(batch, home, NAME_QUERY, 0, libpq.PQgetvalue(rows, 0, 0));
	else if (rows)
		error_set(batch->error, "query texts need pg_stat_statements in the database of "
					"--dsn; run CREATE EXTENSION there, or name another");
	libpq.PQclear(rows);
}

int lookup_run(struct login_target *target, struct lookup *lookups, size_t count,
	       struct error *error)
{
	const struct batch batch = { target, lookups, count, error };
	PGconn *home = login_open(target, NULL, error);
	bool usable = home && ask(&batch, home, NAME_DATABASE, 0, NULL) &&
		      ask(&batch, home, NAME_USER, 0, NULL) && ask_relations(&batch, home, 0);

	for (size_t i = 0; usable && i < count; i++)
		if (is_first_of_database(&batch, i))
			usable = ask_in_database(&batch, home, lookups[i].key.database);
	if (usable && any_belongs(&batch, NAME_QUERY, 0))
		ask_query_texts(&batch, home);
	libpq.PQfinish(home);

	for (size_t i = 0; i < count; i++)
		if (!lookups[i].answered)
			return -1;
	return 0;
}
