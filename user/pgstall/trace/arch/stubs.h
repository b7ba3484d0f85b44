/* SPDX-License-Identifier: MIT */
/* Functions that do nothing, on which calibration times the probes. */
#ifndef TRACE_ARCH_STUBS_H
#define TRACE_ARCH_STUBS_H

#if defined(__x86_64__)
#include "pgstall/trace/arch/x86_64/stubs.h"
#elif defined(__aarch64__)
#include "pgstall/trace/arch/aarch64/stubs.h"
#else
#error "this instruction set has no port: add its variant of this header"
#endif

/* STUB_COUNT functions, STUB_SIZE bytes apart. */
extern const char calibration_stubs[] __attribute__((visibility("hidden")));

#endif
