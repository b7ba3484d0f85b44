// SPDX-License-Identifier: MIT
/*
 * Keeps the analyses of the server's files from one run to the next. No input changes those files,
 * and analysing them takes a hundred times as long as the rest of a run.
 */
#include <string.h>

#include "binary/plan.h"
#include "binary/sections.h"
#include "binary/statics.h"
#include "base/alloc.h"
#include "fuzz.h"
#include "pgstall/server/procfs.h"

struct file {
	struct stat status;
	struct image *image;
	struct section_map sections;
	bool mapped;
};

struct answer {
	const char *name;
	bool found;
	struct symbol symbol;
};

static struct file *files;
static size_t file_count;

struct image *__real_image_open(int fd, const char *name, struct error *error);
void __real_image_close(struct image *image);
bool __real_image_symbol(const struct image *image, const char *name, struct symbol *symbol);
int __real_section_map_build(const struct image *image, struct section_map *map,
			     struct error *error);
void __real_plan_build(const struct image *image, struct probe_plan *plan);
void __real_statics_find(const struct image *image, struct statics *statics);

static struct file *file_of(const struct image *image)
{
	for (size_t i = 0; i < file_count; i++)
		if (files[i].image == image)
			return &files[i];
	return NULL;
}

/* A file without a name is a copy of the vDSO, which is memory and can be damaged. */
struct image *__wrap_image_open(int fd, const char *name, struct error *error)
{
	struct stat status;

	if (fstat(fd, &status) || !status.st_nlink)
		return __real_image_open(fd, name, error);
	for (size_t i = 0; i < file_count; i++)
		if (same_file(&files[i].status, &status))
			return files[i].image;
	*ARRAY_APPEND(files, file_count) =
		(struct file){ status, .image = __real_image_open(fd, name, error) };
	return files[file_count - 1].image;
}

void __wrap_image_close(struct image *image)
{
	if (!file_of(image))
		__real_image_close(image);
}

static void *copy_of(const void *array, size_t count, size_t size)
{
	return count ? memcpy(xcalloc(count, size), array, count * size) : NULL;
}

int __wrap_section_map_build(const struct image *image, struct section_map *map,
			     struct error *error)
{
	struct file *file = file_of(image);

	if (!file)
		return __real_section_map_build(image, map, error);
	if (!file->mapped)
		assert(!__real_section_map_build(image, &file->sections, error));
	file->mapped = true;
	*map = file->sections;
	map->ranges = copy_of(map->ranges, map->range_count, sizeof(*map->ranges));
	map->calls = copy_of(map->calls, map->call_count, sizeof(*map->calls));
	map->sites = copy_of(map->sites, map->site_count, sizeof(*map->sites));
	return 0;
}

/* The remaining three are asked only about the executable. */
bool __wrap_image_symbol(const struct image *image, const char *name, struct symbol *symbol)
{
	static struct answer *answers;
	static size_t count;
	size_t i = 0;

	while (i < count && strcmp(answers[i].name, name) != 0)
		i++;
	if (i == count) {
		ARRAY_APPEND(answers, count)->name = strdup(name);
		answers[i].found = __real_image_symbol(image, name, &answers[i].symbol);
	}
	if (answers[i].found)
		*symbol = answers[i].symbol;
	return answers[i].found;
}

void __wrap_plan_build(const struct image *image, struct probe_plan *plan)
{
	static struct probe_plan kept;

	if (!kept.sleeps.point_count)
		__real_plan_build(image, &kept);
	*plan = kept;
}

void __wrap_statics_find(const struct image *image, struct statics *statics)
{
	static struct statics kept;

	if (!kept.held_lwlocks)
		__real_statics_find(image, &kept);
	*statics = kept;
}
