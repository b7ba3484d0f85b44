// SPDX-License-Identifier: MIT
/* Uprobes as multi-uprobe links (Linux 6.6), or else as one perf event each. */
#include "pgstall/trace/uprobe.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/arch/cpu.h"
#include "kernel/features.h"
#include "kernel/uprobe_link.h"

#define CLOSING_THREADS 32
#define CLOSING_STACK_SIZE (128 * 1024)

static int multi_link_create(int program_fd, const char *path, const struct uprobe_set *set,
			     pid_t pid)
{
	struct multi_link_attr attr = {
		.program_fd = program_fd,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)set->offsets,
		.cookies = (uintptr_t)set->cookies,
		.count = set->count,
		.flags = set->on_return ? UPROBE_MULTI_RETURN : 0,
		.pid = pid,
	};

	return uprobe_link_create(attr);
}

void uprobe_prepare(struct bpf_program *program)
{
	if (kernel_has(KERNEL_UPROBE_LINKS))
		bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_MULTI);
}

int attachments_add(struct attachments *to, struct bpf_link *link)
{
	if (!link)
		return -errno;
	ARRAY_APPEND(to->items, to->count)->link = link;
	return 0;
}

static int attach(const struct uprobe_set *set, int file_fd, pid_t pid, struct attachments *to)
{
	char path[32];
	int result = 0;

	/* By descriptor, so that it is the file we analysed, whatever its name leads to now. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file_fd);
	if (set->count && kernel_has(KERNEL_UPROBE_LINKS)) {
		int fd = multi_link_create(bpf_program__fd(set->program), path, set, pid);

		if (fd < 0)
			return -errno;
		ARRAY_APPEND(to->items, to->count)->fd = fd;
		return 0;
	}
	for (size_t i = 0; i < set->count && !result; i++) {
		LIBBPF_OPTS(bpf_uprobe_opts, options,
			    .bpf_cookie = kernel_has(KERNEL_ATTACH_COOKIES) ? set->cookies[i] : 0,
			    .retprobe = set->on_return);

		result = attachments_add(
			to, bpf_program__attach_uprobe_opts(set->program, pid ? pid : -1, path,
							    set->offsets[i], &options));
	}
	return result;
}

/* A process that cannot be read has gone, and has no calls to miss. */
static bool is_missing(const struct uprobe_set *set, int file_fd, pid_t pid)
{
	breakpoint_word in_file, in_memory;
	const ssize_t size = sizeof(in_file);
	struct iovec ours = { &in_memory, size }, theirs = { (void *)set->witness.address, size };

	return set->witness.address &&
	       pread(file_fd, &in_file, size, (off_t)set->offsets[0]) == size &&
	       process_vm_readv(pid ?: set->witness.pid, &ours, 1, &theirs, 1, 0) == size &&
	       in_memory == in_file;
}

int uprobe_attach(const struct uprobe_set *set, int file_fd, pid_t pid, struct attachments *to)
{
	return attach(set, file_fd, pid, to) ?: is_missing(set, file_fd, pid) ? -ESTALE : 0;
}

void attachments_move(struct attachments *to, struct attachments *from)
{
	for (size_t i = 0; i < from->count; i++)
		*ARRAY_APPEND(to->items, to->count) = from->items[i];
	free(from->items);
	*from = (struct attachments){ 0 };
}

static void *attachment_close(void *argument)
{
	struct attachment *attachment = argument;

	if (attachment->link)
		bpf_link__destroy(attachment->link);
	else
		close(attachment->fd);
	return NULL;
}

/*
 * Each close waits out a grace period of up to 100 ms. One after another, the later probes would
 * go on trapping for all that time.
 */
void attachments_close(struct attachments *attachments)
{
	pthread_t threads[CLOSING_THREADS];
	pthread_attr_t attributes;
	size_t started = 0;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, CLOSING_STACK_SIZE);
	for (size_t i = 0; i < attachments->count; i++) {
		if (i + 1 < attachments->count && started < CLOSING_THREADS &&
		    !pthread_create(&threads[started], &attributes, attachment_close,
				    &attachments->items[i]))
			started++;
		else
			attachment_close(&attachments->items[i]);
	}
	while (started)
		pthread_join(threads[--started], NULL);
	pthread_attr_destroy(&attributes);
	free(attachments->items);
	*attachments = (struct attachments){ 0 };
}
