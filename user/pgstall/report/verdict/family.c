// SPDX-License-Identifier: MIT
/* Adds up waits, and finds the name, the object, the relation and the root that stand out. */
#include "pgstall/report/verdict/family.h"

#include "base/alloc.h"

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static const struct wait *wait_of(const void *member)
{
	return ((const struct member *)member)->wait;
}

static int by_name(const void *first, const void *second)
{
	return strcmp(wait_of(first)->name.text, wait_of(second)->name.text);
}

static int by_relation(const void *first, const void *second)
{
	return memcmp(&wait_of(first)->key->page, &wait_of(second)->key->page,
		      offsetof(struct page, fork));
}

/*
 * Compares by page where there is one. Addresses would not do: a page's content lock and its header
 * have different ones, and a buffer holds many pages in turn.
 */
static int by_object(const void *first, const void *second)
{
	const struct lock_key *a = wait_of(first)->key, *b = wait_of(second)->key;

	if (a->page.relfilenode || b->page.relfilenode)
		return memcmp(&a->page, &b->page, sizeof(a->page));
	return ORDER(a->address, b->address);
}

/* A root that lasted is one root, whatever it is in the way of. */
static int by_root(const void *first, const void *second)
{
	const struct lock_root_row *a = wait_of(first)->root, *b = wait_of(second)->root;

	return memcmp(&a->key, &b->key,
		      lock_root_lasted(a) ? offsetof(struct lock_root_key, cause) : sizeof(a->key));
}

static bool has_object(const struct wait *wait)
{
	return wait->key && (wait->key->address || wait->key->page.relfilenode);
}

static bool has_relation(const struct wait *wait)
{
	return wait->key && wait->key->page.relfilenode;
}

static bool has_root(const struct wait *wait)
{
	return wait->root;
}

/* Groups those members that pass `counts`, and returns how many groups there are. */
static size_t find_largest(const struct family *family, int (*order)(const void *, const void *),
			   bool (*counts)(const struct wait *), struct member *largest)
{
	struct member *members = xcalloc(family->count + 1, sizeof(*members)), sum = { 0 };
	size_t count = 0, groups = 0;

	for (size_t i = 0; i < family->count; i++)
		if (!counts || counts(family->members[i].wait))
			members[count++] = family->members[i];
	qsort(members, count, sizeof(*members), order);
	for (const struct member *member = members; member < members + count; member++) {
		if (!sum.wait || order(&sum, member)) {
			sum = (struct member){ .wait = member->wait };
			groups++;
		}
		if (member->wait->ns > sum.wait->ns)
			sum.wait = member->wait;
		sum.ns += member->ns;
		sum.waits += member->waits;
		if (sum.ns > largest->ns)
			*largest = sum;
	}
	free(members);
	return groups;
}

static void add_row(struct family *family, const struct lock_row *row)
{
	for (int i = 0; i < MODE_COUNT; i++)
		family->modes[i] += (double)row->waits.modes[i];
	for (size_t i = 0; i < row->tag_count; i++) {
		const struct tag_count *tag = &row->tags[i];

		family->tags += (double)tag->waits;
		if (!strcmp(tag->tag.type, "relation"))
			family->relation_tags += (double)tag->waits;
		if (!family->top_tag || tag->waits > family->top_tag->waits)
			family->top_tag = tag;
	}
}

void family_add(struct family *family, struct wait *wait, double ns)
{
	*ARRAY_APPEND(family->members, family->count) =
		(struct member){ wait, ns, wait->ended + wait->open };
	family->ns += ns;
	family->part_ns[wait->part] += ns;
	family->ended += wait->ended;
	family->open += wait->open;
	family->max_ns = fmax(family->max_ns, wait->max_ns);
	for (int i = 0; i < HOLDER_STATE_COUNT; i++)
		family->holder_ns[i] += fmin(wait->holder_ns[i], ns);
	if (!has_object(wait))
		family->anonymous_ns += ns;
	if (wait->root)
		family->doing_ns[wait->doing] += ns;
	if (wait->row)
		add_row(family, wait->row);
}

void family_finish(struct family *family)
{
	find_largest(family, by_name, NULL, &family->name);
	find_largest(family, by_relation, has_relation, &family->relation);
	family->object_count = find_largest(family, by_object, has_object, &family->object);
	family->root_count = find_largest(family, by_root, has_root, &family->root);
}

void family_claim(const struct family *family)
{
	for (size_t i = 0; i < family->count; i++)
		family->members[i].wait->ns -= family->members[i].ns;
}

void family_free(struct family *family)
{
	free(family->members);
}

struct member family_among(const struct family *family, const char *names)
{
	struct member sum = { 0 };

	for (size_t i = 0; i < family->count; i++) {
		const struct member *member = &family->members[i];

		if (!wait_is_among(member->wait, names))
			continue;
		if (!sum.wait || member->wait->ns > sum.wait->ns)
			sum.wait = member->wait;
		sum.ns += member->ns;
		sum.waits += member->waits;
	}
	return sum;
}
