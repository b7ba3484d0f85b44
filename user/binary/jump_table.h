/* SPDX-License-Identifier: MIT */
/* Where a jump through a register or memory can lead. Each instruction set has its own tables. */
#ifndef BINARY_JUMP_TABLE_H
#define BINARY_JUMP_TABLE_H

#include "binary/code.h"

/* Reading past a table's end can only add edges, which costs precision and not truth. */
#define MAX_TABLE_ENTRIES 1024

/* Adds the edges that leave an indirect jump. False if the function cannot be understood. */
bool jump_table_follow(struct code *code, int node);

#endif
