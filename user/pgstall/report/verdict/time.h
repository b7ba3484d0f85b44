/* SPDX-License-Identifier: MIT */
/* The first half of a verdict: where the backends' time went, and which part limits the server. */
#ifndef REPORT_VERDICT_TIME_H
#define REPORT_VERDICT_TIME_H

#include "pgstall/report/verdict/verdict.h"

/* Fills in everything but the findings. */
void verdict_split_time(const struct snapshot *snapshot, struct verdict *verdict);

#endif
