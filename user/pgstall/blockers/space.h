/* SPDX-License-Identifier: MIT */
/* What lies at an address of a server process: which file's code, or which shared memory. */
#ifndef BLOCKERS_SPACE_H
#define BLOCKERS_SPACE_H

#include <elfutils/libdw.h>
#include <uthash.h>

#include "binary/sections.h"
#include "pgstall/model/blockers.h"
#include "pgstall/server/mapped_file.h"
#include "pgstall/server/procs.h"

/* An ELF file, which is opened when a stack first leads into it. */
struct module {
	struct mapped_file elf;
	struct section_map sections;
	struct cached_rule *rules;
	size_t derived_count;
	struct module *next;
};

struct spaces {
	const struct cluster *cluster;
	struct server *server;
	struct process_maps *processes;
	struct module *modules;
	size_t module_count;
};

static inline bool space_read(const struct spaces *spaces, pid_t pid, uint64_t address, void *to,
			      size_t size)
{
	struct remote process = server_process(spaces->server, pid);

	return remote_read(&process, address, to, size);
}

/* NULL if `address` is not in an ELF file that can be read. */
struct module *space_module(struct spaces *spaces, pid_t pid, uint64_t address, uint64_t *bias);

/* The unwind rule for a link-time address, or NULL. The module keeps it. */
Dwarf_Frame *module_rule(struct module *module, uint64_t address);

/* Likewise for code that has no rule in its file, so that one is derived. */
const struct frame_range *module_derived_rule(struct module *module, uint64_t address);

struct place space_place(struct spaces *spaces, pid_t pid, uint64_t address);

static inline bool same_place(struct place a, struct place b)
{
	return a.object == b.object && a.offset == b.offset;
}

/* Has a process's mappings read again when they are next needed. */
void spaces_forget(struct spaces *spaces, pid_t pid);
void spaces_close(struct spaces *spaces);

#endif
