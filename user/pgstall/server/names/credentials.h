/* SPDX-License-Identifier: MIT */
/* Carries the invoking user's libpq files and variables into a process of another user. */
#ifndef SERVER_NAMES_CREDENTIALS_H
#define SERVER_NAMES_CREDENTIALS_H

#include "pgstall/server/names/login.h"

/* Wipes from memory every variable that is not for libpq, OpenSSL or Kerberos. */
void credentials_clear_environment(void);

/*
 * Copies into memory the files that libpq would read for a user with this `home`, and points
 * `target` at the copies. Call it after login_prepare(), while those files can still be read.
 */
int credentials_copy(struct login_target *target, const char *home, struct error *error);

#endif
