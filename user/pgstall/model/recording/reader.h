/* SPDX-License-Identifier: MIT */
/* Reads a range of time from the files of a recording, through as few lines as cover it. */
#ifndef MODEL_RECORDING_READER_H
#define MODEL_RECORDING_READER_H

#include "base/error.h"
#include "pgstall/model/recording/interval.h"
#include "pgstall/model/recording/stored.h"

struct recording_file {
	const char *path; /* for messages */
	struct stored stored;
	uint64_t start_ns;
	bool warned;
};

struct recording {
	struct recording_file *files; /* oldest first */
	size_t file_count;
	uint64_t start_ns;
	bool has_stacks;
	uint64_t from_ns, to_ns; /* an interval is in the range if its middle is */
	bool mixed;		 /* the caller sets it if different servers may be summed */
	bool warned;
	uint64_t range_bytes; /* of the lines of the range's intervals, once it has been read */
	void (*warn)(const char *format, ...);
};

/* The range starts as everything. Whatever it returns, the caller closes `recording`. */
int recording_open(struct recording *recording, char *const *paths, size_t count,
		   void (*warn)(const char *format, ...), struct error *error);
void recording_close(struct recording *recording);

/* Sets the range from the values of --from and --to, either of which may be NULL. */
int recording_narrow(struct recording *recording, const char *from, const char *to,
		     struct error *error);

typedef void interval_fn(const struct interval *interval, void *context);

struct reading {
	uint64_t span; /* the most intervals that a sum may have */
	bool skim;     /* only what lines_skim() decodes is wanted */
	/* Whether the time between two instants may be visited as one sum. NULL: any may. */
	bool (*may_sum)(uint64_t start_ns, uint64_t end_ns, void *context);
	interval_fn *visit;
	void *context;
};

/* Like recording_read(), with more choices. */
int recording_read_as(struct recording *recording, const struct reading *reading,
		      struct error *error);

/*
 * Visits the range in the order of the files, in sums that span at most `span`, and no time twice.
 * It fails if there is nothing to visit.
 */
int recording_read(struct recording *recording, uint64_t span, interval_fn *visit, void *context,
		   struct error *error);

/* The whole range as one finished interval. Whatever it returns, the caller clears `sum`. */
int recording_sum(struct recording *recording, enum grouping by, struct interval *sum,
		  struct error *error);

#endif
