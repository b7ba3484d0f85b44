// SPDX-License-Identifier: MIT
/* Adds up structs by their lists of fields. */
#include "pgstall/model/fields.h"

const struct field number_element = { .type = FIELD_COUNT, .size = sizeof(uint64_t) };

static void value_add(const struct field *field, char *to, const char *from)
{
	uint64_t whole;
	double real;

	switch (field->type) {
	case FIELD_COUNT:
		whole = field_whole(field, to) + field_whole(field, from);
		if (field->size == sizeof(whole))
			memcpy(to, &whole, sizeof(whole));
		else
			memcpy(to, &whole, field->size);
		break;
	case FIELD_PEAK:
		if (field_whole(field, from) > field_whole(field, to))
			memcpy(to, from, field->size);
		break;
	case FIELD_REAL:
		real = field_real(to) + field_real(from);
		memcpy(to, &real, sizeof(real));
		break;
	case FIELD_STRUCT:
		fields_add(field->fields, to, from);
		break;
	case FIELD_HISTOGRAM:
		for (size_t at = 0; at < field->size; at += number_element.size)
			value_add(&number_element, to + at, from + at);
		break;
	case FIELD_ARRAY:
		for (size_t at = 0; at < field->size; at += field->fields->size)
			value_add(field->fields, to + at, from + at);
		break;
	default:
		break;
	}
}

void fields_add(const struct field *fields, void *to, const void *from)
{
	for (const struct field *field = fields; field->name; field++)
		value_add(field, (char *)to + field->offset, (const char *)from + field->offset);
}
