/* SPDX-License-Identifier: MIT */
/*
 * Works out what a small, pure function returns, such as one that is a switch over constants, by
 * following its instructions on paper. Nothing is executed, and nothing is written.
 */
#ifndef BINARY_EVALUATE_H
#define BINARY_EVALUATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Reads the memory of the program whose function it is, all of it or nothing. */
typedef bool evaluator_read_fn(void *context, uint64_t address, void *to, size_t size);

struct evaluator;

/* NULL if memory ran out. */
struct evaluator *evaluator_open(evaluator_read_fn *read, void *context);
void evaluator_close(struct evaluator *evaluator);

/*
 * False if the function takes more than a few hundred steps, writes outside its stack, or has an
 * instruction that no switch needs.
 */
bool evaluator_call(struct evaluator *evaluator, uint64_t function, uint64_t argument,
		    uint64_t *result);

#endif
