/* SPDX-License-Identifier: MIT */
/* Text for the page to unpack when it needs it: deflated, and then in base64. */
#ifndef REPORT_HTML_PACK_H
#define REPORT_HTML_PACK_H

#include <jansson.h>
#include <stdio.h>

struct pack {
	FILE *out;
	char *text;
	size_t size;
};

/* Returns the stream for the text, which pack_close() turns into a new JSON string. */
FILE *pack_open(struct pack *pack);
json_t *pack_close(struct pack *pack);

/* The same for a JSON value, as text with the digits that a recording has. */
json_t *pack_json(const json_t *value);

/* A JSON number with the digits that a chart can show, or null; and then `after`. */
void pack_number(FILE *out, double value, const char *after);

/* The caller frees it. */
char *base64_of(const unsigned char *bytes, size_t size);

#endif
