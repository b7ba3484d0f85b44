// SPDX-License-Identifier: MIT
/* Searches x86-64 code for byte patterns, which is far faster than decoding it. */
#include <string.h>

#include "base/array.h"
#include "binary/insn.h"
#include "base/util.h"

#define CHUNK_BYTES 32768
#define MAX_TARGETS 16

#define OPCODE_CALL 0xe8
#define OPCODE_JUMP 0xe9
#define OPCODE_INDIRECT 0xff
#define MODRM_CALL_RIP 0x15
#define MODRM_JUMP_RIP 0x25
#define PREFIX_BND 0xf2
#define PREFIX_LOCK 0xf0
#define OPCODE_EXCHANGE_BYTE 0x86

static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };

struct scan {
	const struct image *image;
	uint64_t targets[MAX_TARGETS]; /* the function, its GOT slots and its PLT stubs */
	size_t target_count;
	uint64_t *hits;
	size_t count, capacity;
};

static int32_t displacement_at(const uint8_t *bytes)
{
	int32_t displacement;

	memcpy(&displacement, bytes, sizeof(displacement));
	return displacement;
}

uint64_t stub_slot(const struct image *image, uint64_t address, size_t *length)
{
	uint8_t bytes[sizeof(endbr64) + 7];
	size_t at = 0;

	if (!image_read(image, address, bytes, sizeof(bytes)))
		return 0;
	if (!memcmp(bytes, endbr64, sizeof(endbr64)))
		at += sizeof(endbr64);
	if (bytes[at] == PREFIX_BND)
		at++;
	if (bytes[at] != OPCODE_INDIRECT || bytes[at + 1] != MODRM_JUMP_RIP)
		return 0;
	*length = at + 6;
	return address + *length + displacement_at(bytes + at + 2);
}

bool bytes_may_exchange(const uint8_t *bytes, size_t size)
{
	return memchr(bytes, PREFIX_LOCK, size) && memchr(bytes, OPCODE_EXCHANGE_BYTE, size);
}

bool bytes_may_call(const uint8_t *bytes, size_t size)
{
	return memchr(bytes, OPCODE_CALL, size);
}

static bool is_target(const struct scan *scan, uint64_t address)
{
	for (size_t i = 0; i < scan->target_count; i++) {
		if (scan->targets[i] == address)
			return true;
	}
	return false;
}

static void add_target(struct scan *scan, uint64_t address)
{
	if (scan->target_count < MAX_TARGETS)
		scan->targets[scan->target_count++] = address;
}

static void note_stub(struct scan *scan, uint64_t end)
{
	size_t length;

	for (uint64_t start = end - 7 - sizeof(endbr64); start <= end - 6; start++) {
		if (stub_slot(scan->image, start, &length) && start + length == end)
			add_target(scan, start);
	}
}

static void note_call(struct scan *scan, uint64_t end)
{
	if (scan->count < scan->capacity)
		scan->hits[scan->count] = end - 1;
	scan->count++;
}

/* An instruction that is an opcode and a 32-bit displacement; `note` is given its end. */
struct pattern {
	uint8_t opcode[2];
	size_t size;
	void (*note)(struct scan *scan, uint64_t end);
};

static const struct pattern stub_pattern = { { OPCODE_INDIRECT, MODRM_JUMP_RIP }, 2, note_stub };

/* The last is only for a function that has a GOT slot. */
static const struct pattern call_patterns[] = {
	{ { OPCODE_CALL }, 1, note_call },
	{ { OPCODE_JUMP }, 1, note_call },
	{ { OPCODE_INDIRECT, MODRM_CALL_RIP }, 2, note_call },
};

/* Finds the instances that start in the first CHUNK_BYTES. */
static void scan_chunk(struct scan *scan, const uint8_t *bytes, size_t size, uint64_t address,
		       const struct pattern *pattern)
{
	const uint8_t *limit = bytes + MIN(size, CHUNK_BYTES);

	for (const uint8_t *at = bytes; (at = memchr(at, pattern->opcode[0], limit - at)); at++) {
		size_t end = at - bytes + pattern->size + sizeof(int32_t);

		if (end <= size && at[pattern->size - 1] == pattern->opcode[pattern->size - 1] &&
		    is_target(scan, address + end + displacement_at(at + pattern->size)))
			pattern->note(scan, address + end);
	}
}

static void scan_code(struct scan *scan, const struct pattern *patterns, size_t count)
{
	/* Chunks overlap by one byte less than the six of a pattern. */
	uint8_t bytes[CHUNK_BYTES + 5];
	struct symbol segment;

	for (size_t i = 0; image_code(scan->image, i, &segment); i++) {
		for (uint64_t at = 0; at < segment.size; at += CHUNK_BYTES) {
			size_t size = MIN(segment.size - at, sizeof(bytes));

			if (!image_read(scan->image, segment.address + at, bytes, size))
				return;
			for (size_t n = 0; n < count; n++)
				scan_chunk(scan, bytes, size, segment.address + at, &patterns[n]);
		}
	}
}

size_t calls_scan(const struct image *image, const char *name, uint64_t *hits, size_t capacity)
{
	struct scan scan = { .image = image, .hits = hits, .capacity = capacity };
	struct symbol function;
	uint64_t slot = 0;
	bool has_slot;

	while (scan.target_count < MAX_TARGETS && (slot = image_import_slot(image, name, slot)))
		add_target(&scan, slot);
	has_slot = scan.target_count;
	if (has_slot)
		scan_code(&scan, &stub_pattern, 1);
	if (image_export(image, name, &function))
		add_target(&scan, function.address);
	if (scan.target_count)
		scan_code(&scan, call_patterns, ARRAY_SIZE(call_patterns) - !has_slot);
	array_sort(hits, MIN(scan.count, capacity), sizeof(*hits));
	return scan.count;
}

size_t calls_scan_address(const struct image *image, uint64_t function, uint64_t *hits,
			  size_t capacity)
{
	struct scan scan = { .image = image, .hits = hits, .capacity = capacity };

	add_target(&scan, function);
	scan_code(&scan, call_patterns, ARRAY_SIZE(call_patterns) - 1);
	array_sort(hits, MIN(scan.count, capacity), sizeof(*hits));
	return scan.count;
}
