/* SPDX-License-Identifier: MIT */
/* Numbers and names as short text for people. NAN becomes "n/a". */
#ifndef BASE_UNITS_H
#define BASE_UNITS_H

#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#define TEXT_COLUMNS 100

/* Returned by value, so that several can be arguments of one call. */
struct cell {
	char text[40];
};

struct cell format_ns(double ns);	 /* "1.25ms": at most 6 characters */
struct cell format_count(double count);	 /* "12345", "123k": at most 5 */
struct cell format_share(double share);	 /* "0.4%", "82%" */
struct cell format_instant(uint64_t ns); /* RFC 3339, in UTC */

/* "812", or "812 (7 inside)" for a process that has another pid in its container. */
struct cell format_pid(pid_t pid, pid_t inner_pid);

/* The cell with a mark before it, unless it is "n/a". */
struct cell format_marked(const char *mark, struct cell cell);

/* The width that paragraphs and histograms keep to; TEXT_COLUMNS until it is set. */
void text_set_columns(int columns);
int text_columns(void);

/* Writes clean UTF-8 in exactly `columns` columns of a terminal: padded, or cut with "..". */
void write_fitted(FILE *out, const char *text, int columns);

/* Says how many rows of a table were cut, if any were. */
void write_omitted(FILE *out, size_t count, size_t shown);

/* Writes a paragraph in lines that fit text_columns(), each indented. */
void write_wrapped(FILE *out, int indent, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

#endif
