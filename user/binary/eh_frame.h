/* SPDX-License-Identifier: MIT */
/* The unwind tables of an untrusted ELF file. */
#ifndef BINARY_EH_FRAME_H
#define BINARY_EH_FRAME_H

#include <elfutils/libdw.h>
#include <stdbool.h>

/* The start of .eh_frame_hdr. Its rows follow. */
struct unwind_header {
	uint8_t version, frame_encoding, count_encoding, row_encoding;
	int32_t frame;
	uint32_t count;
};

/* Both are relative to the header. */
struct unwind_row {
	int32_t start, entry;
};

/* Whether it has the form that every linker writes, which is that of these two structs. */
bool unwind_header_is_usual(const struct unwind_header *header);

/*
 * The rows that a linker would have put in .eh_frame_hdr, relative to `base`, for a file that was
 * linked without one. The caller frees them.
 */
struct unwind_row *eh_frame_index(Elf *elf, uint64_t *base, size_t *count);

/* dwarf_getcfi_elf(), but NULL unless every entry is one that libdw can be trusted with. */
Dwarf_CFI *eh_frame_open(Elf *elf);

#endif
