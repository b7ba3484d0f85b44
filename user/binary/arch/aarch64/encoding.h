/* SPDX-License-Identifier: MIT */
/* The fields of an arm64 instruction, under the names of Arm's reference manual. */
#ifndef BINARY_ARCH_AARCH64_ENCODING_H
#define BINARY_ARCH_AARCH64_ENCODING_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INSN_BYTES 4

/* As a register's number, this means the stack pointer in some fields and zero in the rest. */
#define ZERO_OR_SP 31

static inline uint32_t word_at(const uint8_t *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

static inline uint32_t field(uint32_t word, unsigned int lowest, unsigned int width)
{
	return word >> lowest & ((1ULL << width) - 1);
}

static inline bool bit(uint32_t word, unsigned int number)
{
	return field(word, number, 1);
}

static inline int64_t signed_field(uint32_t word, unsigned int lowest, unsigned int width)
{
	int64_t sign = 1LL << (width - 1);

	return (field(word, lowest, width) ^ sign) - sign;
}

/* The result, or what is loaded or stored; the first and the second source; and the third. */
#define RD(word) field(word, 0, 5)
#define RN(word) field(word, 5, 5)
#define RM(word) field(word, 16, 5)
#define RA(word) field(word, 10, 5)

/* Of an instruction that computes. */
#define RESULT_BYTES(word) (bit(word, 31) ? 8 : 4)

static inline uint64_t low_bits(unsigned int count)
{
	return count < 64 ? (1ULL << count) - 1 : UINT64_MAX;
}

/* The constant of a logical instruction: a rotated run of ones, repeated. */
static inline uint64_t logical_constant(uint32_t word)
{
	uint32_t imms = field(word, 10, 6);
	unsigned int size = 1U << (31 - __builtin_clz(bit(word, 22) << 6 | (~imms & 63) | 2));
	unsigned int rotation = field(word, 16, 6) % size;
	uint64_t run = low_bits(imms % size + 1);
	uint64_t value = (run >> rotation | run << (size - rotation) % size) & low_bits(size);

	for (; size < 64; size *= 2)
		value |= value << size;
	return value & low_bits(8 * RESULT_BYTES(word));
}

static inline bool is_direct_jump_or_call(uint32_t word)
{
	return (word & 0x7c000000) == 0x14000000;
}

static inline bool is_direct_call(uint32_t word)
{
	return is_direct_jump_or_call(word) && bit(word, 31);
}

static inline uint64_t direct_target(uint32_t word, uint64_t address)
{
	return address + signed_field(word, 0, 26) * INSN_BYTES;
}

/* What adr or adrp gives. */
static inline uint64_t relative_address(uint32_t word, uint64_t address)
{
	int64_t distance = signed_field(word, 5, 19) * 4 + field(word, 29, 2);

	return bit(word, 31) ? (address & ~0xfffULL) + distance * 0x1000 : address + distance;
}

enum insn_group {
	GROUP_OTHER,
	GROUP_IMMEDIATE,
	GROUP_CONTROL,
	GROUP_MEMORY,
	GROUP_REGISTER,
	GROUP_VECTOR,
};

static inline enum insn_group group_of(uint32_t word)
{
	if (field(word, 26, 3) == 4)
		return GROUP_IMMEDIATE;
	if (field(word, 26, 3) == 5)
		return GROUP_CONTROL;
	if (!bit(word, 27))
		return GROUP_OTHER;
	if (!bit(word, 25))
		return GROUP_MEMORY;
	return bit(word, 26) ? GROUP_VECTOR : GROUP_REGISTER;
}

#endif
