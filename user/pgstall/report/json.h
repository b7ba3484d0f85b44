/* SPDX-License-Identifier: MIT */
/* A JSON report's header and style, which other formats share. */
#ifndef REPORT_JSON_H
#define REPORT_JSON_H

#include <jansson.h>
#include <stdio.h>

#include "pgstall/model/snapshot.h"

/* Enough for microseconds in a day, and few enough to hide binary fractions. */
#define JSON_STYLE (JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(11))

/* Takes over the reference. */
void json_write_line(FILE *out, json_t *value);

/* All of a report but its rows and its verdict, as a new reference. */
json_t *json_of_header(const struct snapshot *snapshot);

#endif
