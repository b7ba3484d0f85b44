// SPDX-License-Identifier: MIT
/* Follows calls out of critical sections from file to file, and tells the probes what is where. */
#include "pgstall/trace/code_map.h"

#include <bpf/bpf.h>
#include <elf.h>
#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/util.h"

#define TABLE_BYTES (CODE_ENTRIES * sizeof(struct code_entry))

/* An extension calls the server, which calls libc, which may call its loader. */
#define FILE_HOPS 4

/* Where sites do not name their source file, code this near is taken to be from the same one. */
#define SOURCE_FILE_BYTES (128 << 10)

/* Reading a process's maps delays its page faults. */
#define VISITS_EACH_POLL 16

struct loaded_file {
	struct code_file *file;
	uint64_t bias;
};

/* The files of one process. */
struct address_space {
	struct code_map *map;
	pid_t pid;
	struct loaded_file *loaded;
	size_t count;
};

static struct code_file *file_add(struct code_map *map, int fd, const char *path,
				  struct error *error)
{
	struct code_file *file = code_file_open(fd, path, &map->table, error);

	if (file)
		map->files[map->file_count++] = file;
	return file;
}

static void space_add(struct address_space *space, struct code_file *file, uint64_t bias)
{
	*ARRAY_APPEND(space->loaded, space->count) = (struct loaded_file){ file, bias };
}

static void space_add_library(const struct library *library, void *context)
{
	struct address_space *space = context;
	struct code_map *map = space->map;
	struct code_file *file = NULL;
	struct error ignored;
	struct stat status;

	if (fstat(library->fd, &status))
		return;
	for (size_t i = 0; i < map->file_count && !file; i++)
		if (mapped_file_is(&map->files[i]->elf, &status))
			file = map->files[i];
	if (!file && map->file_count < CODE_FILES - 1 /* the vDSO */) {
		file = file_add(map, library->fd, library->path, &ignored);
		if (file && space->pid == map->probes->cluster->pid)
			code_file_publish_sem_wait(file, &map->table);
		if (file && !file->site_count)
			mapped_file_release_image(&file->elf);
	}
	if (file)
		space_add(space, file, library->start - file->base);
}

/*
 * libc calls the vDSO through pointers, so every function in it gets unwind rules. They are read
 * from our own vDSO, which the kernel gives to the server too.
 */
static void space_add_vdso(struct address_space *space)
{
	const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	uint64_t address = procfs_auxiliary_value(space->pid, AT_SYSINFO_EHDR);
	struct code_file *file;
	struct error ignored;
	int fd;

	if (!header || !address)
		return;
	fd = vdso_file_create(header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr));
	if (fd < 0)
		return;
	file = file_add(space->map, fd, "[vdso]", &ignored);
	close(fd);
	if (file) {
		code_file_publish_frames(file, true, &space->map->table);
		space_add(space, file, address - file->base);
	}
}

/*
 * The GOT tells which variant of a function such as memcpy the loader chose. A slot that is not yet
 * bound points back into its own file, and the function is then looked up by name.
 */
static void import_resolve(const struct address_space *space, const struct loaded_file *from,
			   const struct frame_import *import)
{
	/* Whatever is read here only chooses which functions get unwind rules. */
	uint64_t target = 0;
	struct iovec local = { &target, sizeof(target) };
	struct iovec slot = { (void *)(import->got_slot + from->bias), sizeof(target) };
	struct symbol symbol;

	if (process_vm_readv(space->pid, &local, 1, &slot, 1, 0) != sizeof(target))
		target = 0;
	for (const struct loaded_file *to = space->loaded; to < space->loaded + space->count;
	     to++) {
		if ((to != from || !import->name[0]) &&
		    target - to->bias >= to->file->mapping.start &&
		    target - to->bias < to->file->mapping.end) {
			code_file_add_root(to->file, target - to->bias);
			return;
		}
	}
	for (const struct loaded_file *to = space->loaded; to < space->loaded + space->count;
	     to++) {
		if (code_file_image(to->file) &&
		    image_export(to->file->elf.image, import->name, &symbol)) {
			code_file_add_root(to->file, symbol.address);
			return;
		}
	}
}

/* Returns whether any file got new unwind rules. */
static bool space_follow_calls(const struct address_space *space)
{
	bool changed = false;

	for (int hop = 0; hop < FILE_HOPS; hop++) {
		for (size_t i = 0; i < space->count; i++) {
			struct code_file *file = space->loaded[i].file;

			while (file->imports_resolved < file->import_count)
				import_resolve(space, &space->loaded[i],
					       &file->imports[file->imports_resolved++]);
		}
		for (size_t i = 0; i < space->count; i++) {
			struct code_file *file = space->loaded[i].file;

			if (file->roots_published == file->root_count)
				continue;
			/*
			 * A call through a pointer most often stays in its library, so cover all of
			 * that. The executable, at index 0, is too big to cover.
			 */
			code_file_publish_frames(file, file->calls_blindly && i > 0,
						 &space->map->table);
			changed = true;
		}
	}
	for (size_t i = 0; i < space->count; i++)
		mapped_file_release_image(&space->loaded[i].file->elf);
	return changed;
}

static void mappings_add(struct code_mappings *mappings, struct code_file *file, uint64_t bias)
{
	struct code_mapping mapping = file->mapping;

	if (!mapping.count[CODE_SECTION] && !mapping.count[CODE_FRAME] &&
	    !mapping.count[CODE_SLEEP])
		return;
	if (mappings->count == MAX_MAPPINGS) {
		file->complete = false;
		return;
	}
	mapping.start += bias;
	mapping.end += bias;
	mapping.bias = bias;
	mappings->mappings[mappings->count++] = mapping;
}

/* A probe that reads these as they change can only miss a holder: its lock would not match. */
static void publish_inherited(const struct code_map *map)
{
	struct code_mappings mappings = { 0 };

	for (size_t i = 0; i < map->file_count; i++)
		if (map->files[i]->inherited)
			mappings_add(&mappings, map->files[i], map->files[i]->mapping.bias);
	/* The entries must be visible before the mappings that lead to them. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
	map->probes->bpf->bss->shared_mappings = mappings;
}

/* A holder's stack is taken inside libc, as it wakes a waiter, and must be unwound from there. */
static void add_release_roots(struct code_file *file)
{
	static const char *const names[] = { "LWLockRelease", "LWLockUpdateVar",
					     "PGSemaphoreUnlock" };
	struct symbol symbol;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (image_export(file->elf.image, names[i], &symbol))
			code_file_add_root(file, symbol.address);
}

void code_map_open(struct code_map *map, struct probes *probes, const struct server *server,
		   struct conditions *conditions)
{
	const struct cluster *cluster = probes->cluster;
	struct address_space space = { .map = map, .pid = cluster->pid };
	struct error problem;

	*map = (struct code_map){ .probes = probes, .server = server };
	map->table.entries =
		mmap(NULL, TABLE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (map->table.entries == MAP_FAILED)
		out_of_memory();
	if (!file_add(map, cluster->exe_fd, cluster->exe, &problem)) {
		conditions_lack(conditions, "spinlock holders", problem.text);
		return;
	}
	if (map->files[0]->mapped_count < map->files[0]->site_count / 2)
		conditions_lack(
			conditions, "most spinlock holders",
			"the server's critical sections are not understood, as happens with PostgreSQL 19 at -O0");
	code_file_publish_sleepers(map->files[0], &probes->plan.sleeps, &map->table);
	if (conditions->by == BY_CALLER)
		add_release_roots(map->files[0]);
	space_add(&space, map->files[0], cluster->bias);
	server_each_library(server, cluster->pid, space_add_library, &space);
	space_add_vdso(&space);
	space_follow_calls(&space);
	for (size_t i = 0; i < space.count; i++) {
		space.loaded[i].file->inherited = true;
		space.loaded[i].file->mapping.bias = space.loaded[i].bias;
	}
	free(space.loaded);
}

int code_map_publish(struct code_map *map, struct error *error)
{
	void *entries = mmap(NULL, TABLE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
			     bpf_map__fd(map->probes->bpf->maps.code), 0);

	if (entries == MAP_FAILED)
		return error_bpf(error, "map the table of critical sections", -errno);
	memcpy(entries, map->table.entries, map->table.count * sizeof(struct code_entry));
	munmap(map->table.entries, TABLE_BYTES);
	map->table.entries = entries;
	publish_inherited(map);
	return 0;
}

static bool backend_visit(struct code_map *map, pid_t pid)
{
	struct address_space space = { .map = map, .pid = pid };
	struct code_mappings own = { 0 };

	space_add(&space, map->files[0], map->files[0]->mapping.bias);
	server_each_library(map->server, pid, space_add_library, &space);
	if (space_follow_calls(&space))
		publish_inherited(map);
	for (size_t i = 0; i < space.count; i++)
		if (!space.loaded[i].file->inherited)
			mappings_add(&own, space.loaded[i].file, space.loaded[i].bias);
	free(space.loaded);
	if (!own.count)
		return false;
	map->probes->control->private_mappings = true;
	return !bpf_map_update_elem(bpf_map__fd(map->probes->bpf->maps.private_mappings), &pid,
				    &own, BPF_ANY);
}

static void visits_forget_dead(struct code_map *map)
{
	struct code_visit *visit = map->visits, *next;

	HASH_CLEAR(hh, map->visits);
	for (; visit; visit = next) {
		next = visit->hh.next;
		if (visit->alive) {
			visit->alive = false;
			HASH_ADD_INT(map->visits, pid, visit);
		} else {
			free(visit);
		}
	}
}

bool code_map_follow(struct code_map *map, const struct process_list *process_list)
{
	size_t budget = VISITS_EACH_POLL;
	bool learnt = false;

	for (size_t i = 0; map->file_count && i < process_list->count; i++) {
		const struct process_entry *entry = &process_list->processes[i].now;
		pid_t pid = (pid_t)entry->pid;
		struct code_visit *visit;

		if (!entry->added_code_pages)
			continue;
		HASH_FIND_INT(map->visits, &pid, visit);
		if (!visit) {
			visit = xcalloc(1, sizeof(*visit));
			visit->pid = pid;
			HASH_ADD_INT(map->visits, pid, visit);
		}
		visit->alive = true;
		if (visit->code_pages != entry->added_code_pages && budget) {
			budget--;
			visit->code_pages = entry->added_code_pages;
			learnt |= backend_visit(map, pid);
		}
	}
	visits_forget_dead(map);
	return learnt;
}

/* Code that names no lock of its own could take any, but keeps to the locks of its source file. */
static bool site_may_take(const struct code_file *file, const struct section_site *site,
			  uint64_t lock, const char *source, uint64_t caller)
{
	const struct address_rule *rule = &site->lock;

	if (site->lock_is_global && !(rule->flags & RULE_LOAD) && file->inherited)
		return file->mapping.bias + rule->displacement + rule->offset == lock;
	if (!source[0])
		return file->mapping.bias + site->address - caller + SOURCE_FILE_BYTES <
		       2 * SOURCE_FILE_BYTES;
	return !site->file[0] || !strcmp(site->file, source);
}

bool code_map_covers(const struct code_map *map, uint64_t lock, const char *source, uint64_t caller)
{
	bool known = false;

	for (size_t i = 0; lock && (source[0] || caller) && i < map->file_count; i++) {
		const struct code_file *file = map->files[i];

		for (size_t j = 0; j < file->site_count; j++) {
			const struct section_site *site = &file->sites[j];

			if (!site_may_take(file, site, lock, source, caller))
				continue;
			/* A backend's own library is mapped only some time after it is loaded. */
			if (!site->mapped || !file->complete || !file->inherited)
				return false;
			known = true;
		}
	}
	return known;
}

bool code_map_coverage(const struct code_map *map, size_t index, struct section_coverage *coverage)
{
	for (size_t i = 0; i < map->file_count; i++) {
		const struct code_file *file = map->files[i];

		if (!file->site_count || index--)
			continue;
		*coverage = (struct section_coverage){ .mapped = file->complete ? file->mapped_count
										: 0,
						       .sites = file->site_count };
		memcpy(coverage->file, file->name, sizeof(file->name));
		return true;
	}
	return false;
}

void code_map_close(struct code_map *map)
{
	visits_forget_dead(map);
	for (size_t i = 0; i < map->file_count; i++)
		code_file_close(map->files[i]);
	if (map->table.entries)
		munmap(map->table.entries, TABLE_BYTES);
	*map = (struct code_map){ 0 };
}
