/* SPDX-License-Identifier: MIT */
/* Writes who holds and who waits right now. */
#ifndef REPORT_BLOCKERS_H
#define REPORT_BLOCKERS_H

#include <stdio.h>

#include "pgstall/model/blockers.h"

void blockers_write_text(FILE *out, const struct blockers *blockers);
void blockers_write_json(FILE *out, const struct blockers *blockers);

#endif
