/* SPDX-License-Identifier: MIT */
/* The names under which a recording stores the members of each struct, for writing and reading. */
#ifndef MODEL_RECORDING_FIELDS_H
#define MODEL_RECORDING_FIELDS_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

#define RECORDING_FORMAT "pgstall-recording"
#define RECORDING_SCHEMA 1
#define RECORDING_LINE_LIMIT (16 << 20)

enum field_type {
	FIELD_COUNT, /* unsigned, of 32 or 64 bits */
	FIELD_ID,    /* 64 bits, any of which may be set */
	FIELD_REAL,
	FIELD_FLAG,
	FIELD_TEXT,
	FIELD_CHOICE, /* an enum, as one of `names` */
	FIELD_STRUCT, /* an object of `fields` */
	FIELD_ARRAY,  /* an object with one `fields[0]` for each of `names` */
};

/* A list of them ends with a NULL name. */
struct field {
	const char *name;
	enum field_type type;
	size_t offset, size;
	const struct field *fields;
	const char *const *names;
	size_t name_count;
};

/* Each is for the struct of that name, and covers what has a fixed size. */
extern const struct field interval_fields[], lock_key_fields[], lock_row_fields[], who_fields[],
	tag_count_fields[], table_row_fields[], section_fault_row_fields[], open_wait_fields[],
	unavailable_fields[], name_key_fields[];

/* Adds the members that are not 0 to `object`, and returns that. */
json_t *fields_store(json_t *object, const struct field *fields, const void *base);

/* Leaves what is absent as it was. Returns the name of a field that is not valid, or NULL. */
const char *fields_load(const json_t *object, const struct field *fields, void *base);

/* Its place among `names`, or -1. */
int choice_find(const json_t *value, const char *const *names, size_t count);

#endif
