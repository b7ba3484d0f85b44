/* SPDX-License-Identifier: MIT */
/* Finds the separate debug file of a stripped one, on this machine only. */
#ifndef SERVER_SYMBOLS_DEBUG_FILE_H
#define SERVER_SYMBOLS_DEBUG_FILE_H

#include "pgstall/server/symbols/functions.h"

/*
 * Replaces `table` with the symbols of the debug file of `elf`, which lies at `path`. It looks
 * where gdb does, without leaving the directory `root`. False if no file there matches.
 */
bool debug_file_load(struct function_table *table, Elf *elf, const char *path, int root);

#endif
