// SPDX-License-Identifier: MIT
/* The calibration stubs for x86-64, where the kernel emulates a push and single-steps a move. */
#include "pgstall/trace/arch/stubs.h"

_Static_assert(STUB_COUNT == 4 && STUB_SIZE == 16, "the assembly repeats these numbers");

__asm__(".pushsection .text\n"
	".balign 16\n"
	".globl calibration_stubs\n"
	".hidden calibration_stubs\n"
	"calibration_stubs:\n"
	".rept 4\n"
	"	mov %rdi, %rax\n"
	"	push %rbp\n"
	"	mov %rdi, %rax\n"
	"	pop %rbp\n"
	"	ret\n"
	"	.balign 16\n"
	".endr\n"
	".popsection\n");
