/* SPDX-License-Identifier: MIT */
/* What the samples found, as tables of the long text report. Each is left out if it is empty. */
#ifndef REPORT_TEXT_PROFILE_H
#define REPORT_TEXT_PROFILE_H

#include <stdio.h>

#include "pgstall/model/snapshot.h"

/* The functions that took most time on a CPU. */
void write_profile(FILE *out, const struct snapshot *snapshot, size_t top);

/* The locks that were held longest, with what their holders were doing. */
void write_holds(FILE *out, const struct snapshot *snapshot, size_t top);

#endif
