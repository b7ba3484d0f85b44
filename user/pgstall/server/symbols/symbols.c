// SPDX-License-Identifier: MIT
/* Finds the file that is mapped at an address, and the function at that place in it. */
#include "pgstall/server/symbols/symbols.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "pgstall/server/mapped_file.h"
#include "pgstall/server/procs.h"
#include "pgstall/server/symbols/debug_file.h"

#define MAX_FILES 192 /* each keeps a descriptor; a server with PostGIS maps about 130 */
#define MAX_INHERITED 256
#define MAX_PRIVATE 4096 /* the oldest makes room */

struct symbol_file {
	struct mapped_file elf;
	char *path; /* raw */
	struct function_table functions;
};

struct code_span {
	uint64_t start, end, offset;
	pid_t pid;
	struct symbol_file *file; /* NULL for the vDSO */
};

struct symbols {
	const struct server *server;
	int root; /* the postmaster's */
	struct symbol_file files[MAX_FILES];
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
	*span = (struct code_span){ mapping->start, mapping->end, mapping->offset, pid,
				    mapping->inode ? file_of(symbols, pid, mapping) : NULL };
	return span->file || mapping->vdso;
}

struct symbols *symbols_open(const struct cluster *cluster, const struct server *server)
{
	struct symbols *symbols = xcalloc(1, sizeof(*symbols));
	struct procfs_mapping mapping;
	struct procfs_maps maps;

	symbols->server = server;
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
	for (size_t i = 0; i < symbols->file_count; i++) {
		struct symbol_file *file = &symbols->files[i];

		mapped_file_close(&file->elf);
		function_table_free(&file->functions);
		free(file->path);
	}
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
	return span_learn(symbols, pid, address);
}

static void file_load(const struct symbols *symbols, struct symbol_file *file)
{
	int our_root;
	Elf *elf;

	if (!mapped_file_load(&file->elf))
		return;
	elf = image_elf(file->elf.image);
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

static void name_in_file(const struct symbol_file *file, uint64_t offset,
			 char name[FRAME_NAME_SIZE])
{
	const char *slash = strrchr(file->path, '/'), *symbol = NULL;
	struct symbol function = { .address = offset };
	uint64_t address;

	if (link_address(file->elf.image, offset, &address)) {
		function.address = address;
		image_function_at(file->elf.image, address, &function);
		symbol = function_table_find(&file->functions, address, function.address);
	}
	if (symbol)
		snprintf(name, FRAME_NAME_SIZE, "%.*s", FRAME_NAME_SIZE - 1, symbol);
	else
		snprintf(name, FRAME_NAME_SIZE, "%.100s+0x%" PRIx64, slash ? slash + 1 : file->path,
			 function.address);
}

void symbols_name(struct symbols *symbols, pid_t pid, uint64_t address, char name[FRAME_NAME_SIZE])
{
	const struct code_span *span = span_find(symbols, pid, address);

	if (!span || !span->file) {
		snprintf(name, FRAME_NAME_SIZE, "%s", span ? "[vdso]" : "[unknown]");
		return;
	}
	if (span->file->elf.fd >= 0)
		file_load(symbols, span->file);
	name_in_file(span->file, address - span->start + span->offset, name);
	text_clean(name, FRAME_NAME_SIZE, name, FRAME_NAME_SIZE);
	/* It separates the frames of a folded stack. */
	for (char *separator; (separator = strchr(name, ';'));)
		*separator = '?';
}
