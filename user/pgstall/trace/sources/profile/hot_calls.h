/* SPDX-License-Identifier: MIT */
/* Tells whether a sample fell in a call of a hot function, and for which lock or hash table. */
#ifndef TRACE_SOURCES_PROFILE_HOT_CALLS_H
#define TRACE_SOURCES_PROFILE_HOT_CALLS_H

#include "pgstall/trace/source.h"
#include "pgstall/trace/sources/profile/places.h"

/* Where a function has its first argument before one instruction. */
struct argument_place {
	uint64_t address;
	struct location interrupted, returned_to;
};

struct hot_code {
	struct code_range range; /* at run time; empty if the function is not followed */
	uint64_t probe_address;
	struct argument_place *places; /* by link-time address */
	size_t place_count;

	/* The latest call whose argument was found. */
	pid_t last_pid;
	uint64_t last_argument;
};

#define KNOWN_TABLES 251

struct known_table {
	pid_t pid;
	uint64_t address;
	struct table_key key;
};

struct hot_calls {
	struct trace *trace;
	struct hot_code functions[HOT_FUNCTIONS];
	struct known_table tables[KNOWN_TABLES]; /* the latest for each hash */
};

/* Analyses the functions, and tells the program where they are. Call it before that is loaded. */
void hot_calls_plan(struct hot_calls *hot, struct trace *trace);
void hot_calls_close(struct hot_calls *hot);

/* The calls in the snapshot that a record with a stack counts towards, or NULL. */
struct calls *hot_calls_find(struct hot_calls *hot, struct places *places,
			     const struct sample_record *record, struct snapshot *snapshot);

#endif
