/* SPDX-License-Identifier: MIT */
/* The page's tables of wait events, blocking sessions, statements and sessions. */
#ifndef REPORT_HTML_ACTIVITY_TABLES_H
#define REPORT_HTML_ACTIVITY_TABLES_H

#include <jansson.h>

#include "pgstall/model/snapshot.h"

/* An object with a list for each. One that was not measured is empty. Returns a new reference. */
json_t *json_of_activity_tables(const struct snapshot *snapshot);

#endif
