/* SPDX-License-Identifier: MIT */
/* Macros for the entries of a list of fields, kept from the files that write no such list. */
#ifndef MODEL_FIELD_LIST_H
#define MODEL_FIELD_LIST_H

#include "base/util.h"
#include "pgstall/model/fields.h"

/* Each list defines OWNER as the struct that it describes. */
/* clang-format off */
#define PLACE_OF(member) offsetof(OWNER, member), sizeof(((OWNER *)0)->member)
#define FIELD(type, name, member) { name, type, PLACE_OF(member), NULL, NULL, 0 }
#define COUNT(member) FIELD(FIELD_COUNT, #member, member)
#define STRUCT(name, member, fields) { name, FIELD_STRUCT, PLACE_OF(member), fields, NULL, 0 }
#define CHOICE(name, member, names) \
	{ name, FIELD_CHOICE, PLACE_OF(member), NULL, names, ARRAY_SIZE(names) }
#define ARRAY(name, member, element, names) \
	{ name, FIELD_ARRAY, PLACE_OF(member), &(element), names, ARRAY_SIZE(names) }
/* clang-format on */

#endif
