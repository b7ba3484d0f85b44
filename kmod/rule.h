/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Evaluates an address rule, alike in the module, the BPF programs and user space. */
#ifndef ONCPU_RULE_H
#define ONCPU_RULE_H

#ifndef __KERNEL__
#include <stdbool.h>
#endif

#include "oncpu_uapi.h"

/* Gives 0 for ONCPU_REG_NONE. */
typedef __u64 oncpu_register_reader(const void *regs, __u8 number);
typedef bool oncpu_word_reader(void *process, __u64 address, __u64 *word);

/*
 * Returns 0 if the rule loads a word that cannot be read. BPF has no indirect calls, so this must
 * be inlined for the readers to become direct ones.
 */
static inline __attribute__((__always_inline__)) __u64
oncpu_rule_evaluate(const struct oncpu_rule *rule, oncpu_register_reader *read_register,
		    const void *regs, oncpu_word_reader *read_word, void *process)
{
	__u64 value = read_register(regs, rule->base) + rule->displacement;

	if ((rule->flags & ONCPU_RULE_LOAD) && !read_word(process, value, &value))
		return 0;
	return value + read_register(regs, rule->index) * rule->scale + rule->offset;
}

#endif
