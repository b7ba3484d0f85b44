// SPDX-License-Identifier: MIT
/*
 * The entries of the hook on x86-64.
 *
 * pgstall's probe in perform_spin_delay tells loops and locks apart by the return address and the
 * caller's registers. Only a jump keeps those, and C cannot promise one.
 */
#define HOOK(name, body)                                                                           \
	__asm__(".pushsection .text\n"                                                             \
		".globl " name "\n"                                                                \
		".type " name ", @function\n" name ":\n"                                           \
		"	.cfi_startproc\n"                                                                \
		"	endbr64\n"                                                                       \
		"	push %rdi\n"                                                                     \
		"	.cfi_adjust_cfa_offset 8\n"                                                      \
		"	call " body "@PLT\n"                                                       \
		"	pop %rdi\n"                                                                      \
		"	.cfi_adjust_cfa_offset -8\n"                                                     \
		"	test %al, %al\n"                                                                 \
		"	jz 1f\n"                                                                         \
		"	jmp *perform_spin_delay@GOTPCREL(%rip)\n"                                        \
		"1:	ret\n"                                                                         \
		"	.cfi_endproc\n"                                                                  \
		".size " name ", . - " name "\n"                                                   \
		".popsection\n")

HOOK("wait_hook", "wait_turn");
HOOK("wait_hook_counted", "wait_turn_counted");
