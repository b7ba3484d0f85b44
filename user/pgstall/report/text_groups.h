/* SPDX-License-Identifier: MIT */
/* The text report's table for --by query, database, user, backend or caller. */
#ifndef REPORT_TEXT_GROUPS_H
#define REPORT_TEXT_GROUPS_H

#include <stdio.h>

#include "pgstall/model/snapshot.h"

void write_groups(FILE *out, const struct snapshot *snapshot, size_t top);

#endif
