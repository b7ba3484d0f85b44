/* SPDX-License-Identifier: MIT */
/* The places in an x86-64 calibration stub. */
#ifndef TRACE_ARCH_X86_64_STUBS_H
#define TRACE_ARCH_X86_64_STUBS_H

#define STUB_COUNT 4
#define STUB_SIZE 16

/*
 * A probe costs twice as much on an instruction that the kernel single-steps as on one that it
 * emulates, so a stub can be entered at either kind.
 */
enum stub_offset {
	STUB_STEPPED = 0,
	STUB_EMULATED = 3,
	STUB_ATTEMPT = 4,
	STUB_RETURN = 8,
};

/* How far before either of those a call lands. */
#define STUB_LANDING_BYTES 0

#endif
