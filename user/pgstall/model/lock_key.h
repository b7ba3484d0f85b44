/* SPDX-License-Identifier: MIT */
/* What tells one lock from another, and one of its waiters from another. */
#ifndef MODEL_LOCK_KEY_H
#define MODEL_LOCK_KEY_H

#include "pgstall/model/fields.h"
#include "pgstall/model/lock_kind.h"
#include "pgstall/model/who.h"

/* The name of the row that takes whatever has no room for a name of its own. */
#define OTHERS "(others)"

#define NAME_SIZE 96
#define SITE_SIZE 64

/* Keys are compared as bytes, so start from lock_key_init(). The strings must be clean text. */
struct lock_key {
	uint64_t address; /* 0: not known */
	enum lock_kind kind;
	int partition; /* -1: none */
	uint32_t line;
	uint32_t folded; /* whether it stands for several locks of one name */
	struct who waiter;
	struct page page;
	uint32_t pad;
	char name[NAME_SIZE];
	char function[SITE_SIZE],
		file[SITE_SIZE]; /* empty if not known, or if its kind has no site */
};

/* All but `partition` and `waiter`, which a recording stores in ways of their own. */
extern const struct field lock_key_fields[];

void lock_key_init(struct lock_key *key, enum lock_kind kind, const char *name);
void lock_key_init_others(struct lock_key *key, enum lock_kind kind);

/* Makes the key that sums all locks of the same name: "XLOG Ctl" for "XLOG Ctl+8". */
void lock_key_fold(struct lock_key *folded, const struct lock_key *key);

#endif
