/* SPDX-License-Identifier: MIT */
/* Builds the sentences of a verdict. */
#ifndef REPORT_VERDICT_PROSE_H
#define REPORT_VERDICT_PROSE_H

#include "base/units.h"
#include "pgstall/report/verdict/verdict.h"

/* Appends, with a space before it if it follows other text. What does not fit is cut. */
void prose_add(struct prose *prose, const char *format, ...) __attribute__((format(printf, 2, 3)));

void finding_retitle(struct finding *finding, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

static inline const char *plural(double count)
{
	return count > 0.5 && count < 1.5 ? "" : "s";
}

#endif
