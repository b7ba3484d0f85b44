/* SPDX-License-Identifier: MIT */
/* A snapshot as a table that can be sorted, and written at any width. */
#ifndef REPORT_TOP_TABLE_H
#define REPORT_TOP_TABLE_H

#include "base/units.h"
#include "pgstall/report/describe.h"

#define MOST_COLUMNS 10

/* What a row is about, in a form that outlasts its snapshot. */
struct topic {
	struct lock_key key; /* by lock or class */
	struct label label;
};

struct entry {
	struct topic topic;
	struct cell cells[MOST_COLUMNS];
	double values[MOST_COLUMNS]; /* to sort by */
	struct label note;
	size_t rank; /* breaks ties */
};

struct table {
	char title[16];
	const char *const *headings; /* then NULL; a narrow table leaves out the last */
	const char *note_heading;    /* NULL: it has no notes */
	int column_count;
	struct entry *entries; /* the most important first; the caller frees them */
	size_t count;
};

/* `sort` counts from 0 for the label; columns of figures follow. */
struct order {
	int sort;
	bool reversed;
};

#define DEFAULT_SORT 1

static inline bool is_by_lock(enum grouping by)
{
	return by == BY_LOCK || by == BY_CLASS;
}

bool topic_equals(const struct topic *a, const struct topic *b);

/* Makes it empty. The title is shown in capitals. */
void table_init(struct table *table, const char *title, const char *const *headings,
		const char *note_heading);

/* Fills an entry's columns from the left. */
struct filler {
	struct entry *entry;
	int column;
};

void fill(struct filler *filler, const char *mark, struct cell (*format)(double), double value);

/* One row for each lock or for each group, as the snapshot is grouped. */
void table_build(struct table *table, const struct snapshot *snapshot);

/* One row for each lock that one group of a grouped snapshot waited for or held. */
void table_build_for_group(struct table *table, const struct snapshot *snapshot,
			   const struct topic *group);

void table_sort(struct table *table, struct order order);

/* How many columns of figures fit. */
int table_columns_shown(const struct table *table, int width);

/* Each writes a line. `order` is marked in the heading unless it is NULL. */
void table_write_heading(FILE *out, const struct table *table, const struct order *order,
			 int width);
void table_write_entry(FILE *out, const struct table *table, const struct entry *entry, int width);

#endif
