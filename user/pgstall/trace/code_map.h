/* SPDX-License-Identifier: MIT */
/* Gives the probes the critical sections of the server and of each library that it loads. */
#ifndef TRACE_CODE_MAP_H
#define TRACE_CODE_MAP_H

#include "pgstall/trace/code_file.h"
#include "pgstall/trace/process_list.h"
#include "pgstall/trace/tracer.h"

/* A server can load any number of files. */
#define CODE_FILES 256

/* A backend whose own libraries have been looked at. */
struct code_visit {
	pid_t pid;
	uint64_t code_pages;
	bool alive;
	UT_hash_handle hh;
};

struct code_map {
	struct probes *probes;
	const struct server *server;
	struct code_table table;
	struct code_file *files[CODE_FILES]; /* the executable first */
	size_t file_count;
	struct code_visit *visits;
};

/* Maps what the postmaster has loaded, which every backend inherits. The probes may be loading. */
void code_map_open(struct code_map *map, struct probes *probes, const struct server *server,
		   struct conditions *conditions);

/* Once they are loaded. */
int code_map_publish(struct code_map *map, struct error *error);

/* Maps what backends have loaded since. Returns whether the probes learnt of new sections. */
bool code_map_follow(struct code_map *map, const struct process_list *process_list);

/*
 * Whether any holder of a spinlock would have been seen leaving its CPU. A waiter's site is given
 * by its source file or, if that is empty, by its return address.
 */
bool code_map_covers(const struct code_map *map, uint64_t lock, const char *source,
		     uint64_t caller);

bool code_map_coverage(const struct code_map *map, size_t index, struct section_coverage *coverage);
void code_map_close(struct code_map *map);

#endif
