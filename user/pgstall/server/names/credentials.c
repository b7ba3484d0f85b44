// SPDX-License-Identifier: MIT
/* Keeps libpq's files in memory, where only this process can open them, as /proc/self/fd/N. */
#include "pgstall/server/names/credentials.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/util.h"

static const struct {
	const char *keyword, *in_home;
} files[LOGIN_FILE_COUNT] = {
	{ "passfile", ".pgpass" },
	{ "sslcert", ".postgresql/postgresql.crt" },
	{ "sslkey", ".postgresql/postgresql.key" },
	{ "sslrootcert", ".postgresql/root.crt" },
	{ "sslcrl", ".postgresql/root.crl" },
};

static bool variable_is_needed(const char *variable)
{
	static const char *const prefixes[] = { "PG", "SSL_CERT_", "OPENSSL_", "KRB5" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (!strncmp(variable, prefixes[i], strlen(prefixes[i])))
			return true;
	return false;
}

void credentials_clear_environment(void)
{
	char **kept = environ;

	for (char **variable = environ; *variable; variable++) {
		if (variable_is_needed(*variable))
			*kept++ = *variable;
		else
			explicit_bzero(*variable, strlen(*variable));
	}
	*kept = NULL;
	/* Without it libpq would look in the home of the server's owner. */
	setenv("HOME", "/dev/null", 1);
}

/* Leaves `copy` alone if there is no such file, since libpq knows whether that is an error. */
static int file_copy(const char *given, const char *home, const char *in_home, char **copy,
		     struct error *error)
{
	char path[PATH_MAX];
	struct stat status;
	ssize_t sent = -1;
	int from, to;

	if (given && given[0])
		snprintf(path, sizeof(path), "%s", given);
	else
		snprintf(path, sizeof(path), "%s/%s", home, in_home);
	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return 0;
	from = open(path, O_RDONLY | O_CLOEXEC);
	to = from < 0 ? -1 : memfd_create(in_home, MFD_CLOEXEC);
	/* libpq refuses secrets that others can read, except a key that root shares with a group.
	 */
	if (!status.st_uid && strstr(in_home, ".key"))
		status.st_mode &= ~S_IRGRP;
	if (to >= 0 && !fchmod(to, S_IRUSR | (status.st_mode & (S_IRWXG | S_IRWXO))))
		while ((sent = sendfile(to, from, NULL, INT_MAX)) > 0)
			;
	if (sent)
		return error_set(error, "cannot read %s for --dsn: %s; mend it or name another",
				 path, strerror(errno));
	close(from);
	if (asprintf(copy, "/proc/self/fd/%d", to) < 0)
		out_of_memory();
	return 0;
}

static const char *option_value(const PQconninfoOption *options, const char *keyword)
{
	for (; options && options->keyword; options++)
		if (!strcmp(options->keyword, keyword))
			return options->val;
	return NULL;
}

static int service_file_copy(const char *home, struct error *error)
{
	char *copy = NULL;

	if (file_copy(getenv("PGSERVICEFILE"), home, ".pg_service.conf", &copy, error))
		return -1;
	/* Older versions of libpq ignore HOME, and the owner's file must not choose the host. */
	setenv("PGSERVICEFILE", copy ?: "/dev/null", copy != NULL);
	free(copy);
	return 0;
}

int credentials_copy(struct login_target *target, const char *home, struct error *error)
{
	/* A DSN that is only a database's name does not parse, and sets nothing. */
	PQconninfoOption *given = libpq.PQconninfoParse(target->dsn, NULL), *defaults;
	const char *service = option_value(given, "service");
	int result = service_file_copy(home, error);

	/* The defaults are then those of the service, and after it of the environment. */
	if (service)
		setenv("PGSERVICE", service, 1);
	defaults = libpq.PQconndefaults();
	for (size_t i = 0; !result && i < ARRAY_SIZE(files); i++) {
		const char *keyword = files[i].keyword;

		target->files[i].keyword = keyword;
		result = file_copy(option_value(given, keyword) ?: option_value(defaults, keyword),
				   home, files[i].in_home, &target->files[i].path, error);
	}
	libpq.PQconninfoFree(defaults);
	libpq.PQconninfoFree(given);
	return result;
}
