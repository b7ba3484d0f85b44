/* SPDX-License-Identifier: MIT */
/* How the text report describes one lock in full. */
#ifndef REPORT_TEXT_DETAIL_H
#define REPORT_TEXT_DETAIL_H

#include <stdio.h>

#include "pgstall/report/describe.h"

/* Its holders in words, its cycles and its histogram. */
void write_lock_detail(FILE *out, const struct snapshot *snapshot, const struct lock_row *row);

#endif
