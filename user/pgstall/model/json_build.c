// SPDX-License-Identifier: MIT
/* Builds JSON values with jansson. */
#include "pgstall/model/json_build.h"

#include <math.h>

#include "base/alloc.h"

json_t *json_checked(json_t *value)
{
	if (!value)
		out_of_memory();
	return value;
}

void object_set(json_t *object, const char *key, json_t *value)
{
	object_put(object, key, json_checked(value));
}

void object_put(json_t *object, const char *key, json_t *value)
{
	if (value && json_object_set_new_nocheck(object, key, value))
		out_of_memory();
}

void array_put(json_t *array, json_t *value)
{
	if (json_array_append_new(array, value))
		out_of_memory();
}

json_t *object_extend(json_t *object, json_t *more)
{
	if (json_object_update_new(object, json_checked(more)))
		out_of_memory();
	return object;
}

json_t *json_of_count(uint64_t count)
{
	return json_integer((json_int_t)count);
}

json_t *json_of_counts(const char *const *names, const uint64_t *values, int length)
{
	json_t *object = json_object();

	for (int i = 0; i < length; i++)
		object_set(object, names[i], json_of_count(values[i]));
	return object;
}

json_t *json_of_count_if(bool known, uint64_t count)
{
	return known ? json_of_count(count) : json_null();
}

json_t *json_of_whole(double value)
{
	return isnan(value) ? json_null() : json_integer(llround(value));
}

json_t *json_of_fraction(double value)
{
	return isnan(value) ? json_null() : json_real(round(value * 1e6) / 1e6);
}

json_t *json_of_real(double value)
{
	return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_of_text(const char *text)
{
	/* jansson refuses a text that was cut to size in the middle of a character. */
	json_t *value = text && text[0] ? json_string(text) : NULL;

	return value ? value : json_null();
}

json_t *json_of_pid(int pid)
{
	return pid ? json_integer(pid) : json_null();
}
