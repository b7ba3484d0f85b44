/* SPDX-License-Identifier: MIT */
/* The parts of a JSON report, for formats that are made of the same fields. */
#ifndef REPORT_JSON_H
#define REPORT_JSON_H

#include <jansson.h>
#include <stdio.h>

#include "pgstall/model/snapshot.h"

/* Enough for microseconds in a day, and few enough to hide binary fractions. */
#define JSON_STYLE (JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(11))

/* Takes over the reference. */
void json_write_line(FILE *out, json_t *value);

/* Each returns a new reference. */
json_t *json_of_header(const struct snapshot *snapshot); /* all but the lists of rows */
json_t *json_of_key(const struct snapshot *snapshot, const struct lock_key *key);
json_t *json_of_lock(const struct snapshot *snapshot, const struct lock_row *row);
json_t *json_of_table(const struct snapshot *snapshot, const struct table_row *row);

#endif
