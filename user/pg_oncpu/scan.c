// SPDX-License-Identifier: MIT
/*
 * Analyses the server's executable and its preloaded extensions.
 *
 * The work is done in a child process. Every backend would otherwise inherit the disassembler's
 * heap, and a crash on an odd file would keep the server from starting.
 */
#include "pg_oncpu/scan.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "binary/direct_calls.h"
#include "binary/sections.h"
#include "binary/statics.h"

/* Ample even under emulation; the analysis takes a fraction of a second. */
#define TIME_LIMIT_S 60

#define scan_size(ranges) (sizeof(struct scan) + (ranges) * sizeof(struct oncpu_range))

_Static_assert(REG_NONE == ONCPU_REG_NONE && RULE_LOAD == ONCPU_RULE_LOAD,
	       "the providers take the analysis's rules as they are");

/* The pointers lead into memory that the child shares with its parent. */
struct findings {
	struct scan *scan;
	struct error *error;
	size_t objects; /* seen so far. The first is the executable, which only glibc leaves
			   unnamed. */
};

static const char *const taker_names[TAKERS] = {
	[TAKER_ACQUIRE] = "LWLockAcquire",
	[TAKER_LOCK_BUFFER] = "LockBufferInternal",
};

static void add_taker_calls(struct scan *scan, const struct image *image, uintptr_t bias)
{
	for (int taker = 0; taker < TAKERS; taker++) {
		struct redirect *redirect = &scan->takers[taker];
		struct symbol function;

		if (!image_export(image, taker_names[taker], &function))
			continue;
		redirect->function = function.address + bias;
		redirect->call_count = direct_calls_find(image, function.address, redirect->calls,
							 REDIRECT_MAX_CALLS);
		for (size_t i = 0; i < redirect->call_count; i++)
			redirect->calls[i] += bias;
	}
}

static void add_taker_slots(struct scan *scan, const struct image *image, uintptr_t bias)
{
	Dl_info own;

	/* The hooks reach the functions through this library's own slots. */
	if (!dladdr(taker_names, &own) || (uintptr_t)own.dli_fbase == bias + image_base(image))
		return;
	for (int taker = 0; taker < TAKERS; taker++) {
		struct redirect *redirect = &scan->takers[taker];
		uint64_t slot = 0;

		while (redirect->slot_count < REDIRECT_MAX_SLOTS &&
		       (slot = image_import_slot(image, taker_names[taker], slot)))
			redirect->slots[redirect->slot_count++] = (struct redirect_slot){
				.address = slot + bias, .read_only = image_is_constant(image, slot)
			};
	}
}

static int add_calls(struct scan *scan, const struct image *image, uintptr_t bias,
		     struct error *error)
{
	struct probe_plan plan;
	struct statics statics;
	bool s_lock_found = false;

	plan_build(image, &plan);
	if (plan.spin_problem)
		return error_set(error, "unknown server binary: %s", plan.spin_problem);
	statics_find(image, &statics);
	scan->spins_per_delay = statics.spins_per_delay + bias;
	if (statics.held_lwlocks) {
		scan->held_lwlocks = statics.held_lwlocks + bias;
		scan->num_held_lwlocks = statics.num_held_lwlocks + bias;
	}
	if (statics.pinned_buffers)
		scan->pinned_buffers = statics.pinned_buffers + bias;
	if (plan.acquire.entry.address)
		scan->acquire_probe = plan.acquire.entry.address + bias;

	for (size_t i = 0; i < plan.spin.caller_count; i++) {
		const struct spin_caller *caller = &plan.spin.callers[i];
		struct patch_site *call = &scan->calls[scan->call_count++];

		call->return_address = caller->return_address + bias;
		call->callee = caller->callee + bias;
		scan->counts_inline[i] = caller->counts_inline;
		if (caller->counts_inline && !statics.spins_per_delay)
			return error_set(error,
					 "unknown server binary: spins_per_delay was not found");
		if (!caller->in_s_lock)
			continue;
		if (!caller->lock_at_call.known)
			return error_set(error, "unknown server binary: "
						"cannot tell where s_lock keeps its lock");
		call->lock = caller->lock_at_call;
		s_lock_found = true;
	}
	if (!s_lock_found)
		return error_set(error,
				 "unknown server binary: s_lock does not call perform_spin_delay");
	return 0;
}

static struct oncpu_range range_relocate(const struct section_range *section, uintptr_t bias)
{
	struct oncpu_range range = { .start = section->start + bias,
				     .end = section->end + bias,
				     .rule = RULE_AS(struct oncpu_rule,
						     rule_relocate(section->lock, bias)),
				     .if_zero = section->won_if_zero };

	return range;
}

static int range_compare(const void *left, const void *right)
{
	const struct oncpu_range *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

static int add_ranges(struct scan *scan, const struct image *image, uintptr_t bias,
		      struct error *error)
{
	struct section_map map;

	if (section_map_build(image, &map, error))
		return -1;
	scan->site_count += map.site_count;
	if (map.range_count <= ONCPU_MAX_RANGES - scan->range_count) {
		scan->mapped_count += map.mapped_count;
		for (size_t i = 0; i < map.range_count; i++)
			scan->ranges[scan->range_count++] = range_relocate(&map.ranges[i], bias);
	}
	section_map_free(&map);
	return 0;
}

static int add_file(struct scan *scan, const char *path, uintptr_t bias, bool is_server,
		    struct error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct image *image;
	int result = -1;

	if (fd < 0)
		return error_set(error, "cannot read %s: %s", path, strerror(errno));
	image = image_open(fd, path, error);
	if (image) {
		(is_server ? add_taker_calls : add_taker_slots)(scan, image, bias);
		if (!is_server || !add_calls(scan, image, bias, error))
			result = add_ranges(scan, image, bias, error);
		image_close(image);
	}
	close(fd);
	return result;
}

static bool is_extension(const char *path)
{
	void *library = dlopen(path, RTLD_NOW | RTLD_NOLOAD);

	return library && dlsym(library, "Pg_magic_func");
}

static int add_object(struct dl_phdr_info *object, size_t size, void *argument)
{
	struct findings *findings = argument;
	struct error ignored;

	(void)size;
	/* This link leads to the file that is running, even if a package has since replaced it. */
	if (!findings->objects++)
		return add_file(findings->scan, "/proc/self/exe", object->dlpi_addr, true,
				findings->error);
	/* Without its ranges, an extension's holders merely seem to be running. */
	if (is_extension(object->dlpi_name))
		add_file(findings->scan, object->dlpi_name, object->dlpi_addr, false, &ignored);
	return 0;
}

static _Noreturn void child_run(struct findings *findings)
{
	sigset_t alarm_only;

	signal(SIGALRM, SIG_DFL);
	sigemptyset(&alarm_only);
	sigaddset(&alarm_only, SIGALRM);
	sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
	alarm(TIME_LIMIT_S);

	if (dl_iterate_phdr(add_object, findings))
		_exit(EXIT_FAILURE);
	qsort(findings->scan->ranges, findings->scan->range_count, sizeof(struct oncpu_range),
	      range_compare);
	_exit(EXIT_SUCCESS);
}

static int child_await(pid_t child, const struct findings *findings, struct error *error)
{
	int status;

	while (waitpid(child, &status, 0) < 0)
		if (errno != EINTR)
			return error_set(error, "lost the analysis process: %s", strerror(errno));
	if (WIFSIGNALED(status))
		return error_set(error, "unknown server binary: its analysis ended with \"%s\"",
				 strsignal(WTERMSIG(status)));
	return WEXITSTATUS(status) ? error_set(error, "%s", findings->error->text) : 0;
}

struct scan *scan_server(struct error *error)
{
	const size_t size = scan_size(ONCPU_MAX_RANGES) + sizeof(struct error);
	char *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct findings findings = { 0 };
	struct scan *scan = NULL;
	pid_t child;

	if (shared == MAP_FAILED) {
		error_set(error, "no memory for the analysis: %s", strerror(errno));
		return NULL;
	}
	findings.scan = (struct scan *)shared;
	findings.error = (struct error *)(shared + scan_size(ONCPU_MAX_RANGES));

	child = fork();
	if (!child)
		child_run(&findings);
	if (child < 0) {
		error_set(error, "cannot start the analysis: %s", strerror(errno));
	} else if (!child_await(child, &findings, error)) {
		scan = malloc(scan_size(findings.scan->range_count));
		if (scan)
			memcpy(scan, findings.scan, scan_size(findings.scan->range_count));
		else
			error_set(error, "no memory for the result of the analysis");
	}
	munmap(shared, size);
	return scan;
}
