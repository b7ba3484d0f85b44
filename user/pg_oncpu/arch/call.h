/* SPDX-License-Identifier: MIT */
/* Reads and writes the instructions that retargeting a call involves. */
#ifndef PG_ONCPU_ARCH_CALL_H
#define PG_ONCPU_ARCH_CALL_H

#include <stdbool.h>
#include <stdint.h>

#include "binary/plan.h"

/* It has code_is_probed(): whether a tracer has put a breakpoint on an instruction. */
#if defined(__x86_64__)
#include "pg_oncpu/arch/x86_64/breakpoint.h"
#elif defined(__aarch64__)
#include "pg_oncpu/arch/aarch64/breakpoint.h"
#endif

/* Room for one stub, and how far below the code it may lie. */
extern const size_t call_stub_size;
extern const uintptr_t call_reach;

/* The first byte that call_retarget() changes. The last is just before the return address. */
uint8_t *call_patched_bytes(uintptr_t return_address);

/* Where the direct call that returns to an address leads. */
uintptr_t call_target(uintptr_t return_address);
void call_retarget(uintptr_t return_address, const uint8_t *stub);

/*
 * Writes code that passes `lock`, or NULL if that is not known, to `hook` as its second argument.
 * False if the call cannot reach `stub`, or the rule cannot be expressed.
 */
bool call_stub_write(uint8_t *stub, uintptr_t return_address, const struct location *lock,
		     uintptr_t hook);

/* Writes a stub that only jumps to `hook`. */
void call_jump_write(uint8_t *stub, uintptr_t hook);

#endif
