// SPDX-License-Identifier: MIT
/* Finds the file that is mapped at an address, and the function at that place in it. */
#include "pgstall/server/symbols/symbols.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "pgstall/server/mapped_file.h"
#include "pgstall/server/procs.h"
#include "pgstall/server/symbols/debug_file.h"

#define MAX_FILES 192 /* each keeps a descriptor; a server with PostGIS maps about 130 */
#define VDSO "[vdso]"
#define UPROBES "[uprobes]" /* where the kernel runs probed instructions, and return probes */
#define MAX_INHERITED 256
#define MAX_PRIVATE 4096 /* the oldest makes room */

struct symbol_file {
	struct mapped_file elf;
	const struct image *image; /* elf.image, or the cluster's for the executable */
	char *path;		   /* raw */
	struct function_table functions;
	bool is_kernels; /* the kernel has mapped it, and all of its code goes by `path` */
};

struct code_span {
	uint64_t start, end, offset;
	pid_t pid;
	struct symbol_file *file;
};

struct symbols {
	const struct cluster *cluster;
	const struct server *server;
	int root; /* the postmaster's */
	struct symbol_file files[MAX_FILES], vdso, uprobes;
	struct code_span inherited[MAX_INHERITED], private[MAX_PRIVATE];
	size_t file_count, inherited_count, private_added;
};

static struct symbol_file *file_of(struct symbols *symbols, pid_t pid,
				   const struct procfs_mapping *mapping)
{
	struct symbol_file *file = symbols->files;
	size_t length = mapped_path_length(mapping->path);
	struct stat status;
	int fd;

	if (!mapping_stat(pid, mapping->start, mapping->end, &status))
		return NULL;
	for (; file < symbols->files + symbols->file_count; file++)
		if (mapped_file_is(&file->elf, &status))
			return file;
	if (symbols->file_count == MAX_FILES)
		return NULL;
	fd = mapping_open(pid, mapping->start, mapping->end);
	if (fd < 0)
		return NULL;
	mapped_file_init(&file->elf, fd);
	file->path = memcpy(xcalloc(length + 1, 1), mapping->path, length);
	symbols->file_count++;
	return file;
}

static bool span_make(struct symbols *symbols, pid_t pid, const struct procfs_mapping *mapping,
		      struct code_span *span)
{
	if (!mapping->executable)
		return false;
	*span = (struct code_span){ mapping->start, mapping->end, mapping->offset, pid, NULL };
	if (mapping->vdso)
		span->file = &symbols->vdso;
	else if (!strcmp(mapping->path, UPROBES))
		span->file = &symbols->uprobes;
	else if (mapping->inode)
		span->file = file_of(symbols, pid, mapping);
	return span->file;
}

/* The kernel gives the server the same vDSO as it gives us. */
static int vdso_open(void)
{
	const Elf64_Ehdr *own = (const void *)getauxval(AT_SYSINFO_EHDR);

	return own ? vdso_file_create(own, own->e_shoff + own->e_shnum * sizeof(Elf64_Shdr)) : -1;
}

static void kernel_file_init(struct symbol_file *file, const char *name, int fd)
{
	mapped_file_init(&file->elf, fd);
	file->path = memcpy(xcalloc(strlen(name) + 1, 1), name, strlen(name));
	file->is_kernels = true;
}

static void file_close(struct symbol_file *file)
{
	mapped_file_close(&file->elf);
	function_table_free(&file->functions);
	free(file->path);
}

struct symbols *symbols_open(const struct cluster *cluster, const struct server *server)
{
	struct symbols *symbols = xcalloc(1, sizeof(*symbols));
	struct procfs_mapping mapping;
	struct procfs_maps maps;

	symbols->cluster = cluster;
	symbols->server = server;
	kernel_file_init(&symbols->vdso, VDSO, vdso_open());
	kernel_file_init(&symbols->uprobes, UPROBES, -1);
	symbols->root = procfs_open(cluster->pid, "root", O_PATH | O_DIRECTORY);
	if (!procfs_maps_open(cluster->pid, &maps))
		return symbols;
	while (symbols->inherited_count < MAX_INHERITED && procfs_maps_next(&maps, &mapping))
		symbols->inherited_count +=
			span_make(symbols, cluster->pid, &mapping,
				  &symbols->inherited[symbols->inherited_count]);
	procfs_maps_close(&maps);
	return symbols;
}

void symbols_close(struct symbols *symbols)
{
	if (!symbols)
		return;
	for (size_t i = 0; i < symbols->file_count; i++)
		file_close(&symbols->files[i]);
	file_close(&symbols->vdso);
	file_close(&symbols->uprobes);
	if (symbols->root >= 0)
		close(symbols->root);
	free(symbols);
}

static bool span_covers(const struct code_span *span, uint64_t address)
{
	return address >= span->start && address < span->end;
}

static const struct code_span *span_learn(struct symbols *symbols, pid_t pid, uint64_t address)
{
	struct remote process = server_process(symbols->server, pid);
	struct code_span span, *slot = NULL;
	struct procfs_mapping mapping;
	struct procfs_maps maps;

	if (!remote_is_alive(&process) || !procfs_maps_open(pid, &maps))
		return NULL;
	while (!slot && procfs_maps_next(&maps, &mapping) && mapping.start <= address) {
		if (address < mapping.end && span_make(symbols, pid, &mapping, &span)) {
			slot = &symbols->private[symbols->private_added++ % MAX_PRIVATE];
			*slot = span;
		}
	}
	procfs_maps_close(&maps);
	return slot;
}

/* What one backend has loaded says nothing about the same address in another. */
static const struct code_span *span_find(struct symbols *symbols, pid_t pid, uint64_t address)
{
	for (size_t i = 0; i < symbols->inherited_count; i++)
		if (span_covers(&symbols->inherited[i], address))
			return &symbols->inherited[i];
	for (size_t i = 0; i < MAX_PRIVATE && i < symbols->private_added; i++)
		if (symbols->private[i].pid == pid && span_covers(&symbols->private[i], address))
			return &symbols->private[i];
	return NULL;
}

static bool file_is_executable(const struct symbols *symbols, const struct symbol_file *file)
{
	struct stat status;

	return !fstat(symbols->cluster->exe_fd, &status) && mapped_file_is(&file->elf, &status);
}

static void file_load(const struct symbols *symbols, struct symbol_file *file)
{
	int our_root;
	Elf *elf;

	/* A second image of the executable would take megabytes. */
	if (file_is_executable(symbols, file)) {
		file->image = symbols->cluster->image;
		mapped_file_close(&file->elf);
	} else {
		file->image = mapped_file_load(&file->elf);
	}
	if (!file->image || file->is_kernels)
		return;
	elf = image_elf(file->image);
	function_table_load(&file->functions, elf);
	if (file->functions.complete ||
	    debug_file_load(&file->functions, elf, file->path, symbols->root))
		return;
	our_root = open("/", O_PATH | O_CLOEXEC);
	if (our_root < 0)
		return;
	debug_file_load(&file->functions, elf, file->path, our_root);
	close(our_root);
}

/* The link-time address of the code at an offset in the file. */
static bool link_address(const struct image *image, uint64_t offset, uint64_t *address)
{
	struct symbol segment;
	uint64_t first;

	for (size_t i = 0; image && image_code(image, i, &segment); i++) {
		if (image_file_offset(image, segment.address, &first) &&
		    offset - first < segment.size) {
			*address = segment.address + (offset - first);
			return true;
		}
	}
	return false;
}

void symbols_load_executable(struct symbols *symbols)
{
	for (size_t i = 0; i < symbols->file_count; i++)
		if (symbols->files[i].elf.fd >= 0 &&
		    file_is_executable(symbols, &symbols->files[i]))
			file_load(symbols, &symbols->files[i]);
}

bool symbols_locate(struct symbols *symbols, pid_t pid, uint64_t address, bool may_read_maps,
		    struct code_place *place)
{
	const struct code_span *span = span_find(symbols, pid, address);
	const char *slash;

	if (!span && may_read_maps)
		span = span_learn(symbols, pid, address);
	if (!span)
		return false;
	if (span->file->elf.fd >= 0)
		file_load(symbols, span->file);
	slash = strrchr(span->file->path, '/');
	*place = (struct code_place){ .file = span->file,
				      .file_name = slash ? slash + 1 : span->file->path,
				      .address = address - span->start + span->offset };
	if (link_address(span->file->image, place->address, &place->address))
		place->image = span->file->image;
	return true;
}

void code_place_name(const struct code_place *place, char name[FRAME_NAME_SIZE])
{
	const struct function_table *functions = &place->file->functions;
	struct symbol function = { .address = place->address };
	const char *symbol = NULL;

	/* Most symbols have a size, which spares reading the function's start from the file. */
	if (place->file->is_kernels)
		symbol = place->file->path;
	else if (place->image)
		symbol = function_table_find(functions, place->address, place->address);
	if (!symbol && place->image && image_function_at(place->image, place->address, &function))
		symbol = function_table_find(functions, place->address, function.address);
	if (symbol) {
		text_clean(name, FRAME_NAME_SIZE, symbol, FRAME_NAME_SIZE - 1);
	} else {
		snprintf(name, FRAME_NAME_SIZE, "%.100s+0x%" PRIx64, place->file_name,
			 function.address);
		text_clean(name, FRAME_NAME_SIZE, name, FRAME_NAME_SIZE);
	}
	/* It separates the frames of a folded stack. */
	for (char *separator; (separator = strchr(name, ';'));)
		*separator = '?';
}

void symbols_name(struct symbols *symbols, pid_t pid, uint64_t address, char name[FRAME_NAME_SIZE])
{
	struct code_place place;

	if (symbols_locate(symbols, pid, address, true, &place))
		code_place_name(&place, name);
	else
		snprintf(name, FRAME_NAME_SIZE, UNKNOWN_CODE);
}
