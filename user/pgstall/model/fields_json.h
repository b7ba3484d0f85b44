/* SPDX-License-Identifier: MIT */
/* Moves structs to and from JSON, by their lists of fields. */
#ifndef MODEL_FIELDS_JSON_H
#define MODEL_FIELDS_JSON_H

#include <jansson.h>

#include "pgstall/model/fields.h"

/* For a recording: adds the members that are not 0 to `object`, and returns `object`. */
json_t *fields_store(json_t *object, const struct field *fields, const void *base);

/* For a report: adds every member to `object`, and returns `object`. */
json_t *fields_report(json_t *object, const struct field *fields, const void *base);

/*
 * Reads what fields_store() wrote. A member that `object` lacks keeps its value. Returns the name
 * of a field that is not valid, or NULL.
 */
const char *fields_load(const json_t *object, const struct field *fields, void *base);

/* The index of a JSON string among `names`, or -1. */
int choice_find(const json_t *value, const char *const *names, size_t count);

#endif
