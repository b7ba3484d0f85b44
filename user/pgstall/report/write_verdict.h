/* SPDX-License-Identifier: MIT */
/* The verdict that ends a report, as text and as JSON. */
#ifndef REPORT_WRITE_VERDICT_H
#define REPORT_WRITE_VERDICT_H

#include <jansson.h>
#include <stdio.h>

#include "pgstall/model/snapshot.h"

/* Both take a finished snapshot. The text begins with an empty line. */
void write_verdict(FILE *out, const struct snapshot *snapshot);
json_t *json_of_verdict(const struct snapshot *snapshot); /* a new reference */

#endif
