// SPDX-License-Identifier: MIT
/* Fuzzes all that reads an ELF file. An input is the file. */
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "binary/arch/isa.h"
#include "binary/plan.h"
#include "binary/sections.h"
#include "binary/statics.h"
#include "base/util.h"
#include "fuzz.h"
#include "pgstall/server/postmaster.h"
#include "pgstall/server/symbols/debug_file.h"
#include "binary/unwind.h"

#define FRAME_DEPTH 3
#define MOST_ROOTS 16
#define LONGEST_CHANGE 16

/* The probes index arrays of registers by these. */
static void check_rule(const struct address_rule *rule)
{
	assert(rule->base < REG_COUNT || rule->base == REG_NONE);
	assert(rule->index < REG_COUNT || rule->index == REG_NONE);
}

static void check_point(const struct image *image, const struct probe_point *point)
{
	uint64_t offset;

	assert(image_file_offset(image, point->address, &offset));
}

static void make_plan(const struct image *image)
{
	static struct probe_plan plan;

	plan_build(image, &plan);
	for (size_t i = 0; i < plan.spin.attempt_count; i++) {
		check_point(image, &plan.spin.attempts[i].point);
		check_rule(&plan.spin.attempts[i].lock.rule);
	}
	for (size_t i = 0; i < plan.spin.caller_count; i++)
		check_rule(&plan.spin.callers[i].lock.rule);
	for (size_t i = 0; i < plan.sleeps.point_count; i++)
		check_point(image, &plan.sleeps.points[i]);
}

static void make_frames(const struct image *image, const uint64_t *roots, size_t count)
{
	struct frame_table table;
	struct error error;

	assert(!frame_table_build(image, roots, count, FRAME_DEPTH, &table, &error));
	assert(table.range_count <= FRAME_MAX_RANGES);
	for (size_t i = 0; i < table.range_count; i++) {
		assert(table.ranges[i].start < table.ranges[i].end);
		assert(!i || table.ranges[i - 1].end <= table.ranges[i].start);
	}
	frame_table_free(&table);
}

static void make_sections(const struct image *image)
{
	uint64_t roots[MOST_ROOTS];
	struct section_map map;
	struct error error;
	size_t count = 0;

	if (section_map_build(image, &map, &error))
		return;
	for (size_t i = 0; i < map.range_count; i++) {
		assert(map.ranges[i].start < map.ranges[i].end);
		assert(!i || map.ranges[i - 1].end <= map.ranges[i].start);
		check_rule(&map.ranges[i].lock);
	}
	for (size_t i = 0; i < map.call_count; i++) {
		check_rule(&map.calls[i].lock);
		if (count < MOST_ROOTS)
			roots[count++] = map.calls[i].callee;
	}
	section_map_free(&map);
	make_frames(image, count ? roots : NULL, count);
}

static void name_functions(const struct image *image, const char *path)
{
	struct function_table table = {};
	char folder[PATH_MAX];
	struct frame_range range;
	uint64_t start;
	int root;

	/* A seed's debug link names the input itself. */
	snprintf(folder, sizeof(folder), "%s", path);
	root = open(dirname(folder), O_PATH);
	function_table_load(&table, image_elf(image));
	debug_file_load(&table, image_elf(image), "/input", root);
	close(root);
	for (size_t i = 0; i < MOST_ROOTS && image_function_start(image, i, &start); i++) {
		assert(strlen(function_table_find(&table, start + 1, start) ?: "unnamed"));
		if (i % 8 == 7)
			frame_at(image, start + 1, &range);
	}
	function_table_free(&table);
	keeps_frame_pointers(image);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *path = input_file(data, size);
	int fd = open(path, O_RDONLY);
	struct statics statics;
	struct error error;
	struct image *image = image_open(fd, "input", &error);
	char version[32];

	if (postmaster_version(fd, version, sizeof(version)))
		check_clean(version);
	close(fd);
	if (!image)
		return 0;
	make_plan(image);
	statics_find(image, &statics);
	make_sections(image);
	name_functions(image, path);
	image_close(image);
	return 0;
}

/* A byte more or less would move all that follows, and the file would be refused at once. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned int seed)
{
	static const uint8_t padding[LONGEST_CHANGE];
	size_t at, length = 1 + rand_r(&seed) % LONGEST_CHANGE;
	int tries = 8;

	if (size <= LONGEST_CHANGE || rand_r(&seed) % 100 == 0)
		return LLVMFuzzerMutate(data, size, room);
	do
		at = rand_r(&seed) % (size - LONGEST_CHANGE);
	while (--tries && !memcmp(data + at, padding, sizeof(padding)));
	LLVMFuzzerMutate(data + at, length, length);
	return size;
}
