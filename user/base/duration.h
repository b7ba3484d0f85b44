/* SPDX-License-Identifier: MIT */
/* Durations as people type them. */
#ifndef BASE_DURATION_H
#define BASE_DURATION_H

#include <stdint.h>

#include "base/error.h"

/* "10", "10s", "1.5 min", "500ms", "1h30m". It must be positive. `option` is for the message. */
int duration_parse(const char *option, const char *text, uint64_t *ns, struct error *error);

#endif
