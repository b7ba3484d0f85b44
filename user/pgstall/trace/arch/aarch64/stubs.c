// SPDX-License-Identifier: MIT
/* The calibration stubs for arm64, where the kernel emulates adr and single-steps a move. */
#include "pgstall/trace/arch/stubs.h"

_Static_assert(STUB_COUNT == 4 && STUB_SIZE == 32, "the assembly repeats these numbers");

__asm__(".pushsection .text\n"
	".balign 32\n"
	".globl calibration_stubs\n"
	".hidden calibration_stubs\n"
	"calibration_stubs:\n"
	".rept 4\n"
	"	hint 34\n" /* bti c */
	"	mov x9, x0\n"
	"	hint 34\n"
	"	adr x9, .\n"
	"	adr x9, .\n"
	"	ret\n"
	"	.balign 32\n"
	".endr\n"
	".popsection\n");
