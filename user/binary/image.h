/* SPDX-License-Identifier: MIT */
/* An ELF file: its symbols and its bytes. Addresses are link-time ones, before the load bias. */
#ifndef BINARY_IMAGE_H
#define BINARY_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct Dwarf_CFI_s;
struct Elf;
struct image;

struct symbol {
	uint64_t address;
	uint64_t size;
};

/*
 * The caller keeps `fd`, and may close it at once; `name` is for messages. The file is untrusted.
 * NULL on failure. An image reads its file on demand, so only one thread may use it at a time.
 */
struct image *image_open(int fd, const char *name, struct error *error);
void image_close(struct image *image);

/* A symbol that the file defines, exported or not. */
bool image_symbol(const struct image *image, const char *name, struct symbol *symbol);

/* Likewise, but only what `strip` leaves. */
bool image_export(const struct image *image, const char *name, struct symbol *symbol);

/* The exported function that starts at an address, or NULL. */
const char *image_export_at(const struct image *image, uint64_t address);
size_t image_export_count(const struct image *image);

/*
 * The symbol whose address the loader stores at `slot` in the GOT; NULL if there is no
 * such slot, and empty if it is for a function of the file's own.
 */
const char *image_import_at(const struct image *image, uint64_t slot);

/* The first such slot for a symbol that lies above `after`, or 0. */
uint64_t image_import_slot(const struct image *image, const char *name, uint64_t after);

/* The function, or the cold part of one, around an address, according to the unwind table. */
bool image_function_at(const struct image *image, uint64_t address, struct symbol *function);

/* Where the nth of those starts. */
bool image_function_start(const struct image *image, size_t index, uint64_t *address);

#define IMAGE_WINDOW 4096

/*
 * The file's bytes at an address and how many follow them, or NULL. That is IMAGE_WINDOW unless
 * the segment ends sooner. They stay valid and unchanged until image_close.
 */
const uint8_t *image_bytes(const struct image *image, uint64_t address, size_t *available);

/* Copies bytes of one segment without keeping them in memory. */
bool image_read(const struct image *image, uint64_t address, void *to, size_t size);

/* The nth executable segment. */
bool image_code(const struct image *image, size_t index, struct symbol *segment);

/* Whether an address lies in memory that the program cannot write once it is loaded. */
bool image_is_constant(const struct image *image, uint64_t address);

/* Whether the load bias is always 0, so that code may hold addresses as plain numbers. */
bool image_is_fixed(const struct image *image);

struct Elf *image_elf(const struct image *image);

/* libdw's handle for the unwind rules, which the image keeps; NULL if they are absent or unsound.
 */
struct Dwarf_CFI_s *image_rules(const struct image *image);

/* Where an address lies in the file, which is how uprobes name it. */
bool image_file_offset(const struct image *image, uint64_t address, uint64_t *offset);

/* The address of the file's first byte: load bias = start of its mapping at offset 0 - this. */
uint64_t image_base(const struct image *image);

#endif
