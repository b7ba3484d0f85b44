// SPDX-License-Identifier: MIT
/*
 * Decodes the instructions on standard input, the first as if at address 0. Prints a line for each:
 * its kind, its target, whether it keeps the flags, the registers that it writes, and its access.
 */
#include <inttypes.h>
#include <stdio.h>

#include "binary/insn.h"

static const char *kind_of(const struct insn *insn)
{
	static const char *const kinds[OP_TRAP + 1] = {
		[OP_EXCHANGE] = "exchange", [OP_CALL] = "call",	    [OP_JUMP] = "jump",
		[OP_BRANCH] = "branch",	    [OP_RETURN] = "return", [OP_TRAP] = "trap",
	};

	return kinds[insn->op] ?: "plain";
}

int main(void)
{
	uint8_t bytes[MAX_INSN_BYTES];
	struct insn insn;

	for (uint64_t address = 0; fread(bytes, sizeof(bytes), 1, stdin);
	     address += sizeof(bytes)) {
		const struct operand *memory;

		if (!insn_decode(NULL, bytes, sizeof(bytes), address, &insn))
			return 1;
		memory = insn.to.kind == OPERAND_MEMORY ? &insn.to : &insn.from;
		printf("%s %" PRIu64 " %d %" PRIu32, kind_of(&insn), insn.target, insn.keeps_flags,
		       (uint32_t)insn.clobbers);
		if (memory->kind == OPERAND_MEMORY && !memory->in_image)
			printf(" %d %d %" PRId64 " %d", memory == &insn.to, memory->base,
			       memory->number, insn.writeback);
		putchar('\n');
	}
	return 0;
}
