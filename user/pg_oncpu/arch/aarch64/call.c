// SPDX-License-Identifier: MIT
/*
 * Direct calls and their stubs on arm64.
 *
 * Instruction fetches do not see stores by themselves. __builtin___clear_cache() cleans the data
 * cache, invalidates the instruction caches of every CPU, and discards what this one has fetched.
 * That is enough, since only this thread runs the code until it forks, and a CPU discards what it
 * has fetched whenever it returns from the kernel to another task.
 */
#include "pg_oncpu/arch/call.h"

#include <string.h>

#include "binary/arch/aarch64/encoding.h"
#include "binary/arch/isa.h"

#define DISTANCE_BITS 26

/* A stub uses x16, which the ABI leaves to whatever lies between a call and its callee. */
#define LOAD_X16 0x58000010	 /* ldr x16, LITERAL */
#define ADD_X16_TO_X1 0x8b306001 /* add x1, Xn|SP, x16 */
#define LOAD_X1_BY_X1 0xf9400021 /* ldr x1, [x1] */
#define CLEAR_X1 0xd2800001	 /* mov x1, #0 */
#define JUMP_BY_X16 0xd61f0200	 /* br x16, which may land on the bti c of a function */

struct stub {
	uint32_t code[8];
	uint64_t displacement, offset, hook;
};

const size_t call_stub_size = sizeof(struct stub);
const uintptr_t call_reach = 64 << 20; /* half of the 128 MiB, to leave room for the code itself */

/* The distance is a part of the instruction's one word. */
uint8_t *call_patched_bytes(uintptr_t return_address)
{
	return (uint8_t *)return_address - INSN_BYTES;
}

static uint32_t *emit_load(uint32_t *at, uint64_t *literal, uint64_t value)
{
	*literal = value;
	*at = LOAD_X16 | (uint32_t)((uint32_t *)literal - at) << 5;
	return at + 1;
}

static uint32_t *emit_sum(uint32_t *at, unsigned int reg, uint64_t *literal, int64_t value)
{
	at = emit_load(at, literal, value);
	*at = ADD_X16_TO_X1 | reg << 5;
	return at + 1;
}

static void stub_finish(uint8_t *to, struct stub *stub, uint32_t *at, uintptr_t hook)
{
	*emit_load(at, &stub->hook, hook) = JUMP_BY_X16;
	memcpy(to, stub, sizeof(*stub));
	__builtin___clear_cache((char *)to, (char *)to + sizeof(*stub));
}

void call_jump_write(uint8_t *stub, uintptr_t hook)
{
	struct stub made = { 0 };

	stub_finish(stub, &made, made.code, hook);
}

/* The word of the call, as it would be if it led to `target`. */
static uint32_t call_word(uintptr_t return_address, uintptr_t target)
{
	const uint8_t *call = call_patched_bytes(return_address);

	return (word_at(call) & ~low_bits(DISTANCE_BITS)) |
	       ((target - (uintptr_t)call) / INSN_BYTES & low_bits(DISTANCE_BITS));
}

bool call_stub_write(uint8_t *stub, uintptr_t return_address, const struct location *lock,
		     uintptr_t hook)
{
	const struct address_rule *rule = &lock->rule;
	struct stub made = { 0 };
	uint32_t *at = made.code;

	if (direct_target(call_word(return_address, (uintptr_t)stub),
			  return_address - INSN_BYTES) != (uintptr_t)stub)
		return false;
	if (!lock->known) {
		*at++ = CLEAR_X1;
	} else if (rule->base < REG_COUNT && (REGS_PRESERVED >> rule->base & 1) &&
		   rule->index == REG_NONE) {
		at = emit_sum(at, rule->base, &made.displacement, rule->displacement);
		if (rule->flags & RULE_LOAD)
			*at++ = LOAD_X1_BY_X1;
		at = emit_sum(at, REG_ARG1, &made.offset, rule->offset);
	} else {
		return false;
	}
	stub_finish(stub, &made, at, hook);
	return true;
}

/* A breakpoint replaces the whole call, which then leads nowhere. */
uintptr_t call_target(uintptr_t return_address)
{
	uint32_t word = word_at(call_patched_bytes(return_address));

	return is_direct_jump_or_call(word) ? direct_target(word, return_address - INSN_BYTES) : 0;
}

void call_retarget(uintptr_t return_address, const uint8_t *stub)
{
	uint32_t *call = (uint32_t *)call_patched_bytes(return_address);

	*call = call_word(return_address, (uintptr_t)stub);
	__builtin___clear_cache((char *)call, (char *)(call + 1));
}
