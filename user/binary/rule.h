/* SPDX-License-Identifier: MIT */
/* How the analyses say where a value is, given the registers at some instruction. */
#ifndef BINARY_RULE_H
#define BINARY_RULE_H

#include <stdint.h>

/* Registers have their DWARF numbers. This one stands for no register, and reads as 0. */
#define REG_NONE 0xff

#define RULE_LOAD 0x1

/*
 * The value is reg[base] + displacement, or with RULE_LOAD the word at that address, plus
 * reg[index] * scale + offset. With no base register, the displacement is a link-time address.
 */
struct address_rule {
	int64_t displacement;
	int32_t offset;
	uint8_t base, index, scale, flags;
};

/* The rule for a process that has loaded the file at `bias`. */
static inline struct address_rule rule_relocate(struct address_rule rule, uint64_t bias)
{
	if (rule.base == REG_NONE)
		rule.displacement = (int64_t)(rule.displacement + bias);
	return rule;
}

/*
 * A rule as another struct with these fields, such as the one in oncpu's ABI. The caller asserts
 * that REG_NONE and RULE_LOAD mean the same there.
 */
#define RULE_AS(type, rule)                                                                        \
	({                                                                                         \
		struct address_rule from_ = (rule);                                                \
		(type){ .displacement = from_.displacement,                                        \
			.offset = from_.offset,                                                    \
			.base = from_.base,                                                        \
			.index = from_.index,                                                      \
			.scale = from_.scale,                                                      \
			.flags = from_.flags };                                                    \
	})

#endif
