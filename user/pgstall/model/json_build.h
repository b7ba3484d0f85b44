/* SPDX-License-Identifier: MIT */
/* Builds JSON values for recordings and reports. Running out of memory ends the program. */
#ifndef MODEL_JSON_BUILD_H
#define MODEL_JSON_BUILD_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Returns `value`, unless it is the NULL by which jansson says that it could not make one. */
json_t *json_checked(json_t *value);

/* Each of these takes over the reference to its last argument. */
void object_set(json_t *object, const char *key, json_t *value);
void object_put(json_t *object, const char *key, json_t *value); /* leaves out a NULL value */
json_t *object_extend(json_t *object, json_t *more);		 /* returns `object` */
void array_put(json_t *array, json_t *value);

json_t *json_of_count(uint64_t count);

/* An object that has each of `length` values under its name. */
json_t *json_of_counts(const char *const *names, const uint64_t *values, int length);

/* Each of these gives null for what is not known: NAN, an empty or NULL string, or a pid of 0. */
json_t *json_of_count_if(bool known, uint64_t count);
json_t *json_of_whole(double value);
json_t *json_of_fraction(double value); /* to six decimals */
json_t *json_of_real(double value);	/* null for an infinity too */
json_t *json_of_text(const char *text);
json_t *json_of_pid(int pid);

#endif
