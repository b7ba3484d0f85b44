// SPDX-License-Identifier: MIT
/* Asks the kernel whether CAP_SYS_ADMIN can be spared, since that varies within a stable series. */
#include "pgstall/trace/privileges.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/capabilities.h"
#include "kernel/features.h"
#include "pgstall/trace/counters.h"
#include "pgstall/trace/host.h"

/*
 * The last is for /proc/PID/map_files. Without it the tracer would start, but overlook the
 * spinlocks of every extension.
 */
#define ALWAYS_NEEDED                                                                              \
	(CAPABILITY(BPF) | CAPABILITY(PERFMON) | CAPABILITY(SYS_PTRACE) |                          \
	 CAPABILITY(DAC_READ_SEARCH) | CAPABILITY(CHECKPOINT_RESTORE))

static bool sets_probes = true;

void privileges_forgo_probes(void)
{
	sets_probes = false;
}

/* The kernel checks privileges first, so any other complaint means that those were enough. */
static bool event_is_allowed(__u32 type)
{
	int fd = event_open(&(struct perf_event_attr){ .type = type, .disabled = 1 }, 0);

	if (fd >= 0)
		close(fd);
	return fd >= 0 || errno != EACCES;
}

static bool counters_are_allowed(void)
{
	return event_is_allowed(PERF_TYPE_SOFTWARE);
}

/* The event names no file, so it sets no probe. */
static bool uprobes_are_allowed(void)
{
	FILE *file = fopen(UPROBE_EVENT_TYPE, "re");
	char type[16] = "";
	bool known;

	if (!file)
		return true;
	known = fgets(type, sizeof(type), file);
	fclose(file);
	return !known || event_is_allowed(strtoul(type, NULL, 10));
}

const char *privileges_admin_reason(void)
{
	if (!sets_probes || !(capabilities_held() & CAPABILITY(PERFMON)))
		return NULL;
	if (!capabilities_try_without(CAPABILITY(SYS_ADMIN), counters_are_allowed))
		return "kernel.perf_event_paranoid is above 2";
	/* Probes in links are no perf events. */
	if (!kernel_has(KERNEL_UPROBE_LINKS) &&
	    !capabilities_try_without(CAPABILITY(SYS_ADMIN), uprobes_are_allowed))
		return "this kernel's uprobe events demand it";
	return NULL;
}

int privileges_claim(struct error *error)
{
	const char *reason = privileges_admin_reason();
	uint64_t lacking =
		capabilities_require(ALWAYS_NEEDED | (reason ? CAPABILITY(SYS_ADMIN) : 0));
	char note[96] = "";

	if (!lacking)
		return 0;
	if (lacking & CAPABILITY(SYS_ADMIN))
		snprintf(note, sizeof(note), " (CAP_SYS_ADMIN because %s)", reason);
	return error_set(
		error, "%s lacks %s%s; %s", geteuid() ? "this user" : "root here",
		capabilities_name(lacking).text, note,
		geteuid()
			? "run it with sudo, or grant that with setcap or AmbientCapabilities=, as in pgstall(1)"
			: "run it on the host, or add that to the container's or the unit's capabilities");
}
