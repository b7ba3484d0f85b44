// SPDX-License-Identifier: MIT
/*
 * Looks for the server's executable in the lower layers of its overlay. A chmod, or the link that
 * dpkg makes before an upgrade, copies a file to the upper layer. From then on even an open
 * descriptor takes uprobes to the copy, while the server goes on running the original.
 */
#include "pgstall/trace/overlay.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "pgstall/server/mapped_file.h"
#include "pgstall/trace/uprobe.h"

#define CHUNK_BYTES 16384

/* An overlay may have 500 layers. */
#define MOUNT_LINE_BYTES (256 * 1024)

struct search {
	const struct cluster *cluster;
	struct uprobe_set trial;
	char path[PATH_MAX];  /* of the executable, as the server sees it */
	const char *in_layer; /* the part of that under the mount point */
};

/* Probes by offset would wreck any other file, and a container can choose what its mounts say. */
static bool same_contents(int one, int other)
{
	char first[CHUNK_BYTES], second[CHUNK_BYTES];

	for (off_t offset = 0;; offset += CHUNK_BYTES) {
		ssize_t size = pread(one, first, sizeof(first), offset);

		if (size < 0 || pread(other, second, sizeof(second), offset) != size ||
		    memcmp(first, second, size) != 0)
			return false;
		if (!size)
			return true;
	}
}

static int try_probe(const struct search *search, int fd)
{
	struct attachments trial = { 0 };
	int result = uprobe_attach(&search->trial, fd, search->cluster->pid, &trial);

	attachments_close(&trial);
	return result;
}

static int open_in_layer(const struct search *search, const char *layer)
{
	char path[2 * PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/%s", layer, search->in_layer);
	fd = procfs_reopen_regular(open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC));
	if (fd < 0 || (same_contents(search->cluster->exe_fd, fd) && !try_probe(search, fd)))
		return fd;
	close(fd);
	return -1;
}

/* The options of the innermost overlay that holds the executable, or NULL. The caller frees it. */
static char *find_mount(struct search *search)
{
	char name[48], *line = xcalloc(MOUNT_LINE_BYTES, 1), *options = NULL;
	struct mntent mount;
	FILE *mounts;

	snprintf(name, sizeof(name), "/proc/%d/mounts", search->cluster->pid);
	mounts = setmntent(name, "re");
	search->in_layer = search->path;
	while (mounts && getmntent_r(mounts, &mount, line, MOUNT_LINE_BYTES)) {
		size_t length = strcmp(mount.mnt_dir, "/") ? strlen(mount.mnt_dir) : 0;

		if (strcmp(mount.mnt_type, "overlay") != 0 ||
		    strncmp(search->path, mount.mnt_dir, length) != 0 ||
		    search->path[length] != '/' || search->path + length < search->in_layer)
			continue;
		search->in_layer = search->path + length;
		free(options);
		options = strdup(mount.mnt_opts);
	}
	if (mounts)
		endmntent(mounts);
	free(line);
	return options;
}

/* Layers are given as lowerdir=A:B, or one by one as lowerdir+=A. */
static int open_in_layers(struct search *search)
{
	char *options = find_mount(search), *rest = options;
	int fd = -1;

	for (char *option; fd < 0 && (option = strsep(&rest, ","));) {
		const char *name = strsep(&option, "=");

		if (strcmp(name, "lowerdir") != 0 && strcmp(name, "lowerdir+") != 0)
			continue;
		for (const char *layer; fd < 0 && (layer = strsep(&option, ":"));)
			if (layer[0] == '/')
				fd = open_in_layer(search, layer);
	}
	free(options);
	return fd;
}

/* The trial probe goes on the entry point, which a postmaster has left for good. */
static bool search_init(struct search *search, const struct cluster *cluster,
			struct bpf_program *program)
{
	struct statfs system;
	Elf64_Ehdr header;
	uint64_t offset;

	if (fstatfs(cluster->exe_fd, &system) || system.f_type != OVERLAYFS_SUPER_MAGIC ||
	    pread(cluster->exe_fd, &header, sizeof(header), 0) != sizeof(header) ||
	    !image_file_offset(cluster->image, header.e_entry, &offset))
		return false;
	*search = (struct search){
		.cluster = cluster,
		.trial = { .program = program,
			   .count = 1,
			   .offsets = { offset },
			   .witness = { cluster->pid, cluster->bias + header.e_entry } },
	};
	memcpy(search->path, cluster->exe, mapped_path_length(cluster->exe));
	return true;
}

int overlay_open_mapped(const struct cluster *cluster, struct bpf_program *program,
			struct error *error)
{
	struct search search;
	int fd;

	if (search_init(&search, cluster, program)) {
		/* The original comes first, since the copy may yet be made during the trace. */
		fd = open_in_layers(&search);
		if (fd >= 0)
			return fd;
		if (try_probe(&search, cluster->exe_fd) == -ESTALE)
			return error_set(
				error,
				"probes cannot reach %.400s: overlayfs has copied it since the server started, and the original is in no layer that pgstall can see; restart the server, or use pgstall blockers",
				cluster->exe);
	}
	fd = fcntl(cluster->exe_fd, F_DUPFD_CLOEXEC, 0);
	return fd >= 0 ? fd
		       : error_set(error, "cannot open %.400s: %s", cluster->exe, strerror(errno));
}
