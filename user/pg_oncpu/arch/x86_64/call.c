// SPDX-License-Identifier: MIT
/* Direct calls and their stubs on x86-64. */
#include "pg_oncpu/arch/call.h"

#include <string.h>

#include "binary/arch/isa.h"

const size_t call_stub_size = 32;
const uintptr_t call_reach = 1UL << 30; /* half of the 2 GiB, to leave room for the code itself */

/* The last four bytes of the call, with or without the linker's addr32 prefix. */
uint8_t *call_patched_bytes(uintptr_t return_address)
{
	return (uint8_t *)return_address - sizeof(int32_t);
}

static bool fits_32_bits(int64_t value)
{
	return value == (int32_t)value;
}

static uint8_t *emit(uint8_t *at, const void *bytes, size_t size)
{
	return (uint8_t *)memcpy(at, bytes, size) + size;
}

/* Puts the value of `rule` into rsi. NULL if these two instructions cannot express it. */
static uint8_t *emit_rule(uint8_t *at, const struct address_rule *rule)
{
	static const uint8_t encodings[REG_COUNT] = { 0, 2, 1,	3,  6,	7,  5,	4,
						      8, 9, 10, 11, 12, 13, 14, 15 };
	static const uint8_t add_to_rsi[] = { 0x48, 0x81, 0xc6 };
	/* The call has pushed its return address since the rule held. */
	int64_t displacement = rule->displacement + (rule->base == RSP ? CALL_PUSH_BYTES : 0);

	if (rule->base >= REG_COUNT || rule->index != REG_NONE || !fits_32_bits(displacement))
		return NULL;

	*at++ = 0x48 | encodings[rule->base] >> 3;
	*at++ = rule->flags & RULE_LOAD ? 0x8b : 0x8d; /* mov or lea */
	*at++ = 0xb4;				       /* disp32(base), %rsi */
	*at++ = 0x20 | (encodings[rule->base] & 7);
	at = emit(at, &(int32_t){ displacement }, sizeof(int32_t));
	at = emit(at, add_to_rsi, sizeof(add_to_rsi));
	return emit(at, &rule->offset, sizeof(rule->offset));
}

void call_jump_write(uint8_t *stub, uintptr_t hook)
{
	static const uint8_t jump_by_next_word[] = { 0xff, 0x25, 0, 0, 0, 0 };

	emit(emit(stub, jump_by_next_word, sizeof(jump_by_next_word)), &hook, sizeof(hook));
}

bool call_stub_write(uint8_t *stub, uintptr_t return_address, const struct location *lock,
		     uintptr_t hook)
{
	static const uint8_t clear_rsi[] = { 0x31, 0xf6 };
	uint8_t *at = stub;

	if (!fits_32_bits((intptr_t)at - (intptr_t)return_address))
		return false;
	at = lock->known ? emit_rule(at, &lock->rule) : emit(at, clear_rsi, sizeof(clear_rsi));
	if (!at)
		return false;
	call_jump_write(at, hook);
	return true;
}

/* The opcode is not looked at: a uprobe may have put a breakpoint there. */
uintptr_t call_target(uintptr_t return_address)
{
	int32_t displacement;

	memcpy(&displacement, call_patched_bytes(return_address), sizeof(displacement));
	return return_address + displacement;
}

void call_retarget(uintptr_t return_address, const uint8_t *stub)
{
	int32_t displacement = (uintptr_t)stub - return_address;

	emit(call_patched_bytes(return_address), &displacement, sizeof(displacement));
}
