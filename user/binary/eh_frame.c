// SPDX-License-Identifier: MIT
/*
 * Vets .eh_frame before libdw sees it. libdw allocates for every register up to the highest that a
 * rule names, and again for each remembered state, so ten bytes can cost gigabytes. Where it finds
 * no section of that name it reads the whole file.
 */
#include "binary/eh_frame.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "binary/elf_section.h"
#include "base/util.h"

/* Each look-up runs through an entry from its start. */
#define MAX_ENTRY_BYTES (256 << 10)
#define MAX_REMEMBERED 64
#define MAX_NUMBER_BYTES 9

/* What starts at an offset. For a CIE, the size of its FDEs' addresses is added. */
enum mark {
	MARK_FDE = 0x20,
	MARK_CIE = 0x40,
	MARK_AUGMENTED = 0x80,
	MARK_SIZE_MASK = 0x0f,
};

struct cursor {
	const uint8_t *at, *end;
};

/* r: a register; n: a number; b: a length and that many bytes; a digit: that many bytes. */
static const char *const operands[] = {
	[DW_CFA_nop] = "",
	[DW_CFA_advance_loc1] = "1",
	[DW_CFA_advance_loc2] = "2",
	[DW_CFA_advance_loc4] = "4",
	[DW_CFA_offset_extended] = "rn",
	[DW_CFA_restore_extended] = "r",
	[DW_CFA_undefined] = "r",
	[DW_CFA_same_value] = "r",
	[DW_CFA_register] = "rr",
	[DW_CFA_remember_state] = "",
	[DW_CFA_restore_state] = "",
	[DW_CFA_def_cfa] = "rn",
	[DW_CFA_def_cfa_register] = "r",
	[DW_CFA_def_cfa_offset] = "n",
	[DW_CFA_def_cfa_expression] = "b",
	[DW_CFA_expression] = "rb",
	[DW_CFA_offset_extended_sf] = "rn",
	[DW_CFA_def_cfa_sf] = "rn",
	[DW_CFA_def_cfa_offset_sf] = "n",
	[DW_CFA_val_offset] = "rn",
	[DW_CFA_val_offset_sf] = "rn",
	[DW_CFA_val_expression] = "rb",
	[DW_CFA_AARCH64_negate_ra_state] = "",
	[DW_CFA_GNU_args_size] = "n",
};

static bool skip(struct cursor *cursor, uint64_t size)
{
	if (size > (uint64_t)(cursor->end - cursor->at))
		return false;
	cursor->at += size;
	return true;
}

/* A LEB128. */
static bool read_number(struct cursor *cursor, uint64_t *number)
{
	*number = 0;
	for (int i = 0; i < MAX_NUMBER_BYTES && cursor->at < cursor->end; i++) {
		*number |= (uint64_t)(*cursor->at & 0x7f) << 7 * i;
		if (!(*cursor->at++ & 0x80))
			return true;
	}
	return false;
}

static bool skip_operands(struct cursor *cursor, const char *kinds)
{
	for (uint64_t number = 0; *kinds; kinds++) {
		if (*kinds <= '9' ? !skip(cursor, *kinds - '0') : !read_number(cursor, &number))
			return false;
		if ((*kinds == 'r' && number > UINT8_MAX) ||
		    (*kinds == 'b' && !skip(cursor, number)))
			return false;
	}
	return true;
}

static bool program_is_sound(struct cursor cursor)
{
	int remembered = 0;

	if (cursor.at > cursor.end || cursor.end - cursor.at > MAX_ENTRY_BYTES)
		return false;
	while (cursor.at < cursor.end) {
		uint8_t op = *cursor.at++;
		const char *kinds = op < ARRAY_SIZE(operands) ? operands[op] : NULL;

		/* These three have their first operand in their low bits. */
		if (op >= DW_CFA_advance_loc)
			kinds = (op & 0xc0) == DW_CFA_offset ? "n" : "";
		remembered += (op == DW_CFA_remember_state) - (op == DW_CFA_restore_state);
		if (!kinds || !skip_operands(&cursor, kinds) || remembered > MAX_REMEMBERED)
			return false;
	}
	return true;
}

/* 0 unless it is of a fixed size, and absolute or relative to its own place. */
static size_t address_size(uint8_t encoding)
{
	switch (encoding & ~DW_EH_PE_pcrel) {
	case DW_EH_PE_udata4:
	case DW_EH_PE_sdata4:
		return sizeof(uint32_t);
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return sizeof(uint64_t);
	default:
		return 0;
	}
}

/* Its mark, or 0 if it is not sound. */
static uint8_t cie_mark(const Dwarf_CIE *cie)
{
	struct cursor data = { cie->augmentation_data, cie->initial_instructions };
	size_t size = sizeof(uint64_t);

	if (!program_is_sound(
		    (struct cursor){ cie->initial_instructions, cie->initial_instructions_end }))
		return 0;
	if (cie->augmentation[0] != 'z')
		return cie->augmentation[0] ? 0 : MARK_CIE | size;
	for (const char *letter = cie->augmentation + 1; *letter; letter++) {
		size_t encoded;

		if (*letter == 'S')
			continue;
		if (!strchr("LPR", *letter) || data.at >= data.end)
			return 0;
		encoded = address_size(*data.at++ & (*letter == 'R' ? 0xff : ~DW_EH_PE_indirect));
		if (*letter == 'R')
			size = encoded;
		if (*letter != 'L' && (!encoded || (*letter == 'P' && !skip(&data, encoded))))
			return 0;
	}
	return MARK_CIE | MARK_AUGMENTED | size;
}

static bool fde_is_sound(const Dwarf_FDE *fde, uint8_t cie)
{
	struct cursor cursor = { fde->start, fde->end };

	return (cie & MARK_CIE) && fde->start <= fde->end &&
	       skip(&cursor, 2 * (uint64_t)(cie & MARK_SIZE_MASK)) &&
	       skip_operands(&cursor, cie & MARK_AUGMENTED ? "b" : "") && program_is_sound(cursor);
}

/* `marks` has a byte for each of `frames`. */
static bool entries_are_sound(Elf *elf, Elf_Data *frames, uint8_t *marks)
{
	const unsigned char *identity = (const unsigned char *)elf_getident(elf, NULL);
	Dwarf_CFI_Entry entry;
	Dwarf_Off at = 0, next;
	int result;

	while (!(result = dwarf_next_cfi(identity, frames, true, at, &next, &entry))) {
		if (dwarf_cfi_cie_p(&entry))
			marks[at] = cie_mark(&entry.cie);
		else if (entry.fde.CIE_pointer < at &&
			 fde_is_sound(&entry.fde, marks[entry.fde.CIE_pointer]))
			marks[at] = MARK_FDE;
		if (!marks[at] || next <= at)
			return false;
		at = next;
	}
	return result > 0;
}

bool unwind_header_is_usual(const struct unwind_header *header)
{
	return header->version == 1 &&
	       header->frame_encoding == (DW_EH_PE_pcrel | DW_EH_PE_sdata4) &&
	       header->count_encoding == DW_EH_PE_udata4 &&
	       header->row_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4);
}

/* A row that led into the middle of an entry would make a new one of its bytes. */
static bool index_is_sound(Elf_Scn *index, const Elf64_Shdr *frames, const uint8_t *marks)
{
	const Elf_Data *data = section_bytes(index, MAX_TABLE_BYTES);
	struct unwind_header header;
	struct unwind_row row;

	if (!data || data->d_size < sizeof(header))
		return false;
	memcpy(&header, data->d_buf, sizeof(header));
	if (!unwind_header_is_usual(&header) ||
	    header.count > (data->d_size - sizeof(header)) / sizeof(row))
		return false;
	for (size_t i = 0; i < header.count; i++) {
		uint64_t offset;

		memcpy(&row, (char *)data->d_buf + sizeof(header) + i * sizeof(row), sizeof(row));
		offset = elf64_getshdr(index)->sh_addr + row.entry - frames->sh_addr;
		if (offset >= frames->sh_size || marks[offset] != MARK_FDE)
			return false;
	}
	return true;
}

static int by_start(const void *first, const void *second)
{
	const struct unwind_row *a = first, *b = second;

	return (a->start > b->start) - (a->start < b->start);
}

struct unwind_row *eh_frame_index(Elf *elf, uint64_t *base, size_t *count)
{
	const unsigned char *identity = (const unsigned char *)elf_getident(elf, NULL);
	Elf_Scn *section = section_named(elf, NULL, ".eh_frame");
	Elf_Data *frames = section_bytes(section, MAX_TABLE_BYTES);
	struct unwind_row *rows = NULL;
	Dwarf_CFI_Entry entry;

	*count = 0;
	for (Dwarf_Off at = 0, next;
	     frames && !dwarf_next_cfi(identity, frames, true, at, &next, &entry) && next > at;
	     at = next) {
		struct unwind_row row = { .entry = (int32_t)at };
		uint32_t start;

		if (dwarf_cfi_cie_p(&entry) ||
		    entry.fde.end - entry.fde.start < (long)sizeof(start))
			continue;
		memcpy(&start, entry.fde.start, sizeof(start));
		row.start = (int32_t)(start + (entry.fde.start - (const uint8_t *)frames->d_buf));
		if (!array_append(rows, *count, row))
			break;
	}
	if (rows) {
		*base = elf64_getshdr(section)->sh_addr;
		qsort(rows, *count, sizeof(*rows), by_start);
	}
	return rows;
}

/* libelf keeps what it has read, so libdw gets these very bytes even if the file changes. */
Dwarf_CFI *eh_frame_open(Elf *elf)
{
	Elf_Scn *section = section_named(elf, NULL, ".eh_frame");
	Elf_Scn *index = section_named(elf, NULL, ".eh_frame_hdr");
	Elf_Data *frames = section_bytes(section, MAX_TABLE_BYTES);
	uint8_t *marks = frames ? calloc(frames->d_size, 1) : NULL;
	bool sound = marks && entries_are_sound(elf, frames, marks);

	if (sound && index)
		sound = index_is_sound(index, elf64_getshdr(section), marks) &&
			!section_named(elf, index, ".eh_frame_hdr");
	free(marks);
	return sound ? dwarf_getcfi_elf(elf) : NULL;
}
