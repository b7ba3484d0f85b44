/* SPDX-License-Identifier: MIT */
/* The functions that the module exports. rules.mk lists them for the linker. */
#ifndef REPORT_HTML_ARCH_WASM32_MODULE_H
#define REPORT_HTML_ARCH_WASM32_MODULE_H

#include <jansson.h>

#include "pgstall/model/recording/interval.h"

/* NULL if the line is damaged. */
struct interval *line_decode(const json_t *line);
void line_free(struct interval *interval);

/* The module has one sum, to which lines are added as recording_sum() adds them. */
void sum_add(const struct interval *interval, enum grouping by);

/* Each empties the sum, and returns view_make() or view_groups() of it. */
json_t *sum_take_view(void);
json_t *sum_take_groups(enum grouping rows);

#endif
