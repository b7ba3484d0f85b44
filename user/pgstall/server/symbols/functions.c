// SPDX-License-Identifier: MIT
/* Sorts the function symbols of an untrusted file. */
#include "pgstall/server/symbols/functions.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "binary/elf_section.h"

struct named_function {
	uint64_t start;
	uint32_t size, name;
};

/* Of several names for one function, "read" is better than "__libc_read". */
static int compare_functions(const void *one, const void *other, void *names)
{
	const struct named_function *a = one, *b = other;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	if (a->size != b->size)
		return a->size > b->size ? -1 : 1;
	return (((char *)names)[a->name] == '_') - (((char *)names)[b->name] == '_')
		       ?: (a->name > b->name) - (a->name < b->name);
}

static void fill(struct function_table *table, const Elf_Data *symbols, const Elf_Data *names)
{
	const Elf64_Sym *rows = symbols->d_buf;
	size_t total = symbols->d_size / sizeof(*rows), count = 0;

	table->names = memcpy(xcalloc(names->d_size + 1, 1), names->d_buf, names->d_size);
	table->functions = xcalloc(total, sizeof(*table->functions));
	for (const Elf64_Sym *row = rows; row < rows + total; row++) {
		if (ELF64_ST_TYPE(row->st_info) == STT_FUNC && row->st_shndx != SHN_UNDEF &&
		    row->st_size <= UINT32_MAX && row->st_name < names->d_size &&
		    table->names[row->st_name])
			table->functions[count++] =
				(struct named_function){ row->st_value, row->st_size,
							 row->st_name };
	}
	qsort_r(table->functions, count, sizeof(*table->functions), compare_functions,
		table->names);
	for (size_t i = 0; i < count; i++) {
		if (!i || table->functions[i].start != table->functions[table->count - 1].start)
			table->functions[table->count++] = table->functions[i];
	}
}

static bool load_type(struct function_table *table, Elf *elf, uint32_t type)
{
	const Elf_Data *symbols = NULL, *names;
	Elf_Scn *section = NULL;

	while (!symbols && (section = elf_nextscn(elf, section)))
		symbols = section_table(section, type);
	if (!symbols)
		return false;
	names = section_table(elf_getscn(elf, elf64_getshdr(section)->sh_link), SHT_STRTAB);
	if (!names)
		return false;
	function_table_free(table);
	fill(table, symbols, names);
	table->complete = type == SHT_SYMTAB;
	return true;
}

bool function_table_load(struct function_table *table, Elf *elf)
{
	return load_type(table, elf, SHT_SYMTAB) || load_type(table, elf, SHT_DYNSYM);
}

void function_table_free(struct function_table *table)
{
	free(table->functions);
	free(table->names);
	*table = (struct function_table){};
}

const char *function_table_find(const struct function_table *table, uint64_t address,
				uint64_t start)
{
	const struct named_function *below;
	size_t low = 0, high = table->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (table->functions[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return NULL;
	below = &table->functions[low - 1];
	if (below->size ? address - below->start < below->size : below->start == start)
		return table->names + below->name;
	return NULL;
}
