/* SPDX-License-Identifier: MIT */
/* Attaches BPF programs to instructions of a file, in the quickest way that the kernel has. */
#ifndef TRACE_UPROBE_H
#define TRACE_UPROBE_H

#include <bpf/libbpf.h>
#include <stdint.h>
#include <sys/types.h>

#define UPROBE_SET_SIZE 64
#define EVERY_PROCESS 0

/* Where a set's first probe must appear, since the kernel lets one attach that no process has. */
struct uprobe_witness {
	pid_t pid;	  /* for a set that is attached to every process */
	uint64_t address; /* 0: do not look */
};

/* Places in one file for one program. */
struct uprobe_set {
	struct bpf_program *program;
	bool on_return;
	struct uprobe_witness witness;
	size_t count;
	__u64 offsets[UPROBE_SET_SIZE];
	__u64 cookies[UPROBE_SET_SIZE];
};

struct attachment {
	struct bpf_link *link; /* or, if NULL, */
	int fd;
};

/* Whatever is attached goes when our process does, however that happens. */
struct attachments {
	struct attachment *items;
	size_t count;
};

/* Before a uprobe program is loaded. */
void uprobe_prepare(struct bpf_program *program);

/* Both return a negative errno, and keep what they did attach in `to`. -ESTALE: see the witness. */
int uprobe_attach(const struct uprobe_set *set, int file_fd, pid_t pid, struct attachments *to);
int attachments_add(struct attachments *to, struct bpf_link *link);

void attachments_move(struct attachments *to, struct attachments *from);
void attachments_close(struct attachments *attachments);

#endif
