// SPDX-License-Identifier: MIT
/* Chooses the cluster that the user means, or says why there is none. */
#include "pgstall/server/cluster.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"
#include "pgstall/model/snapshot.h"
#include "pgstall/server/datadir.h"
#include "pgstall/server/layout.h"
#include "pgstall/server/postmaster.h"

#define SHOWN_PATH_SIZE 200
#define MOST_BACKENDS 262144
#define MOST_HINTS 4

static const char *privilege_remedy(void)
{
	return geteuid() ? "run pgstall as root" : "give pgstall CAP_SYS_PTRACE";
}

/* Ends an error with the clusters to choose from, as many as fit. */
static int offer(const struct postmaster_list *list, struct error *error)
{
	const size_t reserve = sizeof(" and 18446744073709551615 more");
	const char *lead = "; running clusters:";
	char *end = error->text + strlen(error->text);
	const char *limit = error->text + sizeof(error->text);

	for (size_t i = 0; i < list->count; i++) {
		char item[SHOWN_PATH_SIZE + 64];
		struct process_facts facts;
		struct cluster cluster;

		if (postmaster_open(list->pids[i], &cluster, &facts) != ROLE_POSTMASTER)
			continue;
		cluster_close(&cluster);
		text_clean(cluster.data_dir, SHOWN_PATH_SIZE, cluster.data_dir, PATH_MAX);
		snprintf(item, sizeof(item), "%s %d (%.*s, %.*s)", lead, cluster.pid,
			 (int)strcspn(cluster.version, "."), cluster.version, SHOWN_PATH_SIZE,
			 cluster.data_dir);
		if (strlen(item) + reserve > (size_t)(limit - end)) {
			snprintf(end, limit - end, " and %zu more", list->count - i);
			break;
		}
		end = stpcpy(end, item);
		lead = ",";
	}
	if (!list->count)
		snprintf(end, limit - end, "; %s",
			 list->hidden ? privilege_remedy() : "no cluster is running");
	return -1;
}

static int offer_running(struct error *error)
{
	struct postmaster_list list;

	postmaster_list(NULL, &list);
	offer(&list, error);
	free(list.pids);
	return -1;
}

/* The pid here of the process of a container's server that has `inner` there, or 0. */
static pid_t translate(pid_t postmaster, pid_t inner)
{
	pid_t own = procfs_inner_pid(postmaster), found = 0, *children;
	size_t count;

	if (!own || own == inner)
		return own ? postmaster : 0;
	children = calloc(MOST_BACKENDS, sizeof(*children));
	count = children ? procfs_children(postmaster, children, MOST_BACKENDS) : 0;
	for (size_t i = 0; i < count && !found; i++)
		found = procfs_inner_pid(children[i]) == inner ? children[i] : 0;
	free(children);
	return found;
}

/* A container's postmaster.pid, log and pg_stat_activity all give pids that mean nothing here. */
static void offer_outer_pids(const struct postmaster_list *list, pid_t pid, struct error *error)
{
	size_t hints = 0;

	for (size_t i = 0; i < list->count && hints < MOST_HINTS; i++) {
		pid_t outer = translate(list->pids[i], pid);
		size_t length = strlen(error->text);

		if (outer)
			snprintf(
				error->text + length, sizeof(error->text) - length, "%s -p %d",
				hints++ ? " or"
					: "; if that is a pid inside a container, give the host's:",
				outer);
	}
}

static int explain(pid_t pid, const char *exe, const struct process_facts *facts,
		   struct error *error)
{
	char path[SHOWN_PATH_SIZE], name[SHOWN_PATH_SIZE];
	struct postmaster_list list;

	text_clean(path, sizeof(path), exe, PATH_MAX);
	text_clean(name, sizeof(name), exe[0] ? basename(exe) : facts->status.name, PATH_MAX);
	switch (facts->role) {
	case ROLE_HIDDEN:
		error_set(error, "cannot inspect pid %d: %.100s; %s", pid, facts->reason.text,
			  privilege_remedy());
		break;
	case ROLE_STARTING:
		return error_set(error, "the server with pid %d is still starting; try again", pid);
	case ROLE_UNREADABLE:
		error_set(error, "cannot use pid %d: %.400s", pid, facts->reason.text);
		break;
	case ROLE_FOREIGN:
		if (strcmp(name, "postgres") != 0)
			error_set(error, "pid %d is %s, not postgres", pid, name);
		else
			error_set(error, "pid %d runs %s, which is not a PostgreSQL server", pid,
				  path);
		break;
	case ROLE_STANDALONE:
		error_set(error, "pid %d is postgres in single-user mode, not a server", pid);
		break;
	case ROLE_CHILD:
		error_set(error, "pid %d is a backend whose postmaster has exited", pid);
		break;
	case ROLE_ZOMBIE:
		error_set(error, "pid %d (%s) has exited", pid, name);
		break;
	default:
		error_set(error, "no process has pid %d", pid);
	}
	postmaster_list(NULL, &list);
	offer_outer_pids(&list, pid, error);
	if (facts->role != ROLE_HIDDEN)
		offer(&list, error);
	free(list.pids);
	return -1;
}

static int find_by_pid(pid_t pid, struct cluster *cluster, struct error *error)
{
	struct process_facts facts = {}, parent;

	if (postmaster_open(pid, cluster, &facts) == ROLE_POSTMASTER)
		return 0;
	if (facts.role == ROLE_CHILD) {
		struct stat own, parents;

		/* An orphan may have been adopted by a postmaster that is pid 1 of a container. */
		if (procfs_stat(pid, "exe", &own) &&
		    procfs_stat(facts.status.parent, "exe", &parents) &&
		    same_file(&own, &parents) &&
		    postmaster_open(facts.status.parent, cluster, &parent) == ROLE_POSTMASTER)
			return 0;
	}
	return explain(pid, cluster->exe, &facts, error);
}

static bool open_if_working_in(pid_t pid, const struct stat *dir, struct cluster *cluster)
{
	struct process_facts facts;

	if (postmaster_open(pid, cluster, &facts) != ROLE_POSTMASTER)
		return false;
	if (same_file(dir, &cluster->data_dir_status))
		return true;
	cluster_close(cluster);
	return false;
}

static bool open_any_working_in(const struct postmaster_list *list, const struct stat *dir,
				struct cluster *cluster)
{
	for (size_t i = 0; i < list->count; i++)
		if (open_if_working_in(list->pids[i], dir, cluster))
			return true;
	return false;
}

/* Whether a path leads from a process's own root to the directory in which it works. */
static bool calls_its_directory(pid_t pid, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT };
	int root = procfs_open(pid, "root", O_PATH | O_DIRECTORY), fd;
	struct stat dir, cwd;
	bool same;

	if (root < 0)
		return false;
	fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
	close(root);
	if (fd < 0)
		return false;
	same = !fstat(fd, &dir) && procfs_stat(pid, "cwd", &cwd) && same_file(&dir, &cwd);
	close(fd);
	return same;
}

static void explain_directory(int fd, const char *shown, pid_t claimed, struct error *error)
{
	struct stat file;

	if (!fstatat(fd, "PG_VERSION", &file, AT_SYMLINK_NOFOLLOW))
		error_set(error, "no server is running in %s%s: start it, or choose another", shown,
			  claimed > 0 ? " (its postmaster.pid is stale)" : "");
	else if (errno == EACCES)
		error_set(error, "cannot look into %s: %s", shown, strerror(errno));
	else if (!fstatat(fd, "postgresql.conf", &file, AT_SYMLINK_NOFOLLOW))
		error_set(error, "%s holds only configuration: give -D its data_directory", shown);
	else
		error_set(error, "%s is not a data directory: it has no PG_VERSION", shown);
}

/*
 * The proof is that a postmaster works in this very directory. postmaster.pid is only a hint: it
 * may be stale, copied from another cluster, or written in another PID namespace.
 */
static int find_by_directory(const char *path, struct cluster *cluster, struct error *error)
{
	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct postmaster_list list = {};
	char shown[SHOWN_PATH_SIZE];
	struct stat dir;
	pid_t claimed;
	bool found;

	if (fd < 0 || fstat(fd, &dir)) {
		const char *reason = strerror(errno);

		text_clean(shown, sizeof(shown), path, PATH_MAX);
		error_set(error, "cannot open the data directory %s: %s", shown, reason);
		if (fd >= 0)
			close(fd);
		return offer_running(error);
	}
	claimed = datadir_number(fd, "postmaster.pid");
	found = claimed > 0 && open_if_working_in(claimed, &dir, cluster);
	if (!found) {
		postmaster_list(NULL, &list);
		found = open_any_working_in(&list, &dir, cluster);
	}
	if (!found) {
		text_clean(shown, sizeof(shown), path, PATH_MAX);
		if (list.hidden) {
			error_set(error, "cannot tell which server runs in %s; %s", shown,
				  privilege_remedy());
		} else {
			explain_directory(fd, shown, claimed, error);
			offer(&list, error);
		}
	}
	free(list.pids);
	close(fd);
	return found ? 0 : -1;
}

/* The host's meaning of a path comes first, and its error stands unless a container has one. */
static int find_by_any_directory(const char *path, struct cluster *cluster, struct error *error)
{
	int result = find_by_directory(path, cluster, error);
	struct postmaster_list list;
	char shown[SHOWN_PATH_SIZE];
	size_t kept = 0;

	if (!result || path[0] != '/')
		return result;
	postmaster_list(NULL, &list);
	for (size_t i = 0; i < list.count; i++)
		if (calls_its_directory(list.pids[i], path))
			list.pids[kept++] = list.pids[i];
	list.count = kept;
	if (kept == 1) {
		result = find_by_pid(list.pids[0], cluster, error);
	} else if (kept) {
		text_clean(shown, sizeof(shown), path, PATH_MAX);
		error_usage(
			error,
			"several containers have a server in %s: give -p PID, or the directory as the host sees it",
			shown);
		offer(&list, error);
	}
	free(list.pids);
	return result;
}

static int find_only(struct cluster *cluster, struct error *error)
{
	struct postmaster_list list;
	int result;

	postmaster_list(NULL, &list);
	if (list.count == 1) {
		result = find_by_pid(list.pids[0], cluster, error);
	} else if (list.count) {
		error_usage(error, "choose a cluster with -p PID or -D DATADIR");
		result = offer(&list, error);
	} else if (list.hidden) {
		result = error_set(error, "cannot inspect the postgres processes; %s",
				   privilege_remedy());
	} else {
		result = error_set(error,
				   "no PostgreSQL server is running; start one, or give -p PID"
				   " if its executable is not called postgres");
	}
	free(list.pids);
	return result;
}

/* In every version, pg_control begins with it. The directory's owner could plant any link there. */
static uint64_t system_id_read(pid_t postmaster)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
	int dir = procfs_open(postmaster, "cwd", O_PATH | O_DIRECTORY), fd;
	uint64_t id = 0;

	if (dir < 0)
		return 0;
	fd = procfs_reopen_regular(
		(int)syscall(SYS_openat2, dir, "global/pg_control", &how, sizeof(how)));
	close(dir);
	if (fd < 0)
		return 0;
	if (read(fd, &id, sizeof(id)) != sizeof(id))
		id = 0;
	close(fd);
	return id;
}

static int accept_found(struct cluster *cluster, struct error *error)
{
	struct stat dir;

	if (cluster->major && cluster->major < OLDEST_MAJOR) {
		cluster_close(cluster);
		return error_set(error, "pid %d is PostgreSQL %s; pgstall needs %d or later",
				 cluster->pid, cluster->version, OLDEST_MAJOR);
	}
	cluster->data_dir_is_ours =
		!stat(cluster->data_dir, &dir) && same_file(&dir, &cluster->data_dir_status);
	cluster->system_id = system_id_read(cluster->pid);
	return 0;
}

int cluster_find(pid_t pid, const char *data_dir, struct cluster *cluster, struct error *error)
{
	int result;

	*cluster = (struct cluster){ .pidfd = -1, .exe_fd = -1 };
	if (pid)
		result = find_by_pid(pid, cluster, error);
	else if (data_dir)
		result = find_by_any_directory(data_dir, cluster, error);
	else
		result = find_only(cluster, error);
	return result ?: accept_found(cluster, error);
}

static int find_in_directory_of(const struct cluster *earlier, struct cluster *cluster,
				struct error *error)
{
	struct postmaster_list list;
	struct stat dir = earlier->data_dir_status;
	bool found = false;

	/* The path counts where it can, since a restore makes a new directory under the old name.
	 */
	if (!earlier->data_dir_is_ours || !stat(earlier->data_dir, &dir)) {
		postmaster_list(earlier->exe, &list);
		found = open_any_working_in(&list, &dir, cluster);
		free(list.pids);
	}
	return found ? 0
		     : error_set(error, "no server is running in %.*s", SHOWN_PATH_SIZE,
				 earlier->data_dir);
}

int cluster_find_again(const struct cluster *earlier, struct cluster *cluster, struct error *error)
{
	*cluster = (struct cluster){ .pidfd = -1, .exe_fd = -1 };
	if (find_in_directory_of(earlier, cluster, error) || accept_found(cluster, error))
		return -1;
	if (!earlier->system_id || !cluster->system_id || earlier->system_id == cluster->system_id)
		return 0;
	cluster_close(cluster);
	error_set(error,
		  "%.*s now holds another cluster, with system identifier %" PRIu64
		  " and not %" PRIu64 "; start pgstall again to trace that one",
		  SHOWN_PATH_SIZE, earlier->data_dir, cluster->system_id, earlier->system_id);
	return CLUSTER_REPLACED;
}

/* Each overlay gives the files of a shared image a device number of its own. */
static bool same_executable(const struct stat *one, const struct stat *other)
{
	return one->st_ino == other->st_ino && one->st_size == other->st_size &&
	       one->st_ctim.tv_sec == other->st_ctim.tv_sec &&
	       one->st_ctim.tv_nsec == other->st_ctim.tv_nsec;
}

size_t cluster_siblings(const struct cluster *cluster, pid_t *pids, size_t max)
{
	struct postmaster_list list;
	struct stat ours, theirs;
	size_t count = 0;

	if (fstat(cluster->exe_fd, &ours))
		return 0;
	postmaster_list(cluster->exe, &list);
	for (size_t i = 0; i < list.count; i++) {
		if (list.pids[i] == cluster->pid || !procfs_stat(list.pids[i], "exe", &theirs) ||
		    !same_executable(&ours, &theirs))
			continue;
		if (count < max)
			pids[count] = list.pids[i];
		count++;
	}
	free(list.pids);
	return count;
}

void cluster_describe(const struct cluster *cluster, struct conditions *conditions)
{
	struct origin *origin = &conditions->origin;

	*origin = (struct origin){ .system_id = cluster->system_id };
	gethostname(origin->host, sizeof(origin->host) - 1);
	text_clean(origin->host, sizeof(origin->host), origin->host, sizeof(origin->host));
	text_clean(origin->data_dir, sizeof(origin->data_dir), cluster->data_dir, PATH_MAX);
	conditions->pid = cluster->pid;
	conditions->inner_pid = cluster->inner_pid;
	snprintf(conditions->version, sizeof(conditions->version), "%s", cluster->version);
}
