// SPDX-License-Identifier: MIT
/*
 * Of the server's megabytes the readers look at little, and at most of that in a few long walks.
 * So a change first picks one of the places in the code that read, then one of its reads.
 */
#include "damage.h"

#include <execinfo.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/util.h"
#include "fuzz.h"

#define MOST_CHANGES 32

/* From here up through the system call and remote.c to the reader. */
#define CALLERS 7

enum effect {
	EFFECT_SET,
	EFFECT_SET_SMALL,
	EFFECT_SET_EDGE,
	EFFECT_ADD,
	EFFECT_FLIP,
	EFFECT_POINT_AT_SIBLING, /* what the same code read another time: this makes cycles */
	EFFECT_POINT_ELSEWHERE,
	EFFECT_FILL,
	EFFECT_FAIL,
	EFFECT_COUNT,
};

/* One record of an input. Any bytes will do. */
struct change {
	uint16_t site, read, offset;
	uint8_t effect;
	uint8_t width_power : 2, one_process : 1;
	uint8_t is_late : 2; /* if 3, the memory changes after it has been read a few times */
	uint8_t delay : 3;
	uint64_t value;
};

struct read {
	pid_t pid;
	uint64_t address, size;
};

struct site {
	void *callers[CALLERS];
	struct read *reads;
	size_t count;
};

struct wound {
	struct read place; /* a pid of 0 is any */
	uint64_t value;
	enum effect effect;
	unsigned int spared_reads;
};

static struct site *sites;
static size_t site_count;
static struct wound wounds[MOST_CHANGES];
static size_t wound_count;
static bool noting = true;

static void note(struct read read)
{
	void *callers[CALLERS] = { 0 };
	struct site *site;
	size_t i = 0;

	backtrace(callers, CALLERS);
	while (i < site_count && memcmp(sites[i].callers, callers, sizeof(callers)) != 0)
		i++;
	site = i < site_count ? &sites[i] : ARRAY_APPEND(sites, site_count);
	memcpy(site->callers, callers, sizeof(callers));
	*ARRAY_APPEND(site->reads, site->count) = read;
}

static const struct read *read_of(size_t site, size_t read)
{
	return &sites[site % site_count].reads[read % sites[site % site_count].count];
}

uint64_t damage_address(size_t number)
{
	return read_of(number, number / site_count)->address;
}

static struct wound wound_of(const struct change *change)
{
	const struct read *read = read_of(change->site, change->read);
	struct wound wound = { *read, change->value, change->effect % EFFECT_COUNT,
			       change->is_late == 3 ? 1 + change->delay : 0 };
	uint64_t width = 1U << change->width_power;

	if (wound.effect == EFFECT_SET_SMALL)
		wound.value = change->value % 130 - 1;
	if (wound.effect == EFFECT_SET_EDGE)
		wound.value = (1ULL << change->value % (8 * width)) - (change->value >> 8 & 1);
	if (wound.effect == EFFECT_POINT_AT_SIBLING)
		wound.value = read_of(change->site, change->value)->address;
	if (wound.effect == EFFECT_POINT_ELSEWHERE)
		wound.value = damage_address(change->value);
	if (wound.effect == EFFECT_POINT_AT_SIBLING || wound.effect == EFFECT_POINT_ELSEWHERE)
		width = sizeof(uint64_t);
	wound.place.pid = change->one_process ? read->pid : 0;
	wound.place.address += change->offset % read->size / width * width;
	wound.place.size = wound.effect == EFFECT_FILL ? 1 + (change->value >> 56) : width;
	return wound;
}

void damage_choose(const uint8_t *input, size_t size)
{
	noting = false;
	wound_count = MIN(size / sizeof(struct change), MOST_CHANGES);
	for (size_t i = 0; i < wound_count; i++) {
		struct change change;

		memcpy(&change, input + i * sizeof(change), sizeof(change));
		wounds[i] = wound_of(&change);
	}
}

static void wound_apply(const struct wound *wound, uint8_t *bytes, size_t size)
{
	uint64_t value = 0;

	if (wound->effect == EFFECT_FILL) {
		for (size_t i = 0; i < size; i++)
			bytes[i] = wound->value >> 8 * (i % 2);
		return;
	}
	memcpy(&value, bytes, size);
	if (wound->effect == EFFECT_ADD)
		value += (int8_t)wound->value * (wound->value >> 8 & 1 ? 8 : 1);
	else if (wound->effect == EFFECT_FLIP)
		value ^= 1ULL << wound->value % (8 * size);
	else
		value = wound->value;
	memcpy(bytes, &value, size);
}

bool damage_apply(pid_t pid, uint64_t address, uint8_t *bytes, size_t size)
{
	if (noting && size)
		note((struct read){ pid, address, size });
	for (struct wound *wound = wounds; wound < wounds + wound_count; wound++) {
		uint64_t offset = wound->place.address - address;

		if (offset >= size || (wound->place.pid && wound->place.pid != pid))
			continue;
		if (wound->spared_reads)
			wound->spared_reads--;
		else if (wound->effect == EFFECT_FAIL)
			return false;
		else
			wound_apply(wound, bytes + offset, MIN(wound->place.size, size - offset));
	}
	return true;
}

/* Adds a change, drops one, or alters one. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned int seed)
{
	const size_t each = sizeof(struct change), count = size / each;
	uint8_t *chosen = data + (count ? rand_r(&seed) % count : 0) * each;
	int choice = rand_r(&seed) % 8;

	if (count && choice == 0) {
		memmove(chosen, data + (count - 1) * each, each);
		return (count - 1) * each;
	}
	if (count && (choice < 4 || count >= MOST_CHANGES || (count + 1) * each > room)) {
		LLVMFuzzerMutate(chosen, each, each);
		return count * each;
	}
	if ((count + 1) * each > room)
		return 0;
	for (size_t i = 0; i < each; i++)
		data[count * each + i] = rand_r(&seed) >> 8;
	/* Some checks give way only to several changes of one structure. */
	if (count && choice == 4)
		memcpy(data + count * each, chosen, offsetof(struct change, offset));
	return (count + 1) * each;
}
