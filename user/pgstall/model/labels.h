/* SPDX-License-Identifier: MIT */
/* The texts that a snapshot's rows refer to, and the names that a login has put to its numbers. */
#ifndef MODEL_LABELS_H
#define MODEL_LABELS_H

#include "pgstall/model/snapshot.h"

/* A number for clean text, valid in this snapshot alone. 0 stands for NULL. */
uint32_t snapshot_intern(struct snapshot *snapshot, const char *text);
const char *snapshot_text(const struct snapshot *snapshot, uint32_t id);

struct name_key name_key_of(enum name_kind kind, uint64_t id);
struct name_key name_key_of_page(const struct page *page);
struct name_key name_key_of_cached_page(const struct page *page);
/* False for a kind of lock that is not on a relation. */
bool name_key_of_tag(const struct lock_tag *tag, struct name_key *key);

/* Visits, perhaps more than once, everything in the snapshot that could have a name. */
void snapshot_each_name_key(const struct snapshot *snapshot,
			    void (*visit)(const struct name_key *key, void *context),
			    void *context);

void snapshot_set_name(struct snapshot *snapshot, const struct name_key *key, const char *name);
const char *snapshot_name(const struct snapshot *snapshot, struct name_key key); /* or NULL */

/* `to` must have no labels yet, so that each text gets the number that it has in `from`. */
void labels_copy(struct snapshot *to, const struct snapshot *from);
void labels_free(struct snapshot *snapshot);

#endif
