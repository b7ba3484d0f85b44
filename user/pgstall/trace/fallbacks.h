/* SPDX-License-Identifier: MIT */
/* Fits the tracer's programs and maps to what the kernel has. */
#ifndef TRACE_FALLBACKS_H
#define TRACE_FALLBACKS_H

#include "pgstall/trace/probes.h"

/* Whether the kernel can run only the programs of bpf/trace/basic_*.h. */
bool tracer_is_basic(void);

/* Just after the programs are opened. The basic ones then stand in under the full ones' names. */
int fallbacks_substitute(struct trace_bpf *bpf, struct error *error);

/* Just before they are loaded. */
void fallbacks_choose(struct trace_bpf *bpf);

#endif
