// SPDX-License-Identifier: MIT
/* Stores, reports and loads each type of field. */
#include "pgstall/model/fields_json.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/text.h"
#include "pgstall/model/histogram.h"
#include "pgstall/model/json_build.h"

/* Far above any real figure, and low enough that no sum or ratio of them is infinite. */
#define LARGEST_REAL 1e18
#define SMALLEST_REAL 1e-18

#define LONGEST_TEXT 256

static json_t *unless_empty(json_t *object)
{
	if (json_object_size(object))
		return object;
	json_decref(object);
	return NULL;
}

/* Returns NULL for a member that is 0 or empty, which a recording leaves out. */
static json_t *value_store(const struct field *field, const char *member)
{
	char text[LONGEST_TEXT];
	json_t *object;

	switch (field->type) {
	case FIELD_COUNT:
	case FIELD_PEAK:
	case FIELD_PID:
	case FIELD_ID:
		if (!field_whole(field, member))
			return NULL;
		return json_of_count(field_whole(field, member));
	case FIELD_REAL:
		return field_real(member) != 0 ? json_real(field_real(member)) : NULL;
	case FIELD_FLAG:
		return field_whole(field, member) ? json_true() : NULL;
	case FIELD_TEXT:
		/* Cutting a text to size can have split a character. */
		text_clean(text, sizeof(text), member, field->size);
		return text[0] ? json_string(text) : NULL;
	case FIELD_CHOICE:
		return json_string(field->names[field_whole(field, member)]);
	case FIELD_HISTOGRAM:
		return histogram_store((const uint64_t *)member);
	case FIELD_STRUCT:
		return unless_empty(fields_store(json_object(), field->fields, member));
	default:
		object = json_object();
		for (size_t i = 0; i < field->name_count; i++)
			if (field->names[i])
				object_put(object, field->names[i],
					   value_store(field->fields,
						       member + i * field->fields->size));
		return unless_empty(object);
	}
}

json_t *fields_store(json_t *object, const struct field *fields, const void *base)
{
	for (const struct field *field = fields; field->name; field++)
		object_put(object, field->name,
			   value_store(field, (const char *)base + field->offset));
	return object;
}

static json_t *value_report(const struct field *field, const char *member)
{
	json_t *object;

	switch (field->type) {
	case FIELD_COUNT:
	case FIELD_PEAK:
		return json_of_count(field_whole(field, member));
	case FIELD_PID:
		return json_of_pid((int)field_whole(field, member));
	case FIELD_REAL:
		return json_of_fraction(field_real(member));
	case FIELD_FLAG:
		return json_boolean(field_whole(field, member));
	case FIELD_HISTOGRAM:
		return histogram_report((const uint64_t *)member);
	case FIELD_STRUCT:
		return fields_report(json_object(), field->fields, member);
	case FIELD_ARRAY:
		object = json_object();
		for (size_t i = 0; i < field->name_count; i++)
			if (field->names[i])
				object_set(object, field->names[i],
					   value_report(field->fields,
							member + i * field->fields->size));
		return object;
	default:
		return value_store(field, member) ?: json_null();
	}
}

json_t *fields_report(json_t *object, const struct field *fields, const void *base)
{
	for (const struct field *field = fields; field->name; field++)
		object_set(object, field->name,
			   value_report(field, (const char *)base + field->offset));
	return object;
}

int choice_find(const json_t *value, const char *const *names, size_t count)
{
	for (size_t i = 0; json_is_string(value) && i < count; i++)
		if (names[i] && !strcmp(json_string_value(value), names[i]))
			return (int)i;
	return -1;
}

static bool whole_load(const json_t *value, const struct field *field, char *member)
{
	int64_t whole = json_integer_value(value);
	bool valid;

	if (field->type == FIELD_FLAG) {
		whole = json_is_true(value);
		valid = json_is_boolean(value);
	} else if (field->type == FIELD_CHOICE) {
		whole = choice_find(value, field->names, field->name_count);
		valid = whole >= 0;
	} else {
		valid = json_is_integer(value) && (field->type == FIELD_ID || whole >= 0) &&
			(field->size == sizeof(whole) || whole <= UINT32_MAX);
	}
	if (valid)
		memcpy(member, &whole, field->size);
	return valid;
}

static const char *value_load(const json_t *value, const struct field *field, const char *name,
			      char *member)
{
	const char *problem = NULL;
	double real;

	if (!value || json_is_null(value))
		return NULL;
	switch (field->type) {
	case FIELD_REAL:
		real = fabs(json_number_value(value)) < SMALLEST_REAL ? 0
								      : json_number_value(value);
		memcpy(member, &real, sizeof(real));
		return json_is_number(value) && fabs(real) <= LARGEST_REAL ? NULL : name;
	case FIELD_TEXT:
		if (!json_is_string(value))
			return name;
		/* Keys are compared as bytes. */
		memset(member, 0, field->size);
		text_clean(member, field->size, json_string_value(value),
			   json_string_length(value));
		return NULL;
	case FIELD_HISTOGRAM:
		return histogram_load(value, (uint64_t *)member) < 0 ? name : NULL;
	case FIELD_STRUCT:
		return json_is_object(value) ? fields_load(value, field->fields, member) : name;
	case FIELD_ARRAY:
		for (size_t i = 0; i < field->name_count && !problem; i++)
			if (field->names[i])
				problem = value_load(json_object_get(value, field->names[i]),
						     field->fields, field->names[i],
						     member + i * field->fields->size);
		return json_is_object(value) ? problem : name;
	default:
		return whole_load(value, field, member) ? NULL : name;
	}
}

const char *fields_load(const json_t *object, const struct field *fields, void *base)
{
	const char *problem = NULL;

	for (const struct field *field = fields; field->name && !problem; field++)
		problem = value_load(json_object_get(object, field->name), field, field->name,
				     (char *)base + field->offset);
	return problem;
}
