// SPDX-License-Identifier: MIT
/* Collects, while a command reads its options, the capabilities that those will take. */
#include "base/claims.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static uint64_t claimed;

void claims_add(uint64_t set)
{
	claimed |= set;
}

void claims_add_file(const char *path, bool replace)
{
	const mode_t writable = S_IWUSR | S_IXUSR;
	char copy[PATH_MAX];
	struct stat folder;

	snprintf(copy, sizeof(copy), "%s", path);
	if (stat(dirname(copy), &folder) ||
	    (folder.st_uid == geteuid() && (folder.st_mode & writable) == writable))
		return;
	claims_add(CAPABILITY(DAC_OVERRIDE));
	if (replace && (folder.st_mode & S_ISVTX))
		claims_add(CAPABILITY(FOWNER));
}

uint64_t claims_all(void)
{
	return claimed;
}
