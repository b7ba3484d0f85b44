/* SPDX-License-Identifier: MIT */
/* Walks a shared hash table of a live server, without its locks. */
#ifndef SERVER_DYNAHASH_H
#define SERVER_DYNAHASH_H

#include "pgstall/server/layout.h"
#include "pgstall/server/remote.h"

struct span {
	uint64_t start, end;
};

static inline bool span_holds(struct span span, uint64_t address, uint64_t size)
{
	return address >= span.start && address < span.end && size <= span.end - address;
}

struct dynahash {
	const struct remote *remote;
	struct span bounds; /* no pointer is followed outside */
	struct pg_hash_header header;
	uint64_t address, directory;
	uint64_t stride; /* of its elements */
};

/* False unless what lies at `address` is consistent as the header of a table. */
bool dynahash_open(struct dynahash *table, const struct remote *remote, struct span bounds,
		   uint64_t address);

struct dynahash_walk {
	uint64_t *elements; /* the caller's array */
	size_t max, count;
	bool with_free; /* also the elements that are not in use */
	bool damaged;	/* some pointer led nowhere */
};

/*
 * An element that moves meanwhile may be missed or seen twice. It is never another table's,
 * because elements are never freed. A cycle just fills the array.
 */
void dynahash_walk(const struct dynahash *table, struct dynahash_walk *walk);

#endif
