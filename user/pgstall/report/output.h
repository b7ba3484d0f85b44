/* SPDX-License-Identifier: MIT */
/* Writes a finished snapshot in each format. The caller checks the stream for errors. */
#ifndef REPORT_OUTPUT_H
#define REPORT_OUTPUT_H

#include <stdio.h>

#include "pgstall/model/snapshot.h"

#define TEXT_DEFAULT_TOP 10

enum format {
	FORMAT_TEXT,
	FORMAT_JSON,
	FORMAT_CSV,
	FORMAT_FOLDED,
	FORMAT_FOLDED_CPU,
	FORMAT_COUNT,
};

extern const char *const format_names[FORMAT_COUNT];

static inline bool format_is_folded(enum format format)
{
	return format == FORMAT_FOLDED || format == FORMAT_FOLDED_CPU;
}

struct vitals;

/* Zeroed, it asks for the brief text report. */
struct output_options {
	int format;		     /* enum format */
	bool verbose;		     /* the long text report */
	long top;		     /* rows in each table of a text report; 0: the usual number */
	const struct vitals *vitals; /* those of a recording, or NULL */
};

/* `first`: no report has been written to `out` before. */
void output_report(FILE *out, const struct snapshot *snapshot, const struct output_options *options,
		   bool first);

void output_text(FILE *out, const struct snapshot *snapshot, const struct output_options *options);

/* The two text reports. `locks` is the same snapshot, but not grouped by any waiter. */
void output_text_brief(FILE *out, const struct snapshot *snapshot, const struct snapshot *locks,
		       const struct output_options *options);
void output_text_verbose(FILE *out, const struct snapshot *snapshot, const struct snapshot *locks,
			 const struct output_options *options);

void output_json(FILE *out, const struct snapshot *snapshot);

void output_folded(FILE *out, const struct snapshot *snapshot);
void output_folded_cpu(FILE *out, const struct snapshot *snapshot);

void output_csv_header(FILE *out);
void output_csv(FILE *out, const struct snapshot *snapshot);

#endif
