/* SPDX-License-Identifier: MIT */
/* Reads the small files of a data directory, whose owner may have put anything in their place. */
#ifndef SERVER_DATADIR_H
#define SERVER_DATADIR_H

/*
 * The positive number that is the whole first line of a regular file, as in postmaster.pid and
 * PG_VERSION. 0 if there is no such file, and -1 if it is anything else.
 */
int datadir_number(int dir_fd, const char *name);

#endif
