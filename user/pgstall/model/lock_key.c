// SPDX-License-Identifier: MIT
/* Makes the keys of locks. */
#include "pgstall/model/lock_key.h"

#include <stdio.h>
#include <string.h>

#include "pgstall/model/field_list.h"

#define OWNER struct page
static const struct field page_fields[] = {
	COUNT(tablespace), COUNT(database), COUNT(relfilenode), COUNT(fork), COUNT(block), { 0 },
};
#undef OWNER

#define OWNER struct lock_key
const struct field lock_key_fields[] = {
	CHOICE("kind", kind, lock_kind_names),
	FIELD(FIELD_TEXT, "name", name),
	FIELD(FIELD_ID, "address", address),
	FIELD(FIELD_FLAG, "folded", folded),
	FIELD(FIELD_TEXT, "function", function),
	FIELD(FIELD_TEXT, "file", file),
	COUNT(line),
	STRUCT("page", page, page_fields),
	{ 0 },
};
#undef OWNER

void lock_key_init(struct lock_key *key, enum lock_kind kind, const char *name)
{
	memset(key, 0, sizeof(*key));
	key->kind = kind;
	key->partition = -1;
	snprintf(key->name, sizeof(key->name), "%s", name);
}

void lock_key_init_others(struct lock_key *key, enum lock_kind kind)
{
	lock_key_init(key, kind, OTHERS);
	key->folded = true;
}

void lock_key_fold(struct lock_key *folded, const struct lock_key *key)
{
	char *offset;

	*folded = *key;
	folded->address = 0;
	folded->partition = -1;
	folded->page = (struct page){ 0 };
	folded->folded = true;
	offset = strrchr(folded->name, '+');
	if (offset && lock_kinds[key->kind].has_offset)
		memset(offset, 0, strlen(offset));
}
