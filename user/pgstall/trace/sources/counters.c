// SPDX-License-Identifier: MIT
/* Keeps the perf counters counting when CPUs go offline and return. */
#include "pgstall/trace/source.h"

static int counters_advance(struct trace *trace, void *state, struct error *error)
{
	counters_revive(&trace->counters, bpf_map__fd(trace->probes.bpf->maps.counters));
	return 0;
}

const struct source counters_source = {
	.name = "counters",
	.advance = counters_advance,
};
