/* SPDX-License-Identifier: MIT */
/* One ELF file's part of the table in which the probes look up instruction pointers. */
#ifndef TRACE_CODE_FILE_H
#define TRACE_CODE_FILE_H

#include <sys/types.h>

#include "binary/plan.h"
#include "binary/sections.h"
#include "bpf/shared/trace.h"
#include "pgstall/model/snapshot.h"
#include "pgstall/server/mapped_file.h"

/* The BPF array, mapped. Entries are only ever added, so a probe never sees one change. */
struct code_table {
	struct code_entry *entries;
	size_t count;
};

struct code_file {
	char name[NAME_SIZE];
	struct mapped_file elf;
	bool inherited;		     /* the postmaster has it */
	uint64_t base;		     /* image_base() */
	struct code_mapping mapping; /* with link-time addresses, and the postmaster's bias */

	struct section_site *sites;
	size_t site_count, mapped_count;
	bool calls_blindly; /* a section calls through a pointer */
	bool complete;	    /* all that was found fitted into the table */

	/* Functions that run inside critical sections, and what they call in other files. */
	uint64_t *roots;
	size_t root_count, roots_published;
	struct frame_import *imports;
	size_t import_count, imports_resolved;
};

/* Finds its sections and adds them to the table. It keeps its own copy of `fd`. NULL on failure. */
struct code_file *code_file_open(int fd, const char *path, struct code_table *table,
				 struct error *error);

/* Opens the image again if it was released. NULL on failure. */
struct image *code_file_image(struct code_file *file);

void code_file_add_root(struct code_file *file, uint64_t address);

/* These put what the analyses have found into the form that the probes read. */
struct oncpu_rule rule_for_probes(struct address_rule rule);
struct code_entry code_entry_of_frame(const struct frame_range *range);

/* Adds the unwind rules of its roots, or of every function, to the table. */
void code_file_publish_frames(struct code_file *file, bool every_function,
			      struct code_table *table);

/*
 * Adds the unwind rules of the functions that are on the stack during a sleep on a semaphore: those
 * of the server, given its plan, or those of the library that has sem_wait.
 */
void code_file_publish_sleepers(struct code_file *file, const struct sleep_plan *sleeps,
				struct code_table *table);
void code_file_publish_sem_wait(struct code_file *file, struct code_table *table);

void code_file_close(struct code_file *file);

#endif
