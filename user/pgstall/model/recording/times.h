/* SPDX-License-Identifier: MIT */
/* Times in a recording, as people type them. */
#ifndef MODEL_RECORDING_TIMES_H
#define MODEL_RECORDING_TIMES_H

#include <stdint.h>

#include "base/error.h"

/*
 * "90s" after `start_ns`; "14:05", the next time that the clock says so; or "2026-03-01 14:05:30",
 * with any of RFC 3339's trimmings. Without a zone it is UTC, as in reports. `option` is for the
 * message.
 */
int time_parse(const char *option, const char *text, uint64_t start_ns, uint64_t *ns,
	       struct error *error);

#endif
