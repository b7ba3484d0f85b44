// SPDX-License-Identifier: MIT
/* Copies a file's critical sections and unwind rules into the probes' table. */
#include "pgstall/trace/code_file.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/util.h"

/* How far calls are followed within one file. */
#define CALL_DEPTH 3

/* From sem_wait to its system call, in any libc. */
#define SEM_WAIT_DEPTH 5

_Static_assert(FRAME_SAVED_COUNT == SAVED_REGISTERS, "the probes restore what the analysis finds");
_Static_assert(RETURN_ADDRESS_MASK == CODE_ADDRESS_MASK, "both strip the same signature");
_Static_assert(REG_STACK == USER_REG_SP, "the probes number registers as the analysis does");
_Static_assert(REG_NONE == ONCPU_REG_NONE && RULE_LOAD == ONCPU_RULE_LOAD,
	       "the probes take the analysis's rules as they are");

/* Room for a sorted run of one kind, which replaces any earlier one. NULL if there is none. */
static struct code_entry *run_begin(struct code_file *file, enum code_kind kind, size_t count,
				    struct code_table *table)
{
	if (count > CODE_ENTRIES - table->count || file->mapping.end > UINT32_MAX) {
		file->complete = false;
		return NULL;
	}
	file->mapping.first[kind] = table->count;
	file->mapping.count[kind] = count;
	table->count += count;
	return &table->entries[file->mapping.first[kind]];
}

void code_file_add_root(struct code_file *file, uint64_t address)
{
	for (size_t i = 0; i < file->root_count; i++)
		if (file->roots[i] == address)
			return;
	*ARRAY_APPEND(file->roots, file->root_count) = address;
}

static void add_import(struct code_file *file, const struct frame_import *import)
{
	for (size_t i = 0; i < file->import_count; i++)
		if (file->imports[i].got_slot == import->got_slot)
			return;
	*ARRAY_APPEND(file->imports, file->import_count) = *import;
}

static void publish_sections(struct code_file *file, const struct section_map *map,
			     struct code_table *table)
{
	struct code_entry *run = run_begin(file, CODE_SECTION, map->range_count, table);

	for (size_t i = 0; run && i < map->range_count; i++)
		run[i] = (struct code_entry){ .start = map->ranges[i].start,
					      .end = map->ranges[i].end,
					      .lock = rule_for_probes(map->ranges[i].lock),
					      .reg = map->ranges[i].won_if_zero };
	run = run_begin(file, CODE_CALL, map->call_count, table);
	for (size_t i = 0; run && i < map->call_count; i++) {
		const struct section_call *call = &map->calls[i];

		run[i] = (struct code_entry){ .start = call->return_address,
					      .end = call->return_address + 1,
					      .lock = rule_for_probes(call->lock) };
		if (call->callee)
			code_file_add_root(file, call->callee);
		if (call->import.got_slot)
			add_import(file, &call->import);
	}
}

struct oncpu_rule rule_for_probes(struct address_rule rule)
{
	return RULE_AS(struct oncpu_rule, rule);
}

struct code_entry code_entry_of_frame(const struct frame_range *range)
{
	struct code_entry entry = { .start = range->start,
				    .end = range->end,
				    .frame.cfa_offset = range->cfa_offset,
				    .reg = range->cfa_register };

	memcpy(entry.frame.saved, range->saved, sizeof(range->saved));
	return entry;
}

void code_file_publish_frames(struct code_file *file, bool every_function, struct code_table *table)
{
	struct frame_table frames;
	struct code_entry *run;
	struct error ignored;

	file->roots_published = file->root_count;
	if (!code_file_image(file) ||
	    frame_table_build(file->elf.image, every_function ? NULL : file->roots,
			      file->root_count, CALL_DEPTH, &frames, &ignored)) {
		file->complete = false;
		return;
	}
	run = run_begin(file, CODE_FRAME, frames.range_count, table);
	for (size_t i = 0; run && i < frames.range_count; i++)
		run[i] = code_entry_of_frame(&frames.ranges[i]);
	for (size_t i = 0; i < frames.import_count; i++)
		add_import(file, &frames.imports[i]);
	frame_table_free(&frames);
}

/* Returns the entries, of which the file's mapping has the count. */
static struct code_entry *publish_sleep_frames(struct code_file *file, const uint64_t *roots,
					       size_t count, unsigned int depth,
					       struct code_table *table)
{
	struct frame_table frames;
	struct code_entry *run;
	struct error ignored;

	if (frame_table_build(file->elf.image, roots, count, depth, &frames, &ignored))
		return NULL;
	run = run_begin(file, CODE_SLEEP, frames.range_count, table);
	for (size_t i = 0; run && i < frames.range_count; i++)
		run[i] = code_entry_of_frame(&frames.ranges[i]);
	frame_table_free(&frames);
	return run;
}

void code_file_publish_sleepers(struct code_file *file, const struct sleep_plan *sleeps,
				struct code_table *table)
{
	uint64_t roots[ARRAY_SIZE(sleeps->sleepers) + 1] = { sleeps->wrapper.address };
	struct code_entry *run;

	memcpy(roots + 1, sleeps->sleepers, sizeof(sleeps->sleepers));
	run = publish_sleep_frames(file, roots, sleeps->sleeper_count + 1, 0, table);
	for (size_t i = 0; run && i < file->mapping.count[CODE_SLEEP]; i++)
		run[i].outermost = run[i].end - 1 - sleeps->wrapper.address >= sleeps->wrapper.size;
}

void code_file_publish_sem_wait(struct code_file *file, struct code_table *table)
{
	struct symbol function;

	if (image_export(file->elf.image, "sem_wait", &function))
		publish_sleep_frames(file, &function.address, 1, SEM_WAIT_DEPTH, table);
}

/* A holder inside a function that was called through a pointer would not be seen. */
static bool site_calls_blindly(const struct code_file *file, const struct section_map *map,
			       const struct section_site *site)
{
	struct symbol function;

	for (size_t i = 0; i < map->call_count; i++) {
		const struct section_call *call = &map->calls[i];

		if (!call->callee && !call->import.got_slot &&
		    image_function_at(file->elf.image, call->return_address - 1, &function) &&
		    site->address - function.address < function.size)
			return true;
	}
	return false;
}

static void keep_sites(struct code_file *file, const struct section_map *map)
{
	file->sites = xcalloc(map->site_count, sizeof(*file->sites));
	file->site_count = map->site_count;
	file->mapped_count = map->mapped_count;
	for (size_t i = 0; i < map->site_count; i++) {
		struct section_site *site = &file->sites[i];

		*site = map->sites[i];
		if (site_calls_blindly(file, map, site)) {
			site->mapped = false;
			file->calls_blindly = true;
		}
		text_clean(site->file, sizeof(site->file), site->file, sizeof(site->file));
	}
}

static void find_extent(struct code_file *file)
{
	struct symbol segment;

	file->base = image_base(file->elf.image);
	file->mapping.start = UINT64_MAX;
	for (size_t i = 0; image_code(file->elf.image, i, &segment); i++) {
		file->mapping.start = MIN(file->mapping.start, segment.address);
		file->mapping.end = MAX(file->mapping.end, segment.address + segment.size);
	}
}

struct code_file *code_file_open(int fd, const char *path, struct code_table *table,
				 struct error *error)
{
	struct code_file *file = xcalloc(1, sizeof(*file));
	const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	struct section_map map;

	text_clean(file->name, sizeof(file->name), name, strlen(name));
	mapped_file_init(&file->elf, fcntl(fd, F_DUPFD_CLOEXEC, 0));
	if (!mapped_file_image(&file->elf, file->name, error) ||
	    section_map_build(file->elf.image, &map, error)) {
		code_file_close(file);
		return NULL;
	}
	file->complete = true;
	find_extent(file);
	publish_sections(file, &map, table);
	keep_sites(file, &map);
	section_map_free(&map);
	return file;
}

struct image *code_file_image(struct code_file *file)
{
	struct error ignored;

	return mapped_file_image(&file->elf, file->name, &ignored);
}

void code_file_close(struct code_file *file)
{
	mapped_file_close(&file->elf);
	free(file->sites);
	free(file->roots);
	free(file->imports);
	free(file);
}
