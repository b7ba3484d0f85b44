// SPDX-License-Identifier: MIT
/* Checks the host, so that each thing missing gets its own message and remedy. */
#include "pgstall/trace/host.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/capabilities.h"
#include "kernel/features.h"
#include "pgstall/trace/priority.h"
#include "pgstall/trace/privileges.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define BTF_MAGIC_NUMBER 0xeb9f

int host_check_privileges(struct error *error)
{
	return privileges_claim(error);
}

int host_check_btf(struct error *error)
{
	int fd = open(KERNEL_BTF, O_RDONLY | O_CLOEXEC);
	unsigned short magic = 0;

	if (fd >= 0) {
		if (read(fd, &magic, sizeof(magic)) < 0)
			magic = 0;
		close(fd);
	}
	if (magic != BTF_MAGIC_NUMBER)
		return error_set(
			error, "no BTF in " KERNEL_BTF
			       "; mount /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y");
	return 0;
}

int host_check_uprobes(struct error *error)
{
	if (access(UPROBE_EVENT_TYPE, R_OK))
		return error_set(
			error,
			"this kernel has no uprobes; boot one built with CONFIG_UPROBE_EVENTS=y");
	return 0;
}

static int log_libbpf(enum libbpf_print_level level, const char *format, va_list args)
{
	return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, args);
}

int host_prepare(struct error *error)
{
	struct rlimit files;

	libbpf_set_print(getenv("PGSTALL_DEBUG") ? log_libbpf : NULL);
	priority_raise();
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	if (kernel_features_check(error) || host_check_privileges(error) || host_check_btf(error) ||
	    host_check_uprobes(error))
		return -1;
	return capabilities_settle(error);
}
