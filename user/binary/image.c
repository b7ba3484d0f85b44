// SPDX-License-Identifier: MIT
/*
 * Reads an ELF file. The file is never mapped: its owner could truncate it, and the next access
 * would be a SIGBUS. Pages are copied on demand into private memory instead.
 */
#include "binary/image.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "binary/arch/isa.h"
#include "binary/eh_frame.h"
#include "binary/elf_section.h"
#include "base/util.h"

/* Far above any real server, but they bound what a sparse file can make us allocate. */
#define MAX_FILE_BYTES (1ULL << 30)
#define MAX_HEADERS 1024
#define MAX_SEGMENTS 16
#define MAX_IMPORTS 16384

#define PAGE_BYTES 4096

struct symbol_table {
	const Elf64_Sym *symbols;
	size_t count;
	const char *names; /* ends in NUL */
	size_t names_size;
	bool tried; /* a file has one table of each kind; further ones are not read */
};

struct import {
	uint64_t slot;
	const char *name;
};

struct image {
	int fd;
	Elf *elf;
	bool fixed;
	uint64_t size;
	uint8_t *copy;	 /* as long as the file */
	uint8_t *copied; /* a flag for each page of `copy` */

	Elf64_Phdr segments[MAX_SEGMENTS];
	size_t segment_count;
	struct symbol_table exported, all;
	struct import *imports;
	size_t import_count;
	struct symbol relro;

	uint64_t unwind_header;
	struct unwind_row *unwind_rows;
	size_t unwind_count;
	Dwarf_CFI *rules;
	bool rules_tried;
};

static bool read_fully(int fd, void *to, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = pread(fd, (char *)to + done, size - done, offset + done);

		if (got < 0 && errno == EINTR)
			continue;
		if (got <= 0)
			return false;
		done += got;
	}
	return true;
}

static const Elf64_Phdr *segment_at(const struct image *image, uint64_t address)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		if (address - image->segments[i].p_vaddr < image->segments[i].p_filesz)
			return &image->segments[i];
	}
	return NULL;
}

bool image_file_offset(const struct image *image, uint64_t address, uint64_t *offset)
{
	const Elf64_Phdr *segment = segment_at(image, address);

	if (segment)
		*offset = address - segment->p_vaddr + segment->p_offset;
	return segment;
}

bool image_read(const struct image *image, uint64_t address, void *to, size_t size)
{
	const Elf64_Phdr *segment = segment_at(image, address);

	return segment && size <= segment->p_filesz - (address - segment->p_vaddr) &&
	       read_fully(image->fd, to, size, address - segment->p_vaddr + segment->p_offset);
}

const uint8_t *image_bytes(const struct image *image, uint64_t address, size_t *available)
{
	const Elf64_Phdr *segment = segment_at(image, address);
	uint64_t offset, size;

	*available = 0;
	if (!segment)
		return NULL;
	offset = address - segment->p_vaddr + segment->p_offset;
	size = MIN(segment->p_offset + segment->p_filesz - offset, IMAGE_WINDOW);

	for (uint64_t page = offset / PAGE_BYTES; page * PAGE_BYTES < offset + size; page++) {
		uint64_t start = page * PAGE_BYTES;

		if (!image->copied[page] &&
		    !read_fully(image->fd, image->copy + start,
				MIN(image->size - start, PAGE_BYTES), start))
			return NULL;
		image->copied[page] = true;
	}
	*available = size;
	return image->copy + offset;
}

bool image_code(const struct image *image, size_t index, struct symbol *segment)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		const Elf64_Phdr *header = &image->segments[i];

		if ((header->p_flags & PF_X) && index-- == 0) {
			*segment = (struct symbol){ header->p_vaddr, header->p_filesz };
			return true;
		}
	}
	return false;
}

bool image_is_constant(const struct image *image, uint64_t address)
{
	const Elf64_Phdr *segment = segment_at(image, address);

	return segment &&
	       (!(segment->p_flags & PF_W) || address - image->relro.address < image->relro.size);
}

bool image_is_fixed(const struct image *image)
{
	return image->fixed;
}

uint64_t image_base(const struct image *image)
{
	return image->segments[0].p_vaddr - image->segments[0].p_offset;
}

struct Elf *image_elf(const struct image *image)
{
	return image->elf;
}

Dwarf_CFI *image_rules(const struct image *image)
{
	struct image *cache = (struct image *)image;

	if (!cache->rules_tried)
		cache->rules = eh_frame_open(image->elf);
	cache->rules_tried = true;
	return cache->rules;
}

size_t image_export_count(const struct image *image)
{
	return image->exported.count;
}

static const char *symbol_name(const struct symbol_table *table, const Elf64_Sym *symbol)
{
	return symbol->st_name < table->names_size ? table->names + symbol->st_name : "";
}

static bool table_find(const struct symbol_table *table, const char *name, struct symbol *found)
{
	for (size_t i = 0; i < table->count; i++) {
		const Elf64_Sym *symbol = &table->symbols[i];
		const char *other = symbol_name(table, symbol);

		if (other[0] == name[0] && symbol->st_shndx != SHN_UNDEF &&
		    ELF64_ST_TYPE(symbol->st_info) != STT_FILE && !strcmp(other, name)) {
			*found = (struct symbol){ symbol->st_value, symbol->st_size };
			return true;
		}
	}
	return false;
}

bool image_export(const struct image *image, const char *name, struct symbol *symbol)
{
	return table_find(&image->exported, name, symbol);
}

bool image_symbol(const struct image *image, const char *name, struct symbol *symbol)
{
	return image_export(image, name, symbol) || table_find(&image->all, name, symbol);
}

const char *image_export_at(const struct image *image, uint64_t address)
{
	for (size_t i = 0; i < image->exported.count; i++) {
		const Elf64_Sym *symbol = &image->exported.symbols[i];

		if (symbol->st_value == address && symbol->st_shndx != SHN_UNDEF &&
		    ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
			return symbol_name(&image->exported, symbol);
	}
	return NULL;
}

const char *image_import_at(const struct image *image, uint64_t slot)
{
	for (size_t i = 0; i < image->import_count; i++) {
		if (image->imports[i].slot == slot)
			return image->imports[i].name;
	}
	return NULL;
}

uint64_t image_import_slot(const struct image *image, const char *name, uint64_t after)
{
	uint64_t first = 0;

	for (size_t i = 0; i < image->import_count; i++) {
		const struct import *import = &image->imports[i];

		if (import->slot > after && (!first || import->slot < first) &&
		    !strcmp(import->name, name))
			first = import->slot;
	}
	return first;
}

bool image_function_at(const struct image *image, uint64_t address, struct symbol *function)
{
	/* An FDE as every linker writes it, with 32-bit relative addresses. */
	struct {
		uint32_t length, cie;
		int32_t start;
		uint32_t size;
	} entry;
	size_t low = 0, high = image->unwind_count;
	uint64_t start, entry_address;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (image->unwind_header + image->unwind_rows[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return false;
	start = image->unwind_header + image->unwind_rows[low - 1].start;
	entry_address = image->unwind_header + image->unwind_rows[low - 1].entry;
	if (!image_read(image, entry_address, &entry, sizeof(entry)) ||
	    entry_address + offsetof(typeof(entry), start) + entry.start != start ||
	    address - start >= entry.size)
		return false;
	*function = (struct symbol){ start, entry.size };
	return true;
}

bool image_function_start(const struct image *image, size_t index, uint64_t *address)
{
	if (index < image->unwind_count)
		*address = image->unwind_header + image->unwind_rows[index].start;
	return index < image->unwind_count;
}

/* libdw searches this table too, but does not tell where a function starts and ends. */
static void load_unwind_table(struct image *image, uint64_t address)
{
	struct unwind_header header;
	size_t size;

	if (image->unwind_rows || !image_read(image, address, &header, sizeof(header)) ||
	    !unwind_header_is_usual(&header))
		return;
	size = header.count * sizeof(struct unwind_row);
	if (!size || size > MAX_TABLE_BYTES)
		return;
	image->unwind_header = address;
	image->unwind_rows = malloc(size);
	if (image->unwind_rows &&
	    image_read(image, address + sizeof(header), image->unwind_rows, size))
		image->unwind_count = header.count;
}

static bool load_segments(struct image *image)
{
	const Elf64_Phdr *headers;
	size_t count;

	if (elf_getphdrnum(image->elf, &count) || count > MAX_HEADERS)
		return false;
	headers = elf64_getphdr(image->elf);
	for (size_t i = 0; headers && i < count; i++) {
		const Elf64_Phdr *header = &headers[i];

		if (header->p_type != PT_LOAD)
			continue;
		if (image->segment_count == MAX_SEGMENTS || header->p_offset > image->size ||
		    header->p_filesz > image->size - header->p_offset ||
		    header->p_vaddr > INT64_MAX / 2)
			return false;
		image->segments[image->segment_count++] = *header;
	}
	for (size_t i = 0; headers && i < count; i++) {
		if (headers[i].p_type == PT_GNU_EH_FRAME)
			load_unwind_table(image, headers[i].p_vaddr);
		if (headers[i].p_type == PT_GNU_RELRO)
			image->relro = (struct symbol){ headers[i].p_vaddr, headers[i].p_memsz };
	}
	return image->segment_count;
}

static void load_symbols(Elf *elf, Elf_Scn *section, const Elf64_Shdr *header,
			 struct symbol_table *table)
{
	const Elf_Data *symbols, *names;

	if (table->tried)
		return;
	table->tried = true;
	symbols = section_table(section, header->sh_type);
	names = section_table(elf_getscn(elf, header->sh_link), SHT_STRTAB);
	if (!symbols || !names || ((const char *)names->d_buf)[names->d_size - 1])
		return;
	*table = (struct symbol_table){ symbols->d_buf, symbols->d_size / sizeof(Elf64_Sym),
					names->d_buf, names->d_size, true };
}

static void load_imports(struct image *image, Elf_Scn *section)
{
	const Elf_Data *data = section_table(section, SHT_RELA);
	const Elf64_Rela *rows = data ? data->d_buf : NULL;

	for (size_t i = 0; rows && i < data->d_size / sizeof(*rows); i++) {
		uint64_t symbol = ELF64_R_SYM(rows[i].r_info), type = ELF64_R_TYPE(rows[i].r_info);

		/* glibc reaches its own variants of memcpy through slots that have no symbol. */
		if (RELOCATION_FILLS_GOT(type) && symbol < image->exported.count &&
		    image->import_count < MAX_IMPORTS)
			image->imports[image->import_count++] = (struct import){
				rows[i].r_offset,
				symbol_name(&image->exported, &image->exported.symbols[symbol]),
			};
	}
}

static void load_sections(struct image *image)
{
	uint64_t relocation_bytes = 0;
	const Elf64_Shdr *header;
	Elf_Scn *section = NULL;

	/* Every linker puts the dynamic symbols before the relocations that name them. */
	while ((section = elf_nextscn(image->elf, section)) && (header = elf64_getshdr(section))) {
		if (header->sh_type == SHT_DYNSYM) {
			load_symbols(image->elf, section, header, &image->exported);
		} else if (header->sh_type == SHT_SYMTAB) {
			load_symbols(image->elf, section, header, &image->all);
		} else if (header->sh_type == SHT_RELA && (header->sh_flags & SHF_ALLOC) &&
			   header->sh_size <= MAX_TABLE_BYTES - relocation_bytes) {
			relocation_bytes += header->sh_size;
			load_imports(image, section);
		}
	}
}

/* Checked before libelf sees the file, since it allocates by the header's counts. */
static const char *header_problem(struct image *image)
{
	Elf64_Ehdr header;

	if (!read_fully(image->fd, &header, sizeof(header), 0) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return "is not an ELF file";
	if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
	    header.e_machine != ISA_ELF_MACHINE)
		return "is not built for " ISA_NAME ", as this program is";
	if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
		return "is neither an executable nor a shared library";
	if (!section_count_is_sane(&header))
		return "has no usable section headers; reinstall it";
	image->fixed = header.e_type == ET_EXEC;
	return NULL;
}

static int load(struct image *image, const char *name, struct error *error)
{
	const char *problem;
	struct stat status;
	void *copy;

	if (image->fd < 0 || fstat(image->fd, &status))
		return error_set(error, "cannot read %s: %s", name, strerror(errno));
	if (!S_ISREG(status.st_mode))
		return error_set(error, "%s is not a regular file", name);
	image->size = status.st_size;
	if (image->size > MAX_FILE_BYTES)
		return error_set(error, "%s is larger than 1 GB; strip it", name);
	problem = header_problem(image);
	if (problem)
		return error_set(error, "%s %s", name, problem);

	elf_version(EV_CURRENT);
	image->elf = elf_begin(image->fd, ELF_C_READ, NULL);
	if (!image->elf || !load_segments(image) || !elf_nextscn(image->elf, NULL))
		return error_set(error, "%s is truncated or damaged; reinstall it", name);

	copy = mmap(NULL, image->size, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	image->copy = copy == MAP_FAILED ? NULL : copy;
	image->copied = calloc(image->size / PAGE_BYTES + 1, 1);
	image->imports = malloc(MAX_IMPORTS * sizeof(*image->imports));
	if (!image->copy || !image->copied || !image->imports)
		return error_set(error, "out of memory while reading %s", name);
	load_sections(image);
	/* musl-gcc links without the table. */
	if (!image->unwind_rows)
		image->unwind_rows =
			eh_frame_index(image->elf, &image->unwind_header, &image->unwind_count);
	/* Huge pages would turn a few scattered reads into the whole file's worth of memory. */
	madvise(image->copy, image->size, MADV_NOHUGEPAGE);
	return 0;
}

struct image *image_open(int fd, const char *name, struct error *error)
{
	struct image *image = calloc(1, sizeof(*image));

	if (!image) {
		error_set(error, "out of memory while reading %s", name);
		return NULL;
	}
	image->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (load(image, name, error)) {
		image_close(image);
		return NULL;
	}
	return image;
}

void image_close(struct image *image)
{
	if (!image)
		return;
	if (image->copy)
		munmap(image->copy, image->size);
	free(image->copied);
	free(image->imports);
	free(image->unwind_rows);
	if (image->rules)
		dwarf_cfi_end(image->rules);
	elf_end(image->elf);
	if (image->fd >= 0)
		close(image->fd);
	free(image);
}
