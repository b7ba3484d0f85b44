/* SPDX-License-Identifier: MIT */
/* Reduces the text of a statement to what all runs of it share. */
#ifndef SERVER_STATEMENT_TEXT_H
#define SERVER_STATEMENT_TEXT_H

#include <stddef.h>

/*
 * Drops comments and needless space, and writes "?" for each constant and "?..." for a list of
 * them. `raw` may have been cut anywhere. The result is cut to fit, and has yet to be cleaned.
 */
void statement_normalise(const char *raw, char *text, size_t size);

/* The command that a normalised text starts with, such as "UPDATE"; or "". It is never the text. */
const char *statement_command(const char *text);

#endif
