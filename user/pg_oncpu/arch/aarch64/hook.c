// SPDX-License-Identifier: MIT
/*
 * The entries of the hook on arm64.
 *
 * pgstall's probe in perform_spin_delay tells loops and locks apart by the return address and the
 * caller's registers. Only a jump keeps those, and C cannot promise one. The first instruction is
 * bti c, in a spelling that every assembler takes.
 */
#define HOOK(name, body)                                                                           \
	__asm__(".pushsection .text\n"                                                             \
		".balign 4\n"                                                                      \
		".globl " name "\n"                                                                \
		".type " name ", %function\n" name ":\n"                                           \
		"	.cfi_startproc\n"                                                                \
		"	hint 34\n"                                                                       \
		"	stp x29, x30, [sp, -32]!\n"                                                      \
		"	.cfi_def_cfa_offset 32\n"                                                        \
		"	.cfi_offset 29, -32\n"                                                           \
		"	.cfi_offset 30, -24\n"                                                           \
		"	mov x29, sp\n"                                                                   \
		"	str x0, [sp, 16]\n"                                                              \
		"	bl " body "\n"                                                             \
		"	mov w1, w0\n"                                                                    \
		"	ldr x0, [sp, 16]\n"                                                              \
		"	ldp x29, x30, [sp], 32\n"                                                        \
		"	.cfi_restore 29\n"                                                               \
		"	.cfi_restore 30\n"                                                               \
		"	.cfi_def_cfa_offset 0\n"                                                         \
		"	tbz w1, 0, 1f\n"                                                                 \
		"	adrp x16, :got:perform_spin_delay\n"                                             \
		"	ldr x16, [x16, :got_lo12:perform_spin_delay]\n"                                  \
		"	br x16\n"                                                                        \
		"1:	ret\n"                                                                         \
		"	.cfi_endproc\n"                                                                  \
		".size " name ", . - " name "\n"                                                   \
		".popsection\n")

HOOK("wait_hook", "wait_turn");
HOOK("wait_hook_counted", "wait_turn_counted");
