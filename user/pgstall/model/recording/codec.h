/* SPDX-License-Identifier: MIT */
/* An interval as a line of a recording, and back. docs/recording.md describes the format. */
#ifndef MODEL_RECORDING_CODEC_H
#define MODEL_RECORDING_CODEC_H

#include "pgstall/model/recording/format.h"
#include "pgstall/model/recording/interval.h"

/* `index` numbers its first recorded interval within the file. Returns a new reference. */
json_t *interval_encode(const struct interval *interval, uint64_t index);

/* Returns the name of a field that is not valid, or NULL. The caller clears `interval` anyway. */
const char *interval_decode(const json_t *line, struct interval *interval);

#endif
