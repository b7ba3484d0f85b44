/* SPDX-License-Identifier: MIT */
/* Lists the members of a struct by name and type, so that one piece of code can handle any. */
#ifndef MODEL_FIELDS_H
#define MODEL_FIELDS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum field_type {
	FIELD_COUNT, /* unsigned, of 32 or 64 bits */
	FIELD_PEAK,  /* a count of which a sum keeps the greatest */
	FIELD_PID,   /* 0 if there is none */
	FIELD_ID,    /* 64 bits, any of which may be set; 0 if there is none */
	FIELD_REAL,
	FIELD_FLAG,
	FIELD_TEXT,
	FIELD_CHOICE,	 /* an enum, as one of `names`; a NULL name stands for none */
	FIELD_STRUCT,	 /* an object of `fields` */
	FIELD_HISTOGRAM, /* uint64_t[HISTOGRAM_BUCKETS] */
	FIELD_ARRAY,	 /* an object with one `fields[0]` for each of `names` */
};

/* A list of fields ends with a NULL name. Recordings use the names, so none may ever change. */
struct field {
	const char *name;
	enum field_type type;
	size_t offset, size;
	const struct field *fields;
	const char *const *names;
	size_t name_count;
};

/* The element of an array of uint64_t. */
extern const struct field number_element;

/* On a little-endian machine, a member of any size is the first bytes of a uint64_t. */
static inline uint64_t field_whole(const struct field *field, const char *member)
{
	uint64_t value = 0;

	/* A copy of a constant size needs no call, and nearly every member has this one. */
	if (field->size == sizeof(value))
		memcpy(&value, member, sizeof(value));
	else
		memcpy(&value, member, field->size);
	return value;
}

static inline double field_real(const char *member)
{
	double value;

	memcpy(&value, member, sizeof(value));
	return value;
}

/* Adds the counts and reals of one struct to those of another, and keeps the greater peaks. */
void fields_add(const struct field *fields, void *to, const void *from);

#endif
