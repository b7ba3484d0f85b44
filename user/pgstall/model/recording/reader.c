// SPDX-License-Identifier: MIT
/*
 * Chooses the lines to parse. A roll-up comes after the lines that it sums, so those are kept
 * pending until it is clear that no roll-up will replace them.
 */
#include "pgstall/model/recording/reader.h"

#include "base/alloc.h"
#include "base/units.h"
#include "base/util.h"
#include "pgstall/model/recording/lines.h"
#include "pgstall/model/recording/times.h"

/* In a file with roll-ups only a few dozen lines are pending, and one more for each hour. */
#define MOST_PENDING 4096

struct pass {
	struct recording *recording;
	uint64_t span;
	interval_fn *visit;
	void *context;

	struct lines lines;
	struct line pending[MOST_PENDING];
	size_t pending_count;
	uint64_t visited_to, next_index; /* indexes since the last header */
	uint64_t end_ns;
	bool visited;
};

static int by_start(const void *first, const void *second)
{
	const struct recording_file *a = first, *b = second;

	return DESCENDING(b->start_ns, a->start_ns);
}

static int file_peek(struct recording_file *file, bool *has_stacks, struct error *error)
{
	struct line line = { 0 };
	struct lines lines;
	int result = lines_open(&lines, file->path, 0, error) ? -1 : 1;

	while (result > 0 && !line.span)
		result = lines_next(&lines, &line, error);
	if (!result && !lines.has_header)
		result = error_set(error, "%s is empty; give a file that pgstall record wrote",
				   file->path);
	if (result > 0) {
		struct interval first;

		if (lines_decode(&lines, &line, &first, error))
			result = -1;
		*has_stacks |= first.snapshot.conditions.by == BY_CALLER;
		interval_clear(&first);
	}
	file->size = lines.size;
	file->start_ns = result > 0 ? line.start_ns : UINT64_MAX;
	lines_close(&lines);
	return MIN(result, 0);
}

int recording_open(struct recording *recording, char *const *paths, size_t count,
		   void (*warn)(const char *format, ...), struct error *error)
{
	struct recording_file *files = xcalloc(count, sizeof(*files));

	*recording = (struct recording){
		.files = files, .file_count = count, .to_ns = UINT64_MAX, .warn = warn
	};
	for (size_t i = 0; i < count; i++) {
		files[i].path = paths[i];
		if (file_peek(&files[i], &recording->has_stacks, error))
			return -1;
	}
	qsort(files, count, sizeof(*files), by_start);
	recording->start_ns = files[0].start_ns;
	if (recording->start_ns == UINT64_MAX)
		return error_set(error, "%s has no whole interval; record for longer",
				 files[0].path);
	for (size_t i = 1; i < count; i++)
		if (files[i].start_ns == files[i - 1].start_ns && files[i].start_ns != UINT64_MAX)
			return error_usage(error, "%s and %s are the same recording; give only one",
					   files[i - 1].path, files[i].path);
	return 0;
}

int recording_narrow(struct recording *recording, const char *from, const char *to,
		     struct error *error)
{
	if (from && time_parse("--from", from, recording->start_ns, &recording->from_ns, error))
		return -1;
	if (to && time_parse("--to", to, recording->start_ns, &recording->to_ns, error))
		return -1;
	if (recording->from_ns >= recording->to_ns)
		return error_usage(error,
				   "--from is %s and --to is %s; the first must be the earlier",
				   format_instant(recording->from_ns).text,
				   format_instant(recording->to_ns).text);
	return 0;
}

void recording_close(struct recording *recording)
{
	free(recording->files);
}

static int pending_visit(struct pass *pass, struct error *error)
{
	int result = 0;

	for (size_t i = 0; i < pass->pending_count && !result; i++) {
		const struct line *line = &pass->pending[i];
		struct interval interval;

		result = lines_decode(&pass->lines, line, &interval, error);
		if (!result)
			pass->visit(&interval, pass->context);
		interval_clear(&interval);
		pass->visited_to = line->index + line->span;
		pass->visited = true;
	}
	pass->pending_count = 0;
	return result;
}

static bool line_is_wanted(const struct pass *pass, const struct line *line)
{
	const struct recording *recording = pass->recording;
	uint64_t margin = line->span == 1 ? line->length_ns / 2 : 0;

	return line->span <= pass->span && line->index >= pass->visited_to &&
	       line->start_ns + margin >= recording->from_ns &&
	       line->start_ns + (line->span == 1 ? margin : line->length_ns) < recording->to_ns;
}

/*
 * Whether the pending lines from `first` on are exactly the ones that a roll-up sums. Someone may
 * have deleted lines from the file.
 */
static bool rollup_fits(const struct pass *pass, const struct line *line, size_t *first)
{
	uint64_t span = 0;

	for (*first = pass->pending_count; *first && pass->pending[*first - 1].index >= line->index;
	     --*first)
		span += pass->pending[*first - 1].span;
	return span == line->span && pass->pending[*first].index == line->index;
}

static int line_take(struct pass *pass, const struct line *line, struct error *error)
{
	size_t place = pass->pending_count;

	/* Files that were joined have a header each, and number their intervals anew. */
	if (!line->span) {
		int result = pending_visit(pass, error);

		pass->visited_to = pass->next_index = 0;
		return result;
	}
	if (line->span == 1) {
		if (line->index < pass->next_index)
			return error_set(
				error,
				"%s: line %zu is repeated or out of order; use the file as it was recorded",
				pass->lines.path, line->number);
		pass->next_index = line->index + 1;
		pass->end_ns = MAX(pass->end_ns, line->start_ns + line->length_ns);
	}
	if (!line_is_wanted(pass, line) || (line->span > 1 && !rollup_fits(pass, line, &place)))
		return 0;
	pass->pending[place] = *line;
	pass->pending_count = place + 1;
	return pass->pending_count == MOST_PENDING ? pending_visit(pass, error) : 0;
}

static int file_read(struct pass *pass, struct recording_file *file, struct error *error)
{
	int result = lines_open(&pass->lines, file->path, file->size, error);
	struct line line;

	while (!result && (result = lines_next(&pass->lines, &line, error)) > 0)
		result = line_take(pass, &line, error);
	if (!result)
		result = pending_visit(pass, error);
	if (!result && pass->lines.cut && !file->warned) {
		pass->recording->warn(
			"warning: %s: line %zu, the last, is cut short and was left out",
			file->path, pass->lines.cut);
		file->warned = true;
	}
	lines_close(&pass->lines);
	return result;
}

int recording_read(struct recording *recording, uint64_t span, interval_fn *visit, void *context,
		   struct error *error)
{
	struct pass *pass = xcalloc(1, sizeof(*pass));
	int result = 0;

	pass->recording = recording;
	pass->span = span;
	pass->visit = visit;
	pass->context = context;
	for (size_t i = 0; i < recording->file_count && !result; i++)
		result = file_read(pass, &recording->files[i], error);
	if (!result && !pass->visited)
		result = error_usage(
			error, "no interval is in that range; the recording runs from %s to %s",
			format_instant(recording->start_ns).text,
			format_instant(pass->end_ns).text);
	free(pass);
	return result;
}

struct summing {
	struct interval *sum;
	enum grouping by;
};

static void sum_add(const struct interval *interval, void *context)
{
	struct summing *summing = context;

	interval_add_by(summing->sum, interval, summing->by);
}

int recording_sum(struct recording *recording, enum grouping by, struct interval *sum,
		  struct error *error)
{
	struct summing summing = { .sum = sum, .by = by };

	*sum = (struct interval){ 0 };
	if (by == BY_CALLER && !recording->has_stacks)
		return error_usage(
			error,
			"this recording has no stacks; make one with pgstall record --by caller");
	if (recording_read(recording, UINT64_MAX, sum_add, &summing, error))
		return -1;
	interval_finish(sum);
	return 0;
}
