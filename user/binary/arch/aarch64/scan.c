// SPDX-License-Identifier: MIT
/* Searches arm64 code for the words of calls, which is far faster than decoding it. */
#include "base/array.h"
#include "base/util.h"
#include "binary/arch/aarch64/encoding.h"
#include "binary/insn.h"

#define CHUNK_WORDS 8192
#define MAX_TARGETS 16

/* A PLT stub is these four, perhaps after bti c, and perhaps with autia1716 before the last. */
#define BTI_C 0xd503245f
#define AUTIA1716 0xd503219f
#define IS_ADRP_X16(word) (((word)&0x9f00001f) == 0x90000010)
#define IS_LDR_X17(word) (((word)&0xffc003ff) == 0xf9400211)
#define IS_ADD_X16(word) (((word)&0xffc003ff) == 0x91000210)
#define BR_X17 0xd61f0220

/* Without optimisation, tas() is no longer than this, and calls a helper for the exchange. */
#define LONGEST_TAS_BYTES 64

struct scan {
	const struct image *image;
	uint64_t slots[MAX_TARGETS];   /* in the GOT */
	uint64_t targets[MAX_TARGETS]; /* the function and its PLT stubs */
	size_t slot_count, target_count;
	uint64_t *hits;
	size_t count, capacity;
};

uint64_t stub_slot(const struct image *image, uint64_t address, size_t *length)
{
	size_t size, count;
	const uint8_t *bytes = image_bytes(image, address, &size);
	uint32_t words[6] = { 0 }, *first = words;

	if (!bytes)
		return 0;
	memcpy(words, bytes, MIN(size, sizeof(words)));
	first += words[0] == BTI_C;
	count = 4 + (first[3] == AUTIA1716);
	if (!IS_ADRP_X16(first[0]) || !IS_LDR_X17(first[1]) || !IS_ADD_X16(first[2]) ||
	    first[count - 1] != BR_X17)
		return 0;
	*length = (first - words + count) * INSN_BYTES;
	return relative_address(first[0], address + (first - words) * INSN_BYTES) +
	       field(first[2], 10, 12);
}

bool bytes_may_exchange(const uint8_t *bytes, size_t size)
{
	(void)bytes;
	return size <= LONGEST_TAS_BYTES;
}

bool bytes_may_call(const uint8_t *bytes, size_t size)
{
	for (size_t at = 0; at + INSN_BYTES <= size; at += INSN_BYTES)
		if (is_direct_call(word_at(bytes + at)))
			return true;
	return false;
}

static bool is_among(const uint64_t *list, size_t count, uint64_t address)
{
	for (size_t i = 0; i < count; i++)
		if (list[i] == address)
			return true;
	return false;
}

static void add_target(struct scan *scan, uint64_t address)
{
	if (scan->target_count < MAX_TARGETS)
		scan->targets[scan->target_count++] = address;
}

static void note_stub(struct scan *scan, uint32_t word, uint64_t address)
{
	size_t length;

	if (!IS_ADRP_X16(word))
		return;
	for (uint64_t start = address - INSN_BYTES; start <= address; start += INSN_BYTES)
		if (is_among(scan->slots, scan->slot_count, stub_slot(scan->image, start, &length)))
			add_target(scan, start);
}

static void note_call(struct scan *scan, uint32_t word, uint64_t address)
{
	if (!is_direct_jump_or_call(word) ||
	    !is_among(scan->targets, scan->target_count, direct_target(word, address)))
		return;
	if (scan->count < scan->capacity)
		scan->hits[scan->count] = address + INSN_BYTES - 1;
	scan->count++;
}

/* It is inlined so that `note` is too. */
static inline void scan_code(struct scan *scan, void (*note)(struct scan *, uint32_t, uint64_t))
{
	uint32_t words[CHUNK_WORDS];
	struct symbol segment;

	for (size_t i = 0; image_code(scan->image, i, &segment); i++) {
		for (uint64_t at = 0; at < segment.size; at += sizeof(words)) {
			size_t size = MIN(segment.size - at, sizeof(words));

			if (!image_read(scan->image, segment.address + at, words, size))
				return;
			for (size_t n = 0; n < size / INSN_BYTES; n++)
				note(scan, words[n], segment.address + at + n * INSN_BYTES);
		}
	}
}

static size_t calls_find(struct scan *scan)
{
	if (scan->target_count)
		scan_code(scan, note_call);
	array_sort(scan->hits, MIN(scan->count, scan->capacity), sizeof(*scan->hits));
	return scan->count;
}

/* With -fno-plt a call takes its target from a register, so it is not found. */
size_t calls_scan(const struct image *image, const char *name, uint64_t *hits, size_t capacity)
{
	struct scan scan = { .image = image, .hits = hits, .capacity = capacity };
	struct symbol function;
	uint64_t slot = 0;

	while (scan.slot_count < MAX_TARGETS && (slot = image_import_slot(image, name, slot)))
		scan.slots[scan.slot_count++] = slot;
	if (scan.slot_count)
		scan_code(&scan, note_stub);
	if (image_export(image, name, &function))
		add_target(&scan, function.address);
	return calls_find(&scan);
}

size_t calls_scan_address(const struct image *image, uint64_t function, uint64_t *hits,
			  size_t capacity)
{
	struct scan scan = { .image = image, .hits = hits, .capacity = capacity };

	add_target(&scan, function);
	return calls_find(&scan);
}
