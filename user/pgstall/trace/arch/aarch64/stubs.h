/* SPDX-License-Identifier: MIT */
/* The places in an arm64 calibration stub. */
#ifndef TRACE_ARCH_AARCH64_STUBS_H
#define TRACE_ARCH_AARCH64_STUBS_H

#define STUB_COUNT 4
#define STUB_SIZE 32

/* A stub can be entered at an instruction that the kernel single-steps, or at one it emulates. */
enum stub_offset {
	STUB_STEPPED = 4,
	STUB_EMULATED = 12,
	STUB_ATTEMPT = 16,
	STUB_RETURN = 20,
};

/* With branch target identification, a call by pointer must land on the bti before either. */
#define STUB_LANDING_BYTES 4

#endif
