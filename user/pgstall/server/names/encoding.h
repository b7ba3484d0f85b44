/* SPDX-License-Identifier: MIT */
/* Converts text from PostgreSQL's server encodings to UTF-8. */
#ifndef SERVER_NAMES_ENCODING_H
#define SERVER_NAMES_ENCODING_H

#include <stdbool.h>

bool encoding_is_utf8(const char *text);

/*
 * For the caller to free, and to clean. A character that has no equivalent becomes a stray byte,
 * and text in SQL_ASCII, which says nothing about its bytes, is left as it is.
 */
char *encoding_to_utf8(const char *text, const char *encoding);

#endif
