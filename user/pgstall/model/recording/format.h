/* SPDX-License-Identifier: MIT */
/* What marks a file as a recording, and the fields of all that is not in a row table. */
#ifndef MODEL_RECORDING_FORMAT_H
#define MODEL_RECORDING_FORMAT_H

#include <stdbool.h>

#include "pgstall/model/fields_json.h"

#define RECORDING_FORMAT "pgstall-recording"
#define RECORDING_SCHEMA 1

/* Estimates and perf counts are the only fractions, and neither is good to more digits. */
#define RECORDING_STYLE (JSON_COMPACT | JSON_REAL_PRECISION(12))

/* A parsed value takes up to 130 bytes however short its text, so a line has a limit of each. */
#define RECORDING_LINE_BYTES (8 << 20)
#define RECORDING_LINE_VALUES 1000000

/* The first release wrote lines up to this long. A reader can pass over its roll-ups. */
#define RECORDING_ROLLUP_BYTES (16 << 20)

/* Whether a line is within both limits, without parsing it. */
bool line_fits(const char *text, size_t length);

/* Each describes the struct of that name, but for members that have no fixed size. */
extern const struct field interval_fields[], who_fields[], tag_count_fields[], unavailable_fields[],
	name_key_fields[], origin_fields[];

#endif
