// SPDX-License-Identifier: MIT
/*
 * The arm64 variant of arch/stall_event.h. The architecture itself defines STALL_BACKEND, and the
 * kernel refuses its generic name on a core that does not count it.
 */
#include "pgstall/trace/arch/stall_event.h"

struct processor processor_identify(void)
{
	return (struct processor){ 0 };
}

const char *stall_event_name(const struct processor *processor, const char *pmu)
{
	(void)processor;
	(void)pmu;
	return "stalled-cycles-backend";
}
