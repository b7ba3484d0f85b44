// SPDX-License-Identifier: MIT
/* Decides what a process is to PostgreSQL, and lists the postmasters. */
#include "pgstall/server/postmaster.h"

#include <ctype.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"
#include "pgstall/server/remote.h"

#define CHUNK_BYTES 65536
#define BANNER_BYTES 512 /* the longest version string that is recognised */
#define MAX_SEARCH_BYTES (256 << 20)

/* `text` ends in NUL. */
static int parse_banner(const char *text, char *version, size_t size)
{
	size_t length = strspn(text, "0123456789.abcdefghijklmnopqrstuvwxyz");
	long major = strtol(text, NULL, 10);

	if (!isdigit((unsigned char)text[0]) || major <= 0 || major > 999 ||
	    !memmem(text, strnlen(text, BANNER_BYTES), ", compiled by ", strlen(", compiled by ")))
		return 0;
	snprintf(version, size, "%.*s", (int)length, text);
	return major;
}

int postmaster_version(int fd, char *version, size_t size)
{
	static const char product[] = "PostgreSQL ";
	char chunk[CHUNK_BYTES + BANNER_BYTES + 1];

	for (off_t offset = 0; offset < MAX_SEARCH_BYTES; offset += CHUNK_BYTES) {
		ssize_t got = pread(fd, chunk, sizeof(chunk) - 1, offset);
		const char *next = chunk;

		if (got <= 0)
			break;
		chunk[got] = '\0';
		while ((next = memmem(next, chunk + got - next, product, strlen(product)))) {
			int major;

			next += strlen(product);
			major = parse_banner(next, version, size);
			if (major)
				return major;
		}
	}
	snprintf(version, size, "unknown");
	return 0;
}

static enum process_role role_of_failure(struct process_facts *facts)
{
	if (errno == ENOENT || errno == ESRCH)
		return ROLE_GONE;
	error_set(&facts->reason, "%s", strerror(errno));
	return ROLE_HIDDEN;
}

/* Asks the variables by which PostgreSQL itself knows what kind of process it is. */
static enum process_role role_in_memory(struct cluster *cluster, struct process_facts *facts)
{
	struct symbol postmaster_pid, under_postmaster, proc_global, start_time;
	struct remote remote = { .pid = cluster->pid };
	uint64_t entry_point;
	Elf64_Ehdr header;
	uint8_t is_child;

	if (!image_symbol(cluster->image, "PostmasterPid", &postmaster_pid) ||
	    !image_symbol(cluster->image, "IsUnderPostmaster", &under_postmaster) ||
	    !image_symbol(cluster->image, "ProcGlobal", &proc_global) ||
	    pread(cluster->exe_fd, &header, sizeof(header), 0) != sizeof(header))
		return ROLE_FOREIGN;

	/* Unlike a search of its mappings, this does not depend on how overlays number inodes. */
	entry_point = procfs_auxiliary_value(cluster->pid, AT_ENTRY);
	if (!entry_point)
		return ROLE_GONE;
	cluster->bias = entry_point - header.e_entry;

	remote.mark_address = cluster->bias + postmaster_pid.address;
	if (remote_is_alive(&remote))
		return ROLE_STANDALONE;
	if (errno != ESRCH)
		return role_of_failure(facts);
	remote.mark = facts->status.inner_pid;
	if (!remote_read(&remote, cluster->bias + under_postmaster.address, &is_child, 1) ||
	    is_child)
		return ROLE_CHILD;
	/* A postmaster sets this once its shared memory is whole, which is long after ProcGlobal.
	 */
	if (image_symbol(cluster->image, "PgStartTime", &start_time) &&
	    !remote_pointer(&remote, cluster->bias + start_time.address))
		return ROLE_STARTING;
	return remote_pointer(&remote, cluster->bias + proc_global.address) ? ROLE_POSTMASTER
									    : ROLE_STARTING;
}

static enum process_role inspect(struct cluster *cluster, struct process_facts *facts)
{
	if (!procfs_status(cluster->pid, &facts->status))
		return role_of_failure(facts);
	if (facts->status.state == 'Z' || facts->status.state == 'X')
		return ROLE_ZOMBIE;
	if (facts->status.process != cluster->pid) {
		cluster->pid = facts->status.process;
		if (!procfs_status(cluster->pid, &facts->status))
			return role_of_failure(facts);
	}
	cluster->pidfd = syscall(SYS_pidfd_open, cluster->pid, 0);
	if (cluster->pidfd < 0)
		return role_of_failure(facts);
	cluster->exe_fd = procfs_open(cluster->pid, "exe", O_RDONLY);
	if (cluster->exe_fd < 0) /* A kernel thread has no executable. */
		return errno == ENOENT ? ROLE_FOREIGN : role_of_failure(facts);
	procfs_link(cluster->pid, "exe", cluster->exe, sizeof(cluster->exe));
	cluster->image = image_open(cluster->exe_fd, cluster->exe, &facts->reason);
	return cluster->image ? role_in_memory(cluster, facts) : ROLE_UNREADABLE;
}

static enum process_role identify(pid_t pid, struct cluster *cluster, struct process_facts *facts)
{
	struct pollfd exit = { .events = POLLIN };

	*cluster = (struct cluster){ .pid = pid, .pidfd = -1, .exe_fd = -1 };
	facts->role = inspect(cluster, facts);

	/* If it is alive now, then all of the above was about one process. */
	exit.fd = cluster->pidfd;
	if (exit.fd >= 0 && poll(&exit, 1, 0) > 0)
		facts->role = ROLE_GONE;
	if (facts->role != ROLE_POSTMASTER)
		cluster_close(cluster);
	return facts->role;
}

enum process_role postmaster_open(pid_t pid, struct cluster *cluster, struct process_facts *facts)
{
	if (identify(pid, cluster, facts) == ROLE_POSTMASTER) {
		cluster->inner_pid = facts->status.contained ? facts->status.inner_pid : 0;
		cluster->major = postmaster_version(cluster->exe_fd, cluster->version,
						    sizeof(cluster->version));
		/* A postmaster works in its data directory. */
		procfs_link(cluster->pid, "cwd", cluster->data_dir, sizeof(cluster->data_dir));
		procfs_stat(cluster->pid, "cwd", &cluster->data_dir_status);
	}
	return facts->role;
}

void cluster_close(struct cluster *cluster)
{
	image_close(cluster->image);
	if (cluster->exe_fd >= 0)
		close(cluster->exe_fd);
	if (cluster->pidfd >= 0)
		close(cluster->pidfd);
	cluster->image = NULL;
	cluster->exe_fd = cluster->pidfd = -1;
}

static bool has_usual_name(const char *name)
{
	return strstr(name, "postgres") || strstr(name, "postmaster");
}

/*
 * A cheap first sieve. It goes by the name of the executable so that it touches no file system
 * on behalf of unrelated processes: one dead network mount would hang the search.
 */
static bool may_be_postmaster(pid_t pid, const char *also, size_t *hidden)
{
	struct stat own, parents;
	struct procfs_status status;
	char exe[PATH_MAX], parent_exe[PATH_MAX];

	if (!procfs_link(pid, "exe", exe, sizeof(exe))) {
		if (errno == EACCES && procfs_status(pid, &status) && status.state != 'Z')
			*hidden += has_usual_name(status.name);
		return false;
	}
	if (!has_usual_name(basename(exe)) && !(also && !strcmp(basename(exe), basename(also))))
		return false;
	if (!procfs_status(pid, &status))
		return false;

	/* Nearly all that remain are backends, whose parent runs the same file. */
	return !procfs_link(status.parent, "exe", parent_exe, sizeof(parent_exe)) ||
	       strcmp(exe, parent_exe) != 0 || !procfs_stat(pid, "exe", &own) ||
	       !procfs_stat(status.parent, "exe", &parents) || !same_file(&own, &parents);
}

void postmaster_list(const char *also, struct postmaster_list *list)
{
	struct process_facts facts;
	struct cluster cluster;
	DIR *proc = opendir("/proc");

	*list = (struct postmaster_list){};
	if (!proc)
		return;
	for (pid_t pid, *grown; (pid = procfs_next_pid(proc));) {
		if (!may_be_postmaster(pid, also, &list->hidden))
			continue;
		list->hidden += identify(pid, &cluster, &facts) == ROLE_HIDDEN;
		if (facts.role != ROLE_POSTMASTER)
			continue;
		cluster_close(&cluster);
		grown = reallocarray(list->pids, list->count + 1, sizeof(*grown));
		if (!grown)
			break;
		list->pids = grown;
		list->pids[list->count++] = pid;
	}
	closedir(proc);
}
