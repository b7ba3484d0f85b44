// SPDX-License-Identifier: MIT
/* Adds up lock rows, and finds the name, the object and the relation that stand out. */
#include "pgstall/report/verdict/family.h"

#include <math.h>
#include <strings.h>

#include "base/alloc.h"
#include "pgstall/model/figures.h"
#include "pgstall/report/verdict/prose.h"

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

int lock_stem_length(const struct lock_key *key)
{
	const char *plus = lock_kinds[key->kind].has_offset ? strrchr(key->name, '+') : NULL;

	return (int)(plus ? (size_t)(plus - key->name) : strlen(key->name));
}

bool lock_is_named(const struct lock_row *row, const void *names)
{
	const char *const *name = names;
	int length = lock_stem_length(&row->key);

	/* Releases differ in capitals: 17.0 to 17.5 have MultixactOffsetSLRU, for one. */
	for (int i = 0; i < FAMILY_NAMES && name[i]; i++)
		if ((!strncasecmp(name[i], row->key.name, length) && !name[i][length]) ||
		    !strcmp(name[i], row->key.function))
			return true;
	return false;
}

double lock_share_within(const struct snapshot *snapshot, const struct lock_row *row)
{
	double length = (double)snapshot->length_ns, within = 0, all = 0;

	if (row->waits.max_ns <= snapshot->length_ns)
		return 1;
	for (unsigned int i = 0; row->buckets && i < HISTOGRAM_BUCKETS; i++) {
		double ns = lock_bucket_ns(row, i);

		within += fmin(ns, length * (double)row->buckets[i]);
		all += ns;
	}
	return fmin(ratio(within, (double)row->waits.wait_ns), ratio(within, all));
}

static int by_name(const void *first, const void *second)
{
	const struct member *a = first, *b = second;
	int length = lock_stem_length(a->key), order = ORDER(length, lock_stem_length(b->key));

	return order ? order : memcmp(a->key->name, b->key->name, length);
}

static int by_relation(const void *first, const void *second)
{
	const struct member *a = first, *b = second;

	return memcmp(&a->key->page, &b->key->page, offsetof(struct page, fork));
}

/*
 * Compares by page where there is one. Addresses would not do: a page's content lock and its header
 * have different ones, and a buffer holds many pages in turn.
 */
static int by_object(const void *first, const void *second)
{
	const struct lock_key *a = ((const struct member *)first)->key;
	const struct lock_key *b = ((const struct member *)second)->key;

	if (a->page.relfilenode || b->page.relfilenode)
		return memcmp(&a->page, &b->page, sizeof(a->page));
	return ORDER(a->address, b->address);
}

static bool has_object(const struct lock_key *key)
{
	return key->address || key->page.relfilenode;
}

static bool has_relation(const struct lock_key *key)
{
	return key->page.relfilenode;
}

/* Groups those members that pass `counts`, and returns how many groups there are. */
static size_t find_largest(struct member *members, size_t count,
			   int (*order)(const void *, const void *),
			   bool (*counts)(const struct lock_key *), struct member *largest)
{
	struct member sum = { 0 };
	size_t groups = 0;

	qsort(members, count, sizeof(*members), order);
	for (const struct member *member = members; member < members + count; member++) {
		if (counts && !counts(member->key))
			continue;
		if (!sum.key || order(&sum, member)) {
			sum = (struct member){ .key = member->key };
			groups++;
		}
		sum.ns += member->ns;
		sum.waits += member->waits;
		if (sum.ns > largest->ns)
			*largest = sum;
	}
	return groups;
}

/*
 * If holders were sought for at least this share of a row's time, they are scaled up to all of it.
 */
#define LEAST_EXAMINED 0.02

static void add_tags(struct family *family, const struct lock_row *row)
{
	for (size_t i = 0; i < row->tag_count; i++) {
		const struct tag_count *tag = &row->tags[i];

		family->tags += (double)tag->waits;
		if (!strcmp(tag->tag.type, "relation"))
			family->relation_tags += (double)tag->waits;
		if (!family->top_tag || tag->waits > family->top_tag->waits)
			family->top_tag = tag;
	}
}

static struct member add_row(struct family *family, const struct lock_row *row, double within)
{
	const struct waits *waits = &row->waits;
	struct member member = { &row->key, within * (double)(waits->wait_ns - waits->runqueue_ns),
				 (double)waits->count };
	double examined = lock_examined_share(row);
	double stretch = examined >= LEAST_EXAMINED ? 1 / examined : 1;

	family->holders_estimated |= stretch > 1;
	family->ns += member.ns;
	family->waits += member.waits;
	if (!has_object(&row->key))
		family->anonymous_ns += member.ns;
	for (int i = 0; i < MODE_COUNT; i++)
		family->modes[i] += (double)waits->modes[i];
	for (size_t i = 0; i < row->holder_count; i++)
		family->holder_ns[row->holders[i].state] +=
			within * stretch * (double)row->holders[i].wait_ns;
	add_tags(family, row);
	return member;
}

void family_sum(const struct snapshot *snapshot, row_filter *filter, const void *context,
		struct family *family)
{
	struct member *members = xcalloc(HASH_COUNT(snapshot->locks) + 1, sizeof(*members));
	const struct lock_row *row;
	size_t count = 0;

	*family = (struct family){ 0 };
	for_each_row(row, snapshot->locks)
		if (row->waits.count && filter(row, context))
			members[count++] = add_row(family, row, lock_share_within(snapshot, row));
	find_largest(members, count, by_name, NULL, &family->name);
	find_largest(members, count, by_relation, has_relation, &family->relation);
	family->object_count = find_largest(members, count, by_object, has_object, &family->object);
	free(members);
}
