// SPDX-License-Identifier: MIT
/*
 * Keeps the static executable from loading the host's libraries. They would bring a second glibc,
 * of another version, into the process.
 */
#include <nss.h>
#include <stddef.h>

#include "base/error.h"

/* Users and groups then come from /etc alone, by code that is part of glibc. */
__attribute__((constructor)) static void names_from_files(void)
{
	__nss_configure_lookup("passwd", "files");
	__nss_configure_lookup("group", "files");
	__nss_configure_lookup("initgroups", "files");
}

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the linker names them.
 */
void *__wrap___libc_dlopen_mode(const char *name, int mode);
int __wrap_login_prepare(const char *dsn, struct error *error);

/* glibc loads its own modules through this, such as the converter for a locale that is not UTF-8.
 */
void *__wrap___libc_dlopen_mode(const char *name, int mode)
{
	(void)name;
	(void)mode;
	return NULL;
}

int __wrap_login_prepare(const char *dsn, struct error *error)
{
	(void)dsn;
	return error_usage(
		error,
		"--dsn needs libpq, which this statically linked pgstall cannot load; omit --dsn, or install a package");
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */
