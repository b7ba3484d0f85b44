/* SPDX-License-Identifier: GPL-2.0 */
/* Evaluates an address rule against a task's user registers. */
#ifndef BPF_LIB_RULE_H
#define BPF_LIB_RULE_H

#include "bpf/lib/user_memory.h"
#include "bpf/shared/rule.h"

static __always_inline __u64 rule_register_read(const void *regs, __u8 number)
{
	return register_read(regs, number);
}

static __always_inline bool rule_word_read(void *remote, __u64 address, __u64 *word)
{
	return user_read(word, sizeof(*word), address, remote);
}

/* 0 if the rule reads memory that is not resident. `remote` is as for user_read(). */
static __always_inline __u64 rule_apply(const struct oncpu_rule *rule, const struct pt_regs *regs,
					struct task_struct *remote)
{
	return oncpu_rule_evaluate(rule, rule_register_read, regs, rule_word_read, remote);
}

#endif
