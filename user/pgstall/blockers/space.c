// SPDX-License-Identifier: MIT
/* Reads a process's mappings only when the postmaster's, which it inherits, do not answer. */
#include "pgstall/blockers/space.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "pgstall/server/procfs.h"
#include "pgstall/model/snapshot.h"

#define MOST_MODULES 256
#define MOST_VDSO_BYTES 65536

/* Code or shared memory. */
struct area {
	uint64_t start, end, offset, inode;
	uint64_t head_start; /* code: where its file's first page is mapped */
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
	struct procfs_mapping mapping, head = { 0 };
	struct procfs_maps maps;

	if (!procfs_maps_open(process->pid, &maps))
		return;
	while (procfs_maps_next(&maps, &mapping)) {
		bool vdso = !strcmp(mapping.path, "[vdso]");

		if (!mapping.offset && (mapping.inode || vdso))
			head = mapping;
		if (mapping.shared ||
		    (mapping.executable && (vdso || mapping.inode) && mapping.inode == head.inode))
			*ARRAY_APPEND(process->areas, process->count) =
				(struct area){ mapping.start, mapping.end, mapping.offset,
					       mapping.inode, head.start,  mapping.shared,
					       .vdso = vdso };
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
	int fd;

	if (size > sizeof(bytes) || !space_read(spaces, pid, area->start, bytes, size))
		return -1;
	fd = memfd_create("vdso", MFD_CLOEXEC);
	if (fd < 0 || write(fd, bytes, size) == (ssize_t)size)
		return fd;
	close(fd);
	return -1;
}

static int area_open(const struct spaces *spaces, pid_t pid, const struct area *area)
{
	const struct cluster *cluster = spaces->cluster;
	char entry[64];

	if (area->head_start == cluster->bias + image_base(cluster->image))
		return fcntl(cluster->exe_fd, F_DUPFD_CLOEXEC, 0);
	if (area->vdso)
		return vdso_open(spaces, pid, area);
	snprintf(entry, sizeof(entry), "map_files/%" PRIx64 "-%" PRIx64, area->start, area->end);
	return procfs_reopen_regular(procfs_open(pid, entry, O_PATH));
}

static struct module *module_of_file(struct spaces *spaces, int fd)
{
	struct module *module;
	struct error ignored;
	struct stat status;

	if (fstat(fd, &status))
		return NULL;
	for (module = spaces->modules; module; module = module->next)
		if (module->device == status.st_dev && module->inode == status.st_ino)
			return module->image ? module : NULL;
	if (spaces->module_count == MOST_MODULES)
		return NULL;
	module = xcalloc(1, sizeof(*module));
	*module = (struct module){ status.st_dev, status.st_ino, image_open(fd, "", &ignored),
				   .next = spaces->modules };
	spaces->modules = module;
	spaces->module_count++;
	if (!module->image)
		return NULL;
	/* A file that has no map can still be unwound through. */
	section_map_build(module->image, &module->sections, &ignored);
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
		if (fd >= 0) {
			area->module = module_of_file(spaces, fd);
			close(fd);
		}
	}
	if (area->module)
		*bias = area->head_start - image_base(area->module->image);
	return area->module;
}

static struct cached_rule *rule_find(struct module *module, uint64_t address)
{
	Dwarf_CFI *rules = image_rules(module->image);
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
	    !frame_table_build(module->image, &address, 1, 0, &table, &ignored)) {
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
	if (module->image)
		image_close(module->image);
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
