// SPDX-License-Identifier: MIT
/* Finds the direct calls of a function by their bytes, and confirms each by decoding. */
#include "binary/direct_calls.h"

#include "base/util.h"
#include "binary/code.h"

static bool segment_around(const struct image *image, uint64_t address, struct symbol *segment)
{
	for (size_t i = 0; image_code(image, i, segment); i++)
		if (address - segment->address < segment->size)
			return true;
	return false;
}

size_t direct_calls_find(const struct image *image, uint64_t function, uint64_t *ends,
			 size_t capacity)
{
	struct program *program;
	struct symbol segment;
	size_t hits, count = 0;

	if (!segment_around(image, function, &segment))
		return 0;
	program = program_open(image);
	if (!program)
		return 0;
	hits = calls_scan_address(image, function, ends, capacity);
	for (size_t i = 0; i < MIN(hits, capacity); i++) {
		struct insn insn;

		if (ends[i] - segment.address < segment.size &&
		    program_insn_around(program, ends[i], &insn) &&
		    (insn.op == OP_CALL || insn.op == OP_JUMP) && insn.target == function &&
		    insn_end(&insn) == ends[i] + 1)
			ends[count++] = insn_end(&insn);
	}
	program_close(program);
	return count;
}
