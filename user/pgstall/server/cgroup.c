// SPDX-License-Identifier: MIT
/* Reads CPU quotas and throttling from the cgroup file system. */
#include "pgstall/server/cgroup.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"

/* The fields of a line of mountinfo, from its start and from its " - ". */
#define MOUNT_ROOT_FIELD 3
#define MOUNT_OPTIONS_FIELD 2

static bool lists_cpu(char *list)
{
	for (const char *word; (word = strsep(&list, ",\n"));)
		if (!strcmp(word, "cpu"))
			return true;
	return false;
}

static char *field_take(char **line, int skipped)
{
	while (skipped--)
		strsep(line, " ");
	return strsep(line, " ");
}

void cpu_hierarchy_find(struct cpu_hierarchy *hierarchy, const char *mounts)
{
	FILE *file = fopen(mounts, "re");
	char *line = NULL;
	size_t size = 0;

	*hierarchy = (struct cpu_hierarchy){ 0 };
	while (file && getline(&line, &size, file) > 0) {
		char *head = line, *tail = strstr(line, " - cgroup"), *root, *point;
		bool unified;

		if (!tail)
			continue;
		tail += strlen(" - ");
		unified = !strncmp(tail, "cgroup2 ", strlen("cgroup2 "));
		/* Where both versions are mounted, the first has the controller if it lists it. */
		if (unified ? hierarchy->point[0]
			    : !lists_cpu(field_take(&tail, MOUNT_OPTIONS_FIELD)))
			continue;
		root = field_take(&head, MOUNT_ROOT_FIELD);
		point = field_take(&head, 0);
		snprintf(hierarchy->root, sizeof(hierarchy->root), "%s",
			 root && root[1] ? root : "");
		snprintf(hierarchy->point, sizeof(hierarchy->point), "%s", point ?: "");
		hierarchy->unified = unified;
		if (!unified)
			break;
	}
	free(line);
	if (file)
		fclose(file);
}

/* False for a cgroup outside what we have mounted, whose path then starts with "/..". */
static bool folder_find(const struct cpu_hierarchy *hierarchy, const char *cgroups, char *folder)
{
	size_t size = 0, root = strlen(hierarchy->root);
	FILE *file = fopen(cgroups, "re");
	char *line = NULL;
	bool found = false;

	while (file && !found && getline(&line, &size, file) > 0) {
		char *path = line, *controllers;

		line[strcspn(line, "\n")] = '\0';
		strsep(&path, ":");
		controllers = strsep(&path, ":");
		found = path && (hierarchy->unified ? !controllers[0] : lists_cpu(controllers)) &&
			!strncmp(path, hierarchy->root, root) && strchr("/", path[root]) &&
			!strstr(path, "/..") &&
			snprintf(folder, PATH_MAX, "%s%s", hierarchy->point, path + root) <
				PATH_MAX;
	}
	free(line);
	if (file)
		fclose(file);
	return found;
}

/* `text` is empty if there is no such file. */
static void text_read(const char *folder, const char *name, char *text, size_t size)
{
	char path[PATH_MAX + NAME_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	file = fopen(path, "re");
	text[file ? fread(text, 1, size - 1, file) : 0] = '\0';
	if (file)
		fclose(file);
}

/* 0 for none, which the versions write as "max" and as -1. */
static uint64_t millicpus_read(const char *folder, bool unified)
{
	char text[64], *rest;
	int64_t quota, period;

	text_read(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", text, sizeof(text));
	quota = strtoll(text, &rest, 10);
	if (quota <= 0)
		return 0;
	if (!unified)
		text_read(folder, "cpu.cfs_period_us", rest = text, sizeof(text));
	period = strtoll(rest, NULL, 10);
	return period > 0 ? MAX((uint64_t)quota * 1000 / period, 1) : 0;
}

static uint64_t number_after(const char *text, const char *label)
{
	const char *found = strstr(text, label);

	return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

static void counts_read(const char *folder, struct cpu_quota *quota)
{
	struct stat status;
	char text[1024];

	text_read(folder, "cpu.stat", text, sizeof(text));
	quota->cgroup = stat(folder, &status) ? 0 : status.st_ino;
	quota->periods = number_after(text, "nr_periods ");
	quota->throttled_periods = number_after(text, "nr_throttled ");
	quota->throttled_ns = number_after(text, "throttled_time ") +
			      number_after(text, "throttled_usec ") * NS_PER_US;
}

bool cpu_quota_read(const struct cpu_hierarchy *hierarchy, const char *cgroups,
		    struct cpu_quota *quota)
{
	char folder[PATH_MAX];

	*quota = (struct cpu_quota){ 0 };
	if (!hierarchy->point[0] || !folder_find(hierarchy, cgroups, folder))
		return false;
	for (;;) {
		uint64_t millicpus = millicpus_read(folder, hierarchy->unified);

		/* Of two that are equal, the outer runs out first, since it may be shared. */
		if (millicpus && (!quota->millicpus || millicpus <= quota->millicpus)) {
			quota->millicpus = millicpus;
			counts_read(folder, quota);
		}
		if (strlen(folder) <= strlen(hierarchy->point))
			return quota->millicpus;
		*strrchr(folder, '/') = '\0';
	}
}
