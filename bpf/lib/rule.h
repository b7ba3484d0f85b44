/* SPDX-License-Identifier: GPL-2.0 */
/* Evaluates an address rule against the current task's user registers. */
#ifndef BPF_LIB_RULE_H
#define BPF_LIB_RULE_H

#include "bpf/lib/kernel.h"
#include "kmod/oncpu_uapi.h"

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

/* 0 if the rule reads memory that is not resident. */
static __always_inline __u64 rule_apply(const struct oncpu_rule *rule, const struct pt_regs *regs)
{
	__u64 value = register_read(regs, rule->base) + rule->displacement;

	if ((rule->flags & ONCPU_RULE_LOAD) &&
	    bpf_probe_read_user(&value, sizeof(value), (const void *)value))
		return 0;
	return value + register_read(regs, rule->index) * rule->scale + rule->offset;
}

#endif
