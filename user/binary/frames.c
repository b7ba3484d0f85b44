// SPDX-License-Identifier: MIT
/* Copies the unwind rules of chosen functions out of .eh_frame, or derives those it lacks. */
#include "binary/frames.h"

#include <string.h>

#include "base/array.h"
#include "binary/epilogue.h"
#include "binary/held.h"
#include "binary/unwind.h"
#include "base/util.h"

#define MAX_FUNCTIONS 1024
#define MAX_IMPORTS 256
#define MAX_SCANNED_BYTES 4096
#define ROW_WORK 64

struct visit {
	uint64_t address;
	unsigned int depth; /* levels still to go */
};

struct builder {
	struct program *program;
	struct frame_table *table;
	struct visit *queue;
	size_t queue_count;
	uint64_t s_lock;
	bool failed; /* for want of memory */
};

static bool same_rule(const struct frame_range *a, const struct frame_range *b)
{
	return a->cfa_register == b->cfa_register && a->cfa_offset == b->cfa_offset &&
	       !memcmp(a->saved, b->saved, sizeof(a->saved));
}

static void add_range(struct builder *builder, const struct frame_range *range)
{
	struct frame_table *table = builder->table;
	struct frame_range *last =
		table->range_count ? &table->ranges[table->range_count - 1] : NULL;

	if (last && last->end == range->start && same_rule(last, range))
		last->end = range->end;
	else if (table->range_count == FRAME_MAX_RANGES)
		table->truncated = true;
	else if (!array_append(table->ranges, table->range_count, *range))
		builder->failed = true;
}

/* Returns whether the rows build a frame and never take it down. */
static bool add_rows(struct builder *builder, uint64_t start, uint64_t end)
{
	struct program *program = builder->program;
	bool built = false, taken_down = false;
	Dwarf_Frame *frame;

	while (start < end && program->unwind && program_spend(program, ROW_WORK) &&
	       !dwarf_cfi_addrframe(program->unwind, start, &frame)) {
		struct frame_range range = { .start = start };
		bool usable = frame_decode(frame, &range) && range.end > start;

		range.end = start = range.end > start ? MIN(range.end, end) : end;
		if (usable) {
			bool bare = range.cfa_register == REG_STACK &&
				    range.cfa_offset == CALL_PUSH_BYTES;

			taken_down |= built && bare;
			built |= !bare;
			add_range(builder, &range);
		}
		free(frame);
	}
	return built && !taken_down;
}

/*
 * On arm64, clang before 15 describes no epilogue, so its last row is wrong from the first register
 * that is restored. There, the rules that the code gives come first.
 */
static void add_with_epilogues(struct builder *builder, uint64_t start, uint64_t end)
{
	struct frame_table *table = builder->table;
	size_t before = table->range_count, count;
	uint64_t end_before = before ? table->ranges[before - 1].end : 0;
	struct derived_insn *list;

	if (!add_rows(builder, start, end))
		return;
	table->range_count = before;
	if (before)
		table->ranges[before - 1].end = end_before;
	count = epilogue_derive(builder->program, start, &list);
	for (size_t i = 0; i < count; i++) {
		const struct frame_range *rule = &list[i].rule;

		if (!rule->end || rule->start < start || rule->end > end)
			continue;
		add_rows(builder, start, rule->start);
		add_range(builder, rule);
		start = rule->end;
	}
	add_rows(builder, start, end);
	free(list);
}

static void add_s_lock_tail(struct builder *builder)
{
	struct function *function = function_at(builder->program, builder->s_lock);
	struct holding *holdings = function ? held_analyse(function, true) : NULL;

	for (int node = 0; holdings && node < function->code.count; node++) {
		const struct insn *insn = &function->code.insns[node];

		if (holdings[node].held)
			add_rows(builder, insn->address, insn_end(insn));
	}
	free(holdings);
	function_free(function);
}

static void add_import(struct builder *builder, uint64_t slot)
{
	struct frame_table *table = builder->table;
	struct frame_import import;

	for (size_t i = 0; i < table->import_count; i++) {
		if (table->imports[i].got_slot == slot)
			return;
	}
	if (table->import_count < MAX_IMPORTS && program_import(builder->program, slot, &import) &&
	    !array_append(table->imports, table->import_count, import))
		builder->failed = true;
}

/* Queues the function around an address, or else the stub or the bare code there. */
static void enqueue(struct builder *builder, uint64_t address, unsigned int depth)
{
	const struct image *image = builder->program->image;
	struct symbol function;
	size_t length;

	if (!stub_slot(image, address, &length) && image_function_at(image, address, &function))
		address = function.address;
	for (size_t i = 0; i < builder->queue_count; i++) {
		if (builder->queue[i].address == address)
			return;
	}
	if (builder->queue_count == MAX_FUNCTIONS)
		builder->table->truncated = true;
	else if (!array_append(builder->queue, builder->queue_count,
			       ((struct visit){ address, depth })))
		builder->failed = true;
}

/* Marks the instructions that a return can follow; the others are on their way to an error. */
static void find_returning(const struct code *code, bool *returning)
{
	bool changed = true;

	for (int node = 0; node < code->count; node++)
		returning[node] = code->nodes[node].leaves;
	while (changed && program_spend(code->program, (int64_t)code->edge_count / 8)) {
		changed = false;
		for (size_t i = code->edge_count; i--;) {
			if (returning[code->edges[i].to] && !returning[code->edges[i].from])
				changed = returning[code->edges[i].from] = true;
		}
	}
}

static void add_callees(struct builder *builder, const struct code *code, unsigned int depth)
{
	bool *returning = calloc(code->count, sizeof(*returning));

	if (!returning) {
		builder->failed = true;
		return;
	}
	find_returning(code, returning);
	for (int node = 0; node < code->count; node++) {
		const struct insn *insn = &code->insns[node];

		if (!returning[node] || (insn->op != OP_CALL && !code->nodes[node].leaves))
			continue;
		/* Under a spinlock, a report or a further lock means that all is lost anyway. */
		if (insn->routine != ROUTINE_OTHER && insn->routine != ROUTINE_SLEEP &&
		    insn->routine != ROUTINE_SEMAPHORE && insn->routine != ROUTINE_SEM_WAIT)
			continue;
		if (insn->target)
			enqueue(builder, insn->target, depth);
		else
			add_import(builder, program_slot(builder->program, insn));
	}
	free(returning);
}

static void add_function(struct builder *builder, uint64_t address)
{
	const struct image *image = builder->program->image;
	struct symbol function;
	size_t length;

	/* One entry of .eh_frame may cover a whole PLT, and so the stub of s_lock. */
	if (address == builder->s_lock)
		add_s_lock_tail(builder);
	else if (stub_slot(image, address, &length) ||
		 !image_function_at(image, address, &function))
		return;
	else if (REGS_LINK)
		add_with_epilogues(builder, function.address, function.address + function.size);
	else
		add_rows(builder, function.address, function.address + function.size);
}

static void add_bare_code(struct builder *builder, struct visit next)
{
	struct derived_insn *list;
	size_t count = epilogue_derive(builder->program, next.address, &list);

	for (size_t i = 0; i < count; i++) {
		const struct insn *insn = &list[i].insn;

		if (!list[i].rule.end)
			continue;
		add_range(builder, &list[i].rule);
		if (next.depth && insn->op == OP_CALL && insn->target)
			enqueue(builder, insn->target, next.depth - 1);
	}
	free(list);
}

/*
 * For a function that does not load, as when Capstone 4 lacks one of its vector instructions. It
 * may jump into another, as glibc's memset does, so every byte is tried as the start of a jump. A
 * false find does no harm, since it only adds that other function's true rules.
 */
static void add_possible_jumps(struct builder *builder, const struct symbol *function)
{
	struct program *program = builder->program;
	struct symbol other;
	struct insn insn;

	for (uint64_t offset = 0; offset < function->size && program_spend(program, 1); offset++)
		if (program_insn(program, function->address + offset, &insn) &&
		    (insn.op == OP_JUMP || insn.op == OP_BRANCH) && insn.target &&
		    image_function_at(program->image, insn.target, &other))
			enqueue(builder, other.address, 0);
}

static void visit(struct builder *builder, struct visit next)
{
	struct frame_range stub = { next.address, .cfa_register = REG_STACK,
				    .cfa_offset = CALL_PUSH_BYTES };
	size_t length;
	uint64_t slot = stub_slot(builder->program->image, next.address, &length);
	struct symbol function;
	struct code code;

	if (slot) {
		const char *name = image_import_at(builder->program->image, slot);

		/* On its way into s_lock, a backend does not hold the lock yet. */
		stub.end = stub.start + length;
		if (name && strcmp(name, "s_lock") != 0)
			add_range(builder, &stub);
		add_import(builder, slot);
		return;
	}
	if (!image_function_at(builder->program->image, next.address, &function)) {
		add_bare_code(builder, next);
		return;
	}
	add_function(builder, next.address);
	if (next.address == builder->s_lock)
		return;
	if (!code_load(&code, builder->program, next.address)) {
		if (next.depth && function.size <= MAX_SCANNED_BYTES)
			add_possible_jumps(builder, &function);
		return;
	}
	for (size_t part = 0; part < code.part_count; part++)
		enqueue(builder, code.parts[part].address, 0);
	if (next.depth)
		add_callees(builder, &code, next.depth - 1);
	code_free(&code);
}

static void sort_ranges(struct frame_table *table)
{
	size_t kept = 0;

	array_sort(table->ranges, table->range_count, sizeof(*table->ranges));
	for (size_t i = 0; i < table->range_count; i++) {
		if (!kept || table->ranges[kept - 1].end <= table->ranges[i].start)
			table->ranges[kept++] = table->ranges[i];
		else if (same_rule(&table->ranges[kept - 1], &table->ranges[i]))
			table->ranges[kept - 1].end =
				MAX(table->ranges[kept - 1].end, table->ranges[i].end);
	}
	table->range_count = kept;
}

static void build(struct builder *builder, const uint64_t *roots, size_t root_count,
		  unsigned int depth)
{
	const struct image *image = builder->program->image;
	struct frame_table *table = builder->table;
	struct symbol s_lock;
	uint64_t address;

	if (image_export(image, "s_lock", &s_lock))
		builder->s_lock = s_lock.address;
	for (size_t i = 0; !roots && !table->truncated && image_function_start(image, i, &address);
	     i++)
		enqueue(builder, address, 1);
	for (size_t i = 0; roots && i < root_count; i++)
		enqueue(builder, roots[i], depth);
	for (size_t i = 0; i < builder->queue_count && table->range_count < FRAME_MAX_RANGES; i++)
		visit(builder, builder->queue[i]);
	table->truncated |= table->range_count == FRAME_MAX_RANGES;
	sort_ranges(table);
}

int frame_table_build(const struct image *image, const uint64_t *roots, size_t root_count,
		      unsigned int depth, struct frame_table *table, struct error *error)
{
	struct builder builder = { .program = program_open(image), .table = table };

	*table = (struct frame_table){ 0 };
	if (builder.program)
		build(&builder, roots, root_count, depth);
	else
		builder.failed = true;
	program_close(builder.program);
	free(builder.queue);
	if (!builder.failed)
		return 0;
	frame_table_free(table);
	return error_set(error, "out of memory while reading unwind rules");
}

void frame_table_free(struct frame_table *table)
{
	free(table->ranges);
	free(table->imports);
	*table = (struct frame_table){ 0 };
}
