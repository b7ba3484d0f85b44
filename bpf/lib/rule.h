/* SPDX-License-Identifier: GPL-2.0 */
/* Evaluates an address rule against a task's user registers. */
#ifndef BPF_LIB_RULE_H
#define BPF_LIB_RULE_H

#include "bpf/lib/user_memory.h"
#include "bpf/shared/rule.h"

/* Nibble n is the word of pt_regs that holds DWARF register n; rsp lies apart. */
#define REG_WORDS 0x0123678904ed5bcaULL
#define REG_SP 7

/* A probe's context cannot be indexed by a variable, so this copies the word out. */
static __always_inline __u64 register_read(const struct pt_regs *regs, __u8 number)
{
	__u64 word = (REG_WORDS >> (number & 15) * 4) & 15, value = 0;

	if (number >= ONCPU_REG_COUNT)
		return 0;
	if (number == REG_SP)
		word = offsetof(struct pt_regs, sp) / sizeof(long);
	bpf_probe_read_kernel(&value, sizeof(value), (const __u64 *)regs + word);
	return value;
}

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
