/* SPDX-License-Identifier: MIT */
/* Text in memory, for a layout that must know its lines before it shows them. */
#ifndef REPORT_SHEET_H
#define REPORT_SHEET_H

#include <stdio.h>

/* Text is written to `out`, and then read as lines. */
struct sheet {
	FILE *out;
	char *text;
	size_t size;
	char **lines;
	int count;
};

FILE *sheet_open(struct sheet *sheet);

/* Ends the writing, and fills `lines`. Empty lines before the first text are dropped. */
void sheet_split(struct sheet *sheet);

void sheet_free(struct sheet *sheet);

#endif
