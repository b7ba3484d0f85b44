/* SPDX-License-Identifier: MIT */
/* The last step of a verdict: what limits the server. */
#ifndef REPORT_VERDICT_HEADLINE_H
#define REPORT_VERDICT_HEADLINE_H

#include "pgstall/report/verdict/verdict.h"

/* Fills in the bottleneck, the summary and the next step, from the parts and the findings. */
void verdict_headline(const struct snapshot *snapshot, struct verdict *verdict);

#endif
