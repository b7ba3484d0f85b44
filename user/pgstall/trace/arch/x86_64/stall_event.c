// SPDX-License-Identifier: MIT
/*
 * The x86-64 variant of arch/stall_event.h. Events are given by number, since an installed libpfm
 * is often older than the processor. Models and numbers are those of Linux's pmu-events tables.
 */
#include "pgstall/trace/arch/stall_event.h"

#include <cpuid.h>
#include <stdbool.h>
#include <string.h>

/* CYCLE_ACTIVITY.STALLS_TOTAL: nothing executed. It has had three names, and one number. */
#define INTEL_CORE_STALLS "cpu/event=0xa3,umask=0x4,cmask=4/"

/* TOPDOWN_BE_BOUND.ALL and de_no_dispatch_per_slot.backend_stalls count slots; cmask, cycles. */
#define TREMONT_STALLS "cpu/event=0x74,cmask=1/"
#define SKYMONT_STALLS "cpu/event=0xa4,umask=0x2,cmask=1/"
#define ZEN_4_STALLS "cpu/event=0x1a0,umask=0x1e,cmask=1/"

#define GENERIC_STALLS "stalled-cycles-backend"

/* Models of Intel's family 6, each list ending in 0. A hybrid one is in two lists. */
static const unsigned char large_cores[] = {
	0x2a, 0x2d, 0x3a, 0x3e,				/* Sandy Bridge, Ivy Bridge */
	0x3c, 0x3f, 0x45, 0x46, 0x3d, 0x47, 0x4f, 0x56, /* Haswell, Broadwell */
	0x4e, 0x55, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6,	/* Skylake to Comet Lake */
	0x6a, 0x6c, 0x7d, 0x7e, 0x8c, 0x8d, 0xa7,	/* Ice Lake to Rocket Lake */
	0x8f, 0xcf, 0xad, 0xae,				/* Sapphire Rapids to Granite Rapids */
	0x97, 0x9a, 0xb7, 0xba, 0xbf, 0xaa, 0xac, 0xb5, /* Alder Lake to Meteor Lake */
	0xbd, 0xc5, 0xc6, 0xcc, 0,			/* Lunar Lake to Panther Lake */
};
static const unsigned char tremont_to_crestmont[] = {
	0x86, 0x96, 0x9c, 0xbe, 0xaf, 0xb6, 0x97, 0x9a, 0xb7, 0xba, 0xbf, 0xaa, 0xac, 0xb5, 0,
};
static const unsigned char from_skymont[] = { 0xbd, 0xc5, 0xc6, 0xcc, 0xdd, 0 };

#define ARROW_LAKE_H 0xc5

struct processor processor_identify(void)
{
	struct processor processor = { 0 };
	unsigned int signature = 0, unused, vendor[3] = { 0 };

	__get_cpuid(0, &unused, &vendor[0], &vendor[2], &vendor[1]);
	memcpy(processor.vendor, vendor, sizeof(vendor));
	__get_cpuid(1, &signature, &unused, &unused, &unused);
	processor.family = signature >> 8 & 0xf;
	processor.model = signature >> 4 & 0xf;
	if (processor.family >= 6)
		processor.model |= signature >> 12 & 0xf0;
	if (processor.family == 0xf)
		processor.family += signature >> 20 & 0xff;
	return processor;
}

static bool is_among(const struct processor *processor, const unsigned char *models)
{
	return processor->family == 6 && processor->model &&
	       strchr((const char *)models, (int)processor->model);
}

static const char *intel_stalls(const struct processor *processor, const char *pmu)
{
	bool small = !strcmp(pmu, "cpu_atom");

	if (!strcmp(pmu, "cpu_lowpower"))
		return processor->model == ARROW_LAKE_H ? TREMONT_STALLS : NULL;
	if (!small && is_among(processor, large_cores))
		return INTEL_CORE_STALLS;
	if (is_among(processor, tremont_to_crestmont))
		return TREMONT_STALLS;
	if (is_among(processor, from_skymont))
		return SKYMONT_STALLS;
	if (processor->family == 6 && processor->model < 0x30)
		return GENERIC_STALLS;
	/* For a later model, libpfm may know better. */
	return small ? NULL : "CYCLE_ACTIVITY:STALLS_TOTAL";
}

/* From Zen 2 the generic event counts something else, and only Zen 4 has a replacement. */
static const char *amd_stalls(const struct processor *processor)
{
	unsigned int series = processor->model >> 4;

	if (processor->family < 0x17 || (processor->family == 0x17 && series < 3))
		return GENERIC_STALLS;
	if (processor->family == 0x17)
		return NULL;
	if (processor->family == 0x19 && (series == 0 || series == 2 || series == 4 || series == 5))
		return NULL;
	return ZEN_4_STALLS;
}

const char *stall_event_name(const struct processor *processor, const char *pmu)
{
	if (!strcmp(processor->vendor, "GenuineIntel"))
		return intel_stalls(processor, pmu);
	if (!strcmp(processor->vendor, "AuthenticAMD"))
		return amd_stalls(processor);
	return GENERIC_STALLS;
}
