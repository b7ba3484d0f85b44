/* SPDX-License-Identifier: MIT */
/*
 * The part of jansson's interface that the model and the reports use. In the page, module.js
 * provides it over the browser's own values, so a `json_t *` is only a number for one of those: its
 * low bits are the type. The browser frees them all after each call of the module.
 */
#ifndef WASM32_JANSSON_H
#define WASM32_JANSSON_H

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct json_t json_t;
typedef long long json_int_t;

/* module.js has the same order. */
typedef enum {
	JSON_OBJECT,
	JSON_ARRAY,
	JSON_STRING,
	JSON_INTEGER,
	JSON_REAL,
	JSON_TRUE,
	JSON_FALSE,
	JSON_NULL,
} json_type;

#define json_typeof(json) ((json_type)((uintptr_t)(json)&7))
#define json_is(json, type) ((json) && json_typeof(json) == (type))
#define json_is_object(json) json_is(json, JSON_OBJECT)
#define json_is_array(json) json_is(json, JSON_ARRAY)
#define json_is_string(json) json_is(json, JSON_STRING)
#define json_is_integer(json) json_is(json, JSON_INTEGER)
#define json_is_number(json) (json_is_integer(json) || json_is(json, JSON_REAL))
#define json_is_true(json) json_is(json, JSON_TRUE)
#define json_is_boolean(json) (json_is_true(json) || json_is(json, JSON_FALSE))
#define json_is_null(json) json_is(json, JSON_NULL)
#define json_true() json_pack("b", 1)
#define json_boolean(value) json_pack("b", !!(value))
#define json_null() json_pack("n")
#define json_object() json_pack("{}")
#define json_array() json_pack("[]")
#define json_string(text) json_pack("s", (const char *)(text))
#define json_integer(value) json_pack("I", (json_int_t)(value))
#define json_real(value) json_pack("f", (double)(value))
#define json_decref(json) ((void)(json))

#define FROM_PAGE(name) __attribute__((import_module("jansson"), import_name(#name))) name

json_t *FROM_PAGE(json_object_get)(const json_t *object, const char *literal_key);
json_t *FROM_PAGE(json_array_get)(const json_t *array, size_t index);
size_t FROM_PAGE(json_array_size)(const json_t *array);
json_int_t FROM_PAGE(json_integer_value)(const json_t *integer);
double FROM_PAGE(json_number_value)(const json_t *number);
const char *FROM_PAGE(json_string_value)(const json_t *string);
size_t FROM_PAGE(json_string_length)(const json_t *string);
json_t *FROM_PAGE(json_pack)(const char *format, ...);
int FROM_PAGE(json_object_set_new_nocheck)(json_t *object, const char *key, json_t *value);
int FROM_PAGE(json_array_append_new)(json_t *array, json_t *value);

static inline json_t *json_sprintf(const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	return json_string(text);
}

/* Only code that the linker drops uses these. */
#define JSON_COMPACT 0
#define JSON_EMBED 0
#define JSON_ENCODE_ANY 0
#define JSON_REAL_PRECISION(digits) 0
size_t json_object_size(const json_t *object);
int json_object_update_new(json_t *object, json_t *other);
int json_dumpf(const json_t *json, FILE *out, size_t flags);

#endif
