/* SPDX-License-Identifier: MIT */
/* The rows of a JSON report, which CSV and the HTML page are made of too. */
#ifndef REPORT_JSON_ROWS_H
#define REPORT_JSON_ROWS_H

#include <jansson.h>

#include "pgstall/model/snapshot.h"

/* Each returns a new reference. */
json_t *json_of_row(const struct snapshot *snapshot, const struct row_table *table,
		    const void *row);
json_t *json_of_key(const struct snapshot *snapshot, const struct lock_key *key);
json_t *json_of_lock(const struct snapshot *snapshot, const struct lock_row *row);
json_t *json_of_table(const struct snapshot *snapshot, const struct table_row *row);

/* Adds the part of `who` by which the snapshot is grouped. */
void object_set_who(json_t *object, const struct snapshot *snapshot, const struct who *who);

#endif
