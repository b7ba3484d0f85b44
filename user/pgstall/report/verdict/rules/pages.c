// SPDX-License-Identifier: MIT
/* Rules for waits for pages, whose remedy depends on what the page is. */
#include "pgstall/report/verdict/rules.h"

/* A system catalog's page, whatever its kind. */
#define PAGE_CATALOG PAGE_KIND_COUNT

struct page_advice {
	const char *one, *many; /* for titles */
	const char *next_step;
	const char *next_step_many; /* if it differs */
};

#define RISING_KEY                                                                                 \
	"All inserts go there, as with a rising key. Lead the index with a column that varies, "   \
	"partition the table by hash, or insert from fewer sessions."

static const struct page_advice advice[PAGE_KIND_COUNT + 1] = {
	[PAGE_UNKNOWN] = {
		.one = "One page",
		.many = "the same pages",
		.next_step = "Cause unknown: this report does not say what the page is. "
			     "pg_filenode_relation() names its relation, and --by query the "
			     "statements.",
	},
	[PAGE_HEAP] = {
		.one = "One page of a table",
		.many = "the same pages of a table",
		.next_step = "Spread its rows over more pages (a lower fillfactor, or "
			     "several rows for one counter), or touch them less often.",
		.next_step_many = "They insert into, or change rows on, the same few pages. Write "
			     "from fewer sessions in larger batches, or partition the "
			     "table.",
	},
	[PAGE_BTREE_LEAF] = {
		.one = "One leaf of a B-tree index",
		.many = "the same leaves of a B-tree index",
		.next_step = "They use the same few keys. Add a column that varies to the "
			     "index, or drop it if no query needs it.",
	},
	[PAGE_BTREE_RIGHTMOST] = {
		.one = "The last leaf of a B-tree index",
		.many = "the end of a B-tree index",
		.next_step = RISING_KEY,
	},
	[PAGE_BTREE_ONLY] = {
		.one = "The only page of a small B-tree index",
		.many = "small B-tree indexes",
		.next_step = "Change its table less often, and leave the indexed columns "
			     "alone so that updates skip the index.",
	},
	[PAGE_BTREE_INTERNAL] = {
		.one = "An upper page of a B-tree index",
		.many = "the upper pages of a B-tree index",
		.next_step = "Every lookup passes there. Probe the index less often, as by a "
			     "hash join in place of a nested loop, or partition the table.",
	},
	[PAGE_BTREE_META] = {
		.one = "The first page of a B-tree index",
		.many = "the first pages of B-tree indexes",
		.next_step = "Each new connection reads it, and so does every use of an "
			     "empty index. Keep connections open, or drop the index if it is "
			     "empty.",
	},
	[PAGE_GIN] = {
		.one = "One page of a GIN index",
		.many = "the same pages of a GIN index",
		.next_step = "With fastupdate on, every insert joins one pending list: try "
			     "the index with it off. If it is off, insert from fewer "
			     "sessions, or partition.",
	},
	[PAGE_GIST] = {
		.one = "One page of a GiST index",
		.many = "the same pages of a GiST index",
		.next_step = "Its writers use values that lie close together. Write from "
			     "fewer sessions, or partition the table.",
	},
	[PAGE_HASH] = {
		.one = "One page of a hash index",
		.many = "the same pages of a hash index",
		.next_step = "Each insert updates its first page, and equal keys share a "
			     "bucket. A B-tree has neither limit.",
	},
	[PAGE_BRIN] = {
		.one = "One page of a BRIN index",
		.many = "the same pages of a BRIN index",
		.next_step = "Each insert checks the summary of the table's last range. "
			     "Insert from fewer sessions, or create the index after the "
			     "load.",
	},
	[PAGE_SPGIST] = {
		.one = "One page of an SP-GiST index",
		.many = "the same pages of an SP-GiST index",
		.next_step = "Its writers use values that lie close together. Write from "
			     "fewer sessions, or partition the table.",
	},
	[PAGE_SEQUENCE] = {
		.one = "A sequence",
		.many = "sequences",
		.next_step = "Let each session take many values at once: ALTER SEQUENCE ... "
			     "CACHE 100. Values then leave gaps, and come out of order "
			     "between sessions.",
	},
	[PAGE_FREE_SPACE_MAP] = {
		.one = "One page of a free space map",
		.many = "a free space map",
		.next_step = "Many sessions look for room in one relation. Insert in larger "
			     "batches with COPY, or partition the table.",
	},
	[PAGE_VISIBILITY_MAP] = {
		.one = "One page of a visibility map",
		.many = "a visibility map",
		.next_step = "Sessions change or lock rows on pages that are marked "
			     "all-visible. Do that from fewer sessions, or partition the table.",
	},
	[PAGE_CATALOG] = {
		.one = "One page of a system catalog",
		.many = "the pages of a system catalog",
		.next_step = "Create and drop fewer objects, temporary tables included, and "
			     "keep connections open: each new one reads the catalogs.",
	},
};

static unsigned int kind_of(const struct wait *wait)
{
	const struct page *page;

	if (!wait->row)
		return PAGE_UNKNOWN;
	page = &wait->row->key.page;
	if (page_is_catalog(page))
		return PAGE_CATALOG;
	/* These are ForkNumbers. */
	if (page->fork == 1 || page->fork == 2)
		return page->fork == 1 ? PAGE_FREE_SPACE_MAP : PAGE_VISIBILITY_MAP;
	return wait->row->page_kind < PAGE_KIND_COUNT ? wait->row->page_kind : PAGE_UNKNOWN;
}

bool wait_may_be_for_rows(const struct wait *wait)
{
	return kind_of(wait) == PAGE_HEAP || kind_of(wait) == PAGE_VISIBILITY_MAP ||
	       kind_of(wait) == PAGE_UNKNOWN;
}

/* The kind that has most of the time whose kind is known, and its largest wait. */
static unsigned int main_kind(const struct family *family, const struct wait **largest)
{
	struct member sums[ARRAY_SIZE(advice)] = { 0 };
	unsigned int main = PAGE_HEAP;

	for (size_t i = 0; i < family->count; i++) {
		const struct member *member = &family->members[i];
		struct member *sum = &sums[kind_of(member->wait)];

		sum->ns += member->ns;
		if (!sum->wait || member->wait->ns > sum->wait->ns)
			sum->wait = member->wait;
	}
	/* The last leaf becomes an ordinary one as it splits, with its waiters still queued. */
	if (sums[PAGE_BTREE_RIGHTMOST].ns >= QUEUE_SHARE * sums[PAGE_BTREE_LEAF].ns)
		sums[PAGE_BTREE_RIGHTMOST].ns += 1.01 * sums[PAGE_BTREE_LEAF].ns;
	for (unsigned int kind = PAGE_HEAP; kind < ARRAY_SIZE(sums); kind++)
		if (sums[kind].ns > sums[main].ns)
			main = kind;
	if (sums[main].ns < QUEUE_SHARE * family->ns)
		main = PAGE_UNKNOWN;
	*largest = sums[main].wait;
	return main;
}

static bool one_page_is_hot(const struct snapshot *snapshot, const struct family *family,
			    struct finding *finding)
{
	const struct page_advice *said;

	(void)snapshot;
	if (!family_is_concentrated(family))
		return false;
	said = &advice[kind_of(family->object.wait)];
	finding_retitle(finding, "%s is hot", said->one);
	prose_add(&finding->evidence, "%.0f%% of that was for one page.",
		  percent(family->object.ns, family->ns));
	prose_add(&finding->next_step, "%s", said->next_step);
	if (family->object.wait->key->page.relfilenode)
		finding->page = &family->object.wait->key->page;
	return true;
}

static bool describe_pages(const struct snapshot *snapshot, const struct family *family,
			   struct finding *finding)
{
	const struct wait *largest;
	const struct page_advice *said = &advice[main_kind(family, &largest)];

	(void)snapshot;
	finding_retitle(finding, "Backends meet on %s", said->many);
	if (family->holder_ns[HOLDER_SLEEPING] >= MOST * family->ns)
		prose_add(&finding->next_step,
			  "First cure what the holders wait for: see the other waits.");
	if (family_is_anonymous(family)) {
		prose_add(
			&finding->next_step,
			"Cause unknown: this report does not tell the pages apart; --by lock does.");
		return true;
	}
	prose_add(&finding->next_step, "%s",
		  said->next_step_many ? said->next_step_many : said->next_step);
	prose_add(&finding->evidence, "They were spread over %zu pages.", family->object_count);
	if (family->relation.ns >= MOST * family->ns)
		prose_add(&finding->evidence, "%.0f%% of the time was for pages of one relation.",
			  percent(family->relation.ns, family->ns));
	if (said == &advice[PAGE_UNKNOWN])
		largest = family->relation.ns >= MOST * family->ns ? family->relation.wait : NULL;
	if (largest && largest->key && largest->key->page.relfilenode)
		finding->page = &largest->key->page;
	return true;
}

const struct rule page_rules[] = {
	{ .id = "hot_page", .title = "", .waits = PAGE_LOCKS, .confirm = one_page_is_hot },
	{ .id = "page_contention", .title = "", .waits = PAGE_LOCKS, .confirm = describe_pages },
	{ 0 },
};
