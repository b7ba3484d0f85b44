// SPDX-License-Identifier: MIT
/* Reads a process's mappings only when the postmaster's, which it inherits, do not answer. */
#include "pgstall/blockers/space.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "pgstall/model/snapshot.h"

#define MOST_MODULES 256
#define MOST_VDSO_BYTES 65536

/* Code or shared memory. */
struct area {
	uint64_t start, end, offset, inode;
	uint64_t file_start; /* code: where its file's first page is mapped */
	bool shared, vdso, opened;
	struct module *module;
};

struct process_maps {
	pid_t pid;
	struct area *areas;
	size_t count;
	UT_hash_handle hh;
};

/* Deriving a rule takes a millisecond, and a stack can lead anywhere. */
#define MOST_DERIVED 256

struct cached_rule {
	uint64_t address;
	Dwarf_Frame *frame;
	bool is_derived;
	struct frame_range derived; /* its `end` is 0 if that failed */
	UT_hash_handle hh;
};

static void maps_read(struct process_maps *process)
{
	struct procfs_mapping mapping;
	struct procfs_maps maps;

	if (!procfs_maps_open(process->pid, &maps))
		return;
	while (procfs_maps_next(&maps, &mapping)) {
		if (mapping.shared || (mapping.executable && mapping.file_start))
			*ARRAY_APPEND(process->areas, process->count) =
				(struct area){ mapping.start,	    mapping.end,
					       mapping.offset,	    mapping.inode,
					       mapping.file_start,  mapping.shared,
					       .vdso = mapping.vdso };
	}
	procfs_maps_close(&maps);
}

static struct area *area_at(struct spaces *spaces, pid_t pid, uint64_t address)
{
	struct process_maps *process;

	HASH_FIND_INT(spaces->processes, &pid, process);
	if (!process) {
		process = xcalloc(1, sizeof(*process));
		process->pid = pid;
		maps_read(process);
		HASH_ADD_INT(spaces->processes, pid, process);
	}
	for (size_t i = 0; i < process->count; i++)
		if (address >= process->areas[i].start && address < process->areas[i].end)
			return &process->areas[i];
	return NULL;
}

static int vdso_open(const struct spaces *spaces, pid_t pid, const struct area *area)
{
	size_t size = area->end - area->start;
	char bytes[MOST_VDSO_BYTES];

	if (size > sizeof(bytes) || !space_read(spaces, pid, area->start, bytes, size))
		return -1;
	return vdso_file_create(bytes, size);
}

static int area_open(const struct spaces *spaces, pid_t pid, const struct area *area)
{
	const struct cluster *cluster = spaces->cluster;

	if (area->file_start == cluster->bias + image_base(cluster->image))
		return fcntl(cluster->exe_fd, F_DUPFD_CLOEXEC, 0);
	if (area->vdso)
		return vdso_open(spaces, pid, area);
	return mapping_open(pid, area->start, area->end);
}

static struct module *module_find(const struct spaces *spaces, int fd)
{
	struct stat status;

	if (fstat(fd, &status))
		return NULL;
	for (struct module *module = spaces->modules; module; module = module->next)
		if (mapped_file_is(&module->elf, &status))
			return module;
	return NULL;
}

/* Takes `fd` over. A file that cannot be read is remembered too, so that it is tried only once. */
static struct module *module_of_file(struct spaces *spaces, int fd)
{
	struct module *module = module_find(spaces, fd);
	struct error ignored;

	if (module || spaces->module_count == MOST_MODULES) {
		close(fd);
		return module && module->elf.image ? module : NULL;
	}
	module = xcalloc(1, sizeof(*module));
	module->next = spaces->modules;
	spaces->modules = module;
	spaces->module_count++;
	mapped_file_init(&module->elf, fd);
	if (!mapped_file_load(&module->elf))
		return NULL;
	/* A file whose critical sections cannot be found can still be unwound through. */
	section_map_build(module->elf.image, &module->sections, &ignored);
	return module;
}

struct module *space_module(struct spaces *spaces, pid_t pid, uint64_t address, uint64_t *bias)
{
	struct area *area = area_at(spaces, spaces->cluster->pid, address);

	if (area)
		pid = spaces->cluster->pid;
	else
		area = area_at(spaces, pid, address);
	if (!area || area->shared)
		return NULL;
	if (!area->opened) {
		int fd = area_open(spaces, pid, area);

		area->opened = true;
		if (fd >= 0)
			area->module = module_of_file(spaces, fd);
	}
	if (area->module)
		*bias = area->file_start - image_base(area->module->elf.image);
	return area->module;
}

static struct cached_rule *rule_find(struct module *module, uint64_t address)
{
	Dwarf_CFI *rules = image_rules(module->elf.image);
	struct cached_rule *rule;

	HASH_FIND(hh, module->rules, &address, sizeof(address), rule);
	if (!rule) {
		rule = xcalloc(1, sizeof(*rule));
		rule->address = address;
		if (!rules || dwarf_cfi_addrframe(rules, address, &rule->frame))
			rule->frame = NULL;
		HASH_ADD(hh, module->rules, address, sizeof(address), rule);
	}
	return rule;
}

Dwarf_Frame *module_rule(struct module *module, uint64_t address)
{
	return rule_find(module, address)->frame;
}

const struct frame_range *module_derived_rule(struct module *module, uint64_t address)
{
	struct cached_rule *rule = rule_find(module, address);
	struct frame_table table;
	struct error ignored;

	if (!rule->is_derived && module->derived_count < MOST_DERIVED &&
	    !frame_table_build(module->elf.image, &address, 1, 0, &table, &ignored)) {
		for (size_t i = 0; i < table.range_count; i++)
			if (address >= table.ranges[i].start && address < table.ranges[i].end)
				rule->derived = table.ranges[i];
		frame_table_free(&table);
		module->derived_count++;
	}
	rule->is_derived = true;
	return rule->derived.end ? &rule->derived : NULL;
}

struct place space_place(struct spaces *spaces, pid_t pid, uint64_t address)
{
	const struct area *area = area_at(spaces, spaces->cluster->pid, address);

	if (area && area->shared)
		return (struct place){ 0, address };
	area = area_at(spaces, pid, address);
	if (area && area->shared)
		return (struct place){ area->inode + 1, area->offset + address - area->start };
	return (struct place){ -(uint64_t)pid, address };
}

static void maps_free(struct process_maps *process)
{
	free(process->areas);
	free(process);
}

void spaces_forget(struct spaces *spaces, pid_t pid)
{
	struct process_maps *process;

	HASH_FIND_INT(spaces->processes, &pid, process);
	if (process) {
		HASH_DEL(spaces->processes, process);
		maps_free(process);
	}
}

static void rule_free(struct cached_rule *rule)
{
	free(rule->frame);
	free(rule);
}

static void module_close(struct module *module)
{
	rows_free(module->rules, rule_free);
	section_map_free(&module->sections);
	mapped_file_close(&module->elf);
	free(module);
}

void spaces_close(struct spaces *spaces)
{
	rows_free(spaces->processes, maps_free);
	while (spaces->modules) {
		struct module *module = spaces->modules;

		spaces->modules = module->next;
		module_close(module);
	}
}
