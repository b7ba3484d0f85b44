// SPDX-License-Identifier: MIT
/* Keeps a snapshot's texts and names. */
#include "pgstall/model/labels.h"

#include "base/alloc.h"
#include "base/util.h"

struct interned {
	uint32_t id;
	UT_hash_handle hh;
	char text[];
};

struct named {
	struct name_key key;
	uint32_t text;
	UT_hash_handle hh;
};

uint32_t snapshot_intern(struct snapshot *snapshot, const char *text)
{
	struct labels *labels = &snapshot->labels;
	struct interned *entry;

	if (!text)
		return 0;
	HASH_FIND_STR(labels->by_text, text, entry);
	if (!entry) {
		entry = xcalloc(1, sizeof(*entry) + strlen(text) + 1);
		memcpy(entry->text, text, strlen(text) + 1);
		*ARRAY_APPEND(labels->texts, labels->text_count) = entry->text;
		entry->id = labels->text_count;
		HASH_ADD_KEYPTR(hh, labels->by_text, entry->text, strlen(text), entry);
	}
	return entry->id;
}

const char *snapshot_text(const struct snapshot *snapshot, uint32_t id)
{
	return id && id <= snapshot->labels.text_count ? snapshot->labels.texts[id - 1] : NULL;
}

struct name_key name_key_of(enum name_kind kind, uint64_t id)
{
	return (struct name_key){ .kind = kind, .id = id };
}

struct name_key name_key_of_page(const struct page *page)
{
	return (struct name_key){ .kind = NAME_RELFILENODE,
				  .id = page->relfilenode,
				  .database = page->database,
				  .tablespace = page->tablespace };
}

struct name_key name_key_of_cached_page(const struct page *page)
{
	struct name_key key = name_key_of_page(page);

	key.kind = NAME_CACHED_FILE;
	return key;
}

bool name_key_of_tag(const struct lock_tag *tag, struct name_key *key)
{
	static const char *const types[] = { "relation", "extend", "page", "tuple" };

	*key = (struct name_key){ .kind = NAME_RELATION,
				  .id = tag->fields[1],
				  .database = tag->fields[0] };
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (!strcmp(tag->type, types[i]))
			return key->id != 0;
	return false;
}

struct visitor {
	void (*visit)(const struct name_key *key, void *context);
	void *context;
};

static void visit_key(const struct visitor *visitor, struct name_key key)
{
	if (key.id)
		visitor->visit(&key, visitor->context);
}

static void visit_who(const struct visitor *visitor, const struct who *who)
{
	visit_key(visitor, name_key_of(NAME_QUERY, who->query_id));
	visit_key(visitor, name_key_of(NAME_DATABASE, who->database));
	visit_key(visitor, name_key_of(NAME_USER, who->user));
}

static void visit_locker(const struct visitor *visitor, const struct heavy_locker *locker)
{
	visit_who(visitor, &(struct who){ .query_id = locker->query_id,
					  .database = locker->database,
					  .user = locker->user });
}

void snapshot_each_name_key(const struct snapshot *snapshot,
			    void (*visit)(const struct name_key *key, void *context), void *context)
{
	const struct visitor visitor = { visit, context };
	const struct lock_root_row *root;
	const struct lock_row *row;
	struct name_key key;

	for_each_row(row, snapshot->locks) {
		visit_key(&visitor, name_key_of(NAME_DATABASE, row->key.page.database));
		visit_key(&visitor, name_key_of_page(&row->key.page));
		visit_key(&visitor, name_key_of_cached_page(&row->key.page));
		visit_who(&visitor, &row->key.waiter);
		for (size_t i = 0; i < row->holder_count; i++)
			visit_who(&visitor, &row->holders[i].who);
		for (size_t i = 0; i < row->tag_count; i++)
			if (name_key_of_tag(&row->tags[i].tag, &key))
				visit_key(&visitor, key);
	}
	for_each_row(root, snapshot->lock_roots) {
		if (name_key_of_tag(&root->key.object, &key))
			visit_key(&visitor, key);
		visit_locker(&visitor, &root->peak.root);
		visit_locker(&visitor, &root->peak.first);
	}
	/* An open wait needs no visit, because it is also counted in its lock's row. */
	for_each_table(table)
		if (table->waiter_offset && table != &lock_rows && table != &open_wait_rows)
			for_each_row_of(each, table, snapshot)
				visit_who(&visitor, row_waiter(table, each));
}

void snapshot_set_name(struct snapshot *snapshot, const struct name_key *key, const char *name)
{
	struct named *entry;

	HASH_FIND(hh, snapshot->labels.names, key, sizeof(*key), entry);
	if (!entry) {
		entry = xcalloc(1, sizeof(*entry));
		entry->key = *key;
		HASH_ADD(hh, snapshot->labels.names, key, sizeof(*key), entry);
	}
	entry->text = snapshot_intern(snapshot, name);
}

const char *snapshot_name(const struct snapshot *snapshot, struct name_key key)
{
	struct named *entry;

	HASH_FIND(hh, snapshot->labels.names, &key, sizeof(key), entry);
	return entry ? snapshot_text(snapshot, entry->text) : NULL;
}

void labels_copy(struct snapshot *to, const struct snapshot *from)
{
	const struct named *entry;

	for (size_t i = 0; i < from->labels.text_count; i++)
		snapshot_intern(to, from->labels.texts[i]);
	for_each_row(entry, from->labels.names)
		snapshot_set_name(to, &entry->key, snapshot_text(from, entry->text));
}

void labels_free(struct snapshot *snapshot)
{
	rows_free(snapshot->labels.by_text, free);
	rows_free(snapshot->labels.names, free);
	free(snapshot->labels.texts);
	snapshot->labels = (struct labels){ 0 };
}
