/* SPDX-License-Identifier: MIT */
/* How the text report describes one lock. */
#ifndef REPORT_TEXT_DETAIL_H
#define REPORT_TEXT_DETAIL_H

#include <stdio.h>

#include "pgstall/report/describe.h"

/* The length of one of a lock's waits, with its mark. */
struct cell format_wait(const struct snapshot *snapshot, const struct lock_row *row, double ns);

/* "sleeping 81% (pid 17442), preempted 14%": the greatest parts of its wait time that fit. */
struct label holders_label(const struct snapshot *snapshot, const struct lock_row *row,
			   int columns);

/* Its site, page or commonest tag, and its open waits. Empty if its name says all. */
struct label lock_about(const struct snapshot *snapshot, const struct lock_row *row);

/* Its holders in words, its cycles and its histogram. */
void write_lock_detail(FILE *out, const struct snapshot *snapshot, const struct lock_row *row);

#endif
