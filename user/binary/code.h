/* SPDX-License-Identifier: MIT */
/* One function, with its cold parts, as a graph of instructions. */
#ifndef BINARY_CODE_H
#define BINARY_CODE_H

#include "binary/program.h"

#define CODE_MAX_PARTS 4
#define NO_NODE (-1)

/* How far before its use a compiler loads a table's address or a call's argument, at most. */
#define NEARBY_INSNS 12

struct edge {
	int from, to;
	bool taken; /* by a jump, not by falling through */
};

struct node {
	int first_edge, edge_count; /* the edges that leave it */
	int entries;		    /* how many edges lead to it */
	bool starts_block;
	bool leaves; /* it may return, or jump to another function */
};

/* Instruction n is insns[n] and nodes[n]. Instruction 0 is the entry. */
struct code {
	struct program *program;
	struct symbol parts[CODE_MAX_PARTS];
	int part_starts[CODE_MAX_PARTS + 1];
	size_t part_count;
	struct insn *insns;
	struct node *nodes;
	int count;
	struct edge *edges;
	size_t edge_count;
};

/* The function around an address. On failure there is nothing to free. */
bool code_load(struct code *code, struct program *program, uint64_t address);
void code_free(struct code *code);

/* The instruction that covers an address, or NO_NODE. */
int code_find(const struct code *code, uint64_t address);

/* The one that starts there, or NO_NODE. */
int code_find_start(const struct code *code, uint64_t address);

/* The instruction that follows without a jump, or NO_NODE. It needs no edges. */
int code_falls_to(const struct code *code, int node);

/* While the edges of an indirect jump are being added: one more, unless it is there already. */
bool code_add_case(struct code *code, int jump, int to);

/* The only instruction that can follow, or NO_NODE. */
int code_next(const struct code *code, int node);

static inline const struct edge *edges_begin(const struct code *code, int node)
{
	return code->edges + code->nodes[node].first_edge;
}

static inline const struct edge *edges_end(const struct code *code, int node)
{
	return edges_begin(code, node) + code->nodes[node].edge_count;
}

static inline uint64_t insn_end(const struct insn *insn)
{
	return insn->address + insn->size;
}

static inline bool insn_calls(const struct insn *insn, enum routine routine)
{
	return insn->op == OP_CALL && insn->routine == routine;
}

/* Says whether a search may follow an edge. */
typedef bool (*edge_filter)(const struct code *code, const struct edge *edge, const void *context);

/* Sets reached[n] for `start` and all that can follow it, without going on from those set. */
void code_reach(const struct code *code, int start, edge_filter filter, const void *context,
		bool *reached);

#endif
