/* SPDX-License-Identifier: MIT */
/* Who waited or held, and for what object. These are compared as bytes, so none has padding. */
#ifndef MODEL_WHO_H
#define MODEL_WHO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* What --by chooses. */
enum grouping {
	BY_LOCK,
	BY_CLASS, /* the locks of one name together */
	BY_QUERY,
	BY_DATABASE,
	BY_USER,
	BY_BACKEND, /* its type; --by also calls this "pid" */
	BY_APPLICATION,
	BY_CLIENT,
	BY_CALLER,
	GROUPING_COUNT,
};

/* The name that grouping_names has for a word that --by takes. */
static inline const char *grouping_word(const char *word)
{
	return strcmp(word, "pid") ? word : "backend";
}

/* 0 in any field: there is none, it is not known, or it was not asked for. */
struct who {
	uint64_t query_id;
	uint32_t database, user; /* oids */
	uint32_t backend_type;	 /* for snapshot_text(): "client backend" */
	uint32_t stack;		 /* for snapshot_text(): "outermost;...;innermost" */
	uint32_t application;	 /* for snapshot_text(): application_name */
	uint32_t client;	 /* for snapshot_text(): an address without its port, or "local" */
	uint64_t others;	 /* 1: the sum of those that had no room, and share the rest */
};

/* The members that are numbers for snapshot_text(), and what recordings call them. */
struct who_text {
	const char *name;
	size_t offset;
};

#define WHO_TEXT_COUNT 4
extern const struct who_text who_texts[WHO_TEXT_COUNT];

static inline uint32_t *who_text(const struct who *who, size_t index)
{
	return (uint32_t *)((char *)who + who_texts[index].offset);
}

static inline bool who_is_nobody(const struct who *who)
{
	return !(who->query_id | who->database | who->user | who->backend_type | who->stack |
		 who->application | who->client | who->others);
}

/* Whether it says nothing, or only that it is a sum of others. */
static inline bool who_is_anonymous(const struct who *who)
{
	struct who rest = *who;

	rest.others = 0;
	return who_is_nobody(&rest);
}

#define APPLICATION_SIZE 64 /* NAMEDATALEN */
#define CLIENT_SIZE 48	    /* holds an IPv6 address */

enum session_state {
	SESSION_UNKNOWN, /* as without track_activities, and in auxiliary processes */
	SESSION_IDLE,
	SESSION_ACTIVE,
	SESSION_IDLE_IN_TRANSACTION,
	SESSION_IDLE_IN_ABORTED,
	SESSION_STATE_COUNT,
};

/* As in pg_stat_activity's wait_event_type and wait_event. */
struct wait_event_name {
	char type[16], name[64];
};

/* Who one live backend is, as read from its own memory. */
struct backend_identity {
	uint64_t query_id; /* it stays while the backend is idle */
	uint32_t database, user;
	char backend_type[96]; /* a background worker's own type */
};

/* relfilenode is 0 where there is no page. */
struct page {
	uint32_t tablespace, database, relfilenode, fork, block;
};

/* PostgreSQL's LOCKTAG, with its type by name, since versions number the types differently. */
struct lock_tag {
	uint32_t fields[4];
	char type[24]; /* as in pg_locks.locktype */
};

/* A tag with no fields stands for the rarer tags of its type. */
static inline bool tag_is_sum(const struct lock_tag *tag)
{
	return !(tag->fields[0] | tag->fields[1] | tag->fields[2] | tag->fields[3]);
}

/* What a database login can put a name to. */
enum name_kind {
	NAME_DATABASE,	  /* id: its oid */
	NAME_USER,	  /* id: its oid */
	NAME_RELATION,	  /* id: its oid */
	NAME_RELFILENODE, /* id: the relfilenode */
	NAME_QUERY,	  /* id: the query id; the name is its text */
	NAME_CACHED_FILE, /* like NAME_RELFILENODE, but from a backend's cache: it has no schema */
	NAME_KIND_COUNT,
};

struct name_key {
	uint64_t id;
	uint32_t kind;	     /* enum name_kind */
	uint32_t database;   /* relations; 0 for shared ones and other kinds */
	uint64_t tablespace; /* NAME_RELFILENODE */
};

#endif
