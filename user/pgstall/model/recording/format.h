/* SPDX-License-Identifier: MIT */
/* What marks a file as a recording, and the fields of all that is not in a row table. */
#ifndef MODEL_RECORDING_FORMAT_H
#define MODEL_RECORDING_FORMAT_H

#include "pgstall/model/fields_json.h"

#define RECORDING_FORMAT "pgstall-recording"
#define RECORDING_SCHEMA 1
#define RECORDING_LINE_LIMIT (16 << 20)

/* Each describes the struct of that name, but for members that have no fixed size. */
extern const struct field interval_fields[], who_fields[], tag_count_fields[], unavailable_fields[],
	name_key_fields[];

#endif
