// SPDX-License-Identifier: MIT
/* Perf event names, through libpfm4 and sysfs. */
#include "pgstall/trace/event.h"

#include <glob.h>
#include <limits.h>
#include <perfmon/pfmlib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

/* pfmlib_perf_event.h has this too, along with a perf_event_attr that clashes with the kernel's. */
struct pfm_perf_encoding {
	struct perf_event_attr *attr;
	char **full_name;
	size_t size;
	int index, cpu, flags, pad;
};

static bool read_line(const char *pmu, const char *folder, const char *name, char *line, int size)
{
	char path[PATH_MAX];
	FILE *file;
	bool done;

	if (snprintf(path, sizeof(path), "%s/%s/%s", pmu, folder, name) >= (int)sizeof(path))
		return false;
	file = fopen(path, "re");
	if (!file)
		return false;
	done = fgets(line, size, file);
	fclose(file);
	if (done)
		line[strcspn(line, "\n")] = '\0';
	return done;
}

/* "8-15" or "23". */
static void range_parse(char *range, unsigned long *low, unsigned long *high)
{
	*low = strtoul(range, &range, 10);
	*high = *range == '-' ? strtoul(range + 1, NULL, 10) : *low;
}

/* Spreads a value over the bits that a format such as "config:0-7,32-35" gives it. */
static bool format_apply(char *format, uint64_t value, struct perf_event_attr *attr)
{
	const char *field = strsep(&format, ":");
	__u64 *config = !strcmp(field, "config")    ? &attr->config
			: !strcmp(field, "config1") ? &attr->config1
			: !strcmp(field, "config2") ? &attr->config2
						    : NULL;
	char *range;

	while (config && (range = strsep(&format, ","))) {
		unsigned long low, high;

		range_parse(range, &low, &high);
		for (unsigned long bit = low; bit <= high && bit < 64; bit++, value >>= 1)
			*config |= (value & 1) << bit;
	}
	return config && !value;
}

static bool terms_apply(const char *pmu, char *terms, bool aliases, struct perf_event_attr *attr)
{
	char line[256], *term;

	while ((term = strsep(&terms, ","))) {
		const char *name = strsep(&term, "=");
		uint64_t value = 1;
		char *end = "";

		if (!term && aliases && read_line(pmu, "events", name, line, sizeof(line))) {
			if (!terms_apply(pmu, line, false, attr))
				return false;
			continue;
		}
		if (term)
			value = strtoull(term, &end, 0);
		if (*end || end == term || !read_line(pmu, "format", name, line, sizeof(line)) ||
		    !format_apply(line, value, attr))
			return false;
	}
	return true;
}

static bool parse_sysfs(const char *name, const char *sources, struct perf_event_attr *attr)
{
	char copy[256], pmu[PATH_MAX], type[32], *rest = copy, *terms;

	snprintf(copy, sizeof(copy), "%s", name);
	snprintf(pmu, sizeof(pmu), "%s/%s", sources, strsep(&rest, "/"));
	terms = strsep(&rest, "/");
	if (!terms || (rest && *rest) || !read_line(pmu, ".", "type", type, sizeof(type)))
		return false;
	attr->type = strtoul(type, NULL, 10);
	return terms_apply(pmu, terms, true, attr);
}

static bool parse_libpfm(const char *name, struct perf_event_attr *attr)
{
	struct pfm_perf_encoding encoding = { .attr = attr, .size = sizeof(encoding) };

	return pfm_initialize() == PFM_SUCCESS &&
	       pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &encoding) ==
		       PFM_SUCCESS;
}

int event_parse(const char *name, const char *sources, struct perf_event_attr *attr,
		struct error *error)
{
	*attr = (struct perf_event_attr){ .size = sizeof(*attr) };
	/* The default needs no tables, so it works on a processor that libpfm has never heard of.
	 */
	if (!strcmp(name, "cycles")) {
		attr->type = PERF_TYPE_HARDWARE;
		attr->config = PERF_COUNT_HW_CPU_CYCLES;
		return 0;
	}
	if (strchr(name, '/') ? parse_sysfs(name, sources, attr) : parse_libpfm(name, attr))
		return 0;
	return error_usage(
		error,
		"no perf event is called \"%s\" here; give a libpfm4 name such as page-faults, or PMU/EVENT/ such as msr/tsc/",
		name);
}

static void core_kind_read(struct core_kind *kind, const char *pmu)
{
	char line[4096] = "", *rest = line, *range;

	snprintf(kind->pmu, sizeof(kind->pmu), "%s", strrchr(pmu, '/') + 1);
	if (read_line(pmu, ".", "type", line, sizeof(line)))
		kind->type = strtoul(line, NULL, 10);
	if (!read_line(pmu, ".", "cpus", line, sizeof(line)))
		return;
	while ((range = strsep(&rest, ",")) && *range) {
		unsigned long low, high;

		range_parse(range, &low, &high);
		for (unsigned long cpu = low; cpu <= high && cpu < CPU_SETSIZE; cpu++)
			CPU_SET(cpu, &kind->cpus);
	}
}

/* Only the PMU of a kind of core has a file called "cpus". The others have "cpumask", or none. */
void event_plan_init(struct event_plan *plan, const char *sources)
{
	char pattern[PATH_MAX];
	glob_t found = { 0 };

	*plan = (struct event_plan){ .sources = sources, .kinds[0].pmu = "cpu", .kind_count = 1 };
	snprintf(pattern, sizeof(pattern), "%s/*/cpus", sources);
	if (!glob(pattern, 0, NULL, &found) && found.gl_pathc > 1) {
		plan->kind_count = MIN(found.gl_pathc, MAX_CORE_KINDS);
		for (size_t i = 0; i < plan->kind_count; i++) {
			*strrchr(found.gl_pathv[i], '/') = '\0';
			core_kind_read(&plan->kinds[i], found.gl_pathv[i]);
		}
	}
	globfree(&found);
}

int event_plan_set(struct event_plan *plan, struct core_kind *kind, const char *name,
		   struct error *error)
{
	struct perf_event_attr *attr = &kind->attr;
	char own[256];

	if (!strncmp(name, "cpu/", strlen("cpu/"))) {
		snprintf(own, sizeof(own), "%s%s", kind->pmu, name + strlen("cpu"));
		name = own;
	}
	kind->has_event = !event_parse(name, plan->sources, attr, error);
	/* A generic event that names no PMU goes to the first one, and fails on the others' CPUs.
	 */
	if (attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE)
		attr->config |= (uint64_t)kind->type << PERF_PMU_TYPE_SHIFT;
	return kind->has_event ? 0 : -1;
}

const struct perf_event_attr *event_plan_for(const struct event_plan *plan, int cpu)
{
	for (const struct core_kind *kind = plan->kinds; kind < plan->kinds + plan->kind_count;
	     kind++)
		if (plan->kind_count == 1 || CPU_ISSET(cpu, &kind->cpus))
			return kind->has_event ? &kind->attr : NULL;
	return NULL;
}
