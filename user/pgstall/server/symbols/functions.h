/* SPDX-License-Identifier: MIT */
/* The functions in an ELF file's symbol tables, by address. */
#ifndef SERVER_SYMBOLS_FUNCTIONS_H
#define SERVER_SYMBOLS_FUNCTIONS_H

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

struct named_function;

/* Zeroed, it is empty. */
struct function_table {
	struct named_function *functions; /* sorted, one for each start */
	size_t count;
	char *names;
	bool complete; /* from .symtab, so with static functions */
};

/* Copies .symtab, or else .dynsym. False, with `table` untouched, if neither is usable. */
bool function_table_load(struct function_table *table, Elf *elf);
void function_table_free(struct function_table *table);

/*
 * The raw name of the symbol that covers an address, or NULL. `start` is where the unwind table
 * has the function begin; a symbol without a size counts only if it is there.
 */
const char *function_table_find(const struct function_table *table, uint64_t address,
				uint64_t start);

#endif
