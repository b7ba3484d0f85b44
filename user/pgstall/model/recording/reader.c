// SPDX-License-Identifier: MIT
/*
 * Chooses the lines to parse. A roll-up comes after the lines that it sums, so those are kept
 * pending until it is clear that no roll-up will replace them.
 */
#include "pgstall/model/recording/reader.h"

#include "base/alloc.h"
#include "base/units.h"
#include "base/util.h"
#include "pgstall/model/recording/coverage.h"
#include "pgstall/model/recording/file.h"
#include "pgstall/model/recording/lines.h"
#include "pgstall/model/recording/times.h"

/* In a file with roll-ups only a few dozen lines are pending. */
#define MOST_PENDING 4096
#define MOST_COPIED_BYTES (64 << 20)

struct pass {
	struct recording *recording;
	struct reading reading;

	struct lines lines;
	struct line pending[MOST_PENDING];
	size_t pending_count, copied_bytes;
	uint64_t visited_to, next_index; /* indexes since the last header */
	struct origin origin;		 /* of that header */
	bool part_has_begun;
	struct coverage coverage;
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
	int result = lines_open(&lines, &file->stored, error) ? -1 : 1;

	file->path = lines.path;
	while (result > 0 && !line.span)
		result = lines_next(&lines, &line, error);
	if (!result && !lines.has_header)
		result = error_set(error, "%s is empty; give a file that pgstall record wrote",
				   file->path);
	if (result > 0) {
		struct interval first;

		lines_keep(&lines, &line);
		if (lines_decode(&lines, &line, &first, error))
			result = -1;
		*has_stacks |= first.snapshot.conditions.by == BY_CALLER;
		interval_clear(&first);
		free(line.copy);
	}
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
	for (size_t i = 0, standard = 0; i < count; i++) {
		files[i].stored.path = paths[i];
		if (file_is_standard(paths[i]) && standard++)
			return error_usage(error,
					   "standard input can be read only once; give one -");
		if (file_peek(&files[i], &recording->has_stacks, error))
			return -1;
	}
	qsort(files, count, sizeof(*files), by_start);
	recording->start_ns = files[0].start_ns;
	if (recording->start_ns == UINT64_MAX)
		return error_set(error, "%s has no whole interval; record for longer",
				 files[0].path);
	for (size_t i = 1; i < count; i++)
		if (files[i].start_ns == files[i - 1].start_ns && files[i].start_ns != UINT64_MAX &&
		    files[i].stored.size == files[i - 1].stored.size && !files[i].stored.stays_open)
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
	for (size_t i = 0; i < recording->file_count; i++)
		stored_close(&recording->files[i].stored);
	free(recording->files);
}

static void pending_cut(struct pass *pass, size_t count)
{
	while (pass->pending_count > count) {
		const struct line *line = &pass->pending[--pass->pending_count];

		pass->copied_bytes -= line->copy ? line->length : 0;
		free(line->copy);
	}
}

static void pending_add(struct pass *pass, const struct line *line)
{
	struct line *kept = &pass->pending[pass->pending_count++];

	*kept = *line;
	lines_keep(&pass->lines, kept);
	pass->copied_bytes += kept->copy ? kept->length : 0;
}

static int pending_visit(struct pass *pass, struct error *error)
{
	int result = 0;

	for (size_t i = 0; i < pass->pending_count && !result; i++) {
		const struct line *line = &pass->pending[i];
		struct interval interval;

		result = (pass->reading.skim ? lines_skim : lines_decode)(&pass->lines, line,
									  &interval, error);
		interval.snapshot.conditions.origin = pass->origin;
		if (!result)
			pass->reading.visit(&interval, pass->reading.context);
		interval_clear(&interval);
		pass->visited_to = line->index + line->span;
		pass->visited = true;
	}
	pending_cut(pass, 0);
	return result;
}

/*
 * Whether the pending lines from `first` on are exactly the ones that a roll-up sums. Some may
 * lie outside the range, and someone may have deleted lines from the file.
 */
static bool rollup_fits(const struct pass *pass, const struct line *line, size_t *first)
{
	uint64_t span = 0;

	for (*first = pass->pending_count; *first && pass->pending[*first - 1].index >= line->index;
	     --*first)
		span += pass->pending[*first - 1].span;
	return span == line->span && pass->pending[*first].index == line->index;
}

static bool rollup_is_wanted(const struct reading *reading, const struct line *line)
{
	return line->span <= reading->span &&
	       (!reading->may_sum ||
		reading->may_sum(line->start_ns, line->start_ns + line->length_ns,
				 reading->context));
}

/* Only a decoded interval tells which postmaster a part is of. */
static int part_begin(struct pass *pass, struct line line, struct error *error)
{
	struct interval first;
	int result;

	lines_keep(&pass->lines, &line);
	result = lines_decode(&pass->lines, &line, &first, error);
	first.snapshot.conditions.origin = pass->origin;
	if (!result)
		result = coverage_begin(&pass->coverage, pass->lines.path, &first.snapshot, error);
	interval_clear(&first);
	free(line.copy);
	pass->part_has_begun = true;
	return result;
}

/* Returns 1 if an interval is wanted, 0 if not, or -1. */
static int interval_judge(struct pass *pass, const struct line *line, struct error *error)
{
	uint64_t middle_ns = line->start_ns + line->length_ns / 2;

	if (line->index < pass->next_index)
		return error_set(
			error,
			"%s: line %zu is repeated or out of order; use the file as it was recorded",
			pass->lines.path, line->number);
	pass->next_index = line->index + 1;
	pass->end_ns = MAX(pass->end_ns, line->start_ns + line->length_ns);
	if (line->index < pass->visited_to || middle_ns < pass->recording->from_ns ||
	    middle_ns >= pass->recording->to_ns)
		return 0;
	if (!pass->part_has_begun && part_begin(pass, *line, error))
		return -1;
	pass->recording->range_bytes += line->length;
	return coverage_add(&pass->coverage, line->start_ns, line->length_ns, error);
}

static int line_take(struct pass *pass, const struct line *line, struct error *error)
{
	size_t place = pass->pending_count;
	int wanted;

	/* Files that were joined have a header each, and number their intervals anew. */
	if (!line->span) {
		int result = pending_visit(pass, error);

		pass->visited_to = pass->next_index = 0;
		pass->origin = pass->lines.origin;
		pass->part_has_begun = false;
		return result;
	}
	wanted = line->span == 1 ? interval_judge(pass, line, error)
				 : rollup_is_wanted(&pass->reading, line) &&
					   rollup_fits(pass, line, &place);
	if (wanted <= 0)
		return wanted;
	pending_cut(pass, place);
	pending_add(pass, line);
	/* Nothing can replace the longest roll-up that is of use. */
	if (line->span >= MIN(pass->reading.span, rollup_spans[ROLLUP_LEVELS - 1]) ||
	    pass->pending_count == MOST_PENDING || pass->copied_bytes > MOST_COPIED_BYTES)
		return pending_visit(pass, error);
	return 0;
}

static void file_warn(const struct pass *pass, struct recording_file *file)
{
	if (file->warned)
		return;
	file->warned = true;
	if (pass->lines.cut)
		pass->recording->warn(
			"warning: %s: line %zu, the last, is cut short and was left out",
			file->path, pass->lines.cut);
	else if (pass->lines.input.unfinished)
		pass->recording->warn(
			"warning: %s is cut short, or its recorder still runs or was killed; every line in it was read",
			file->path);
}

static int file_read(struct pass *pass, struct recording_file *file, struct error *error)
{
	int result = lines_open(&pass->lines, &file->stored, error);
	struct line line;

	while (!result && (result = lines_next(&pass->lines, &line, error)) > 0)
		result = line_take(pass, &line, error);
	if (!result)
		result = pending_visit(pass, error);
	if (!result)
		file_warn(pass, file);
	pending_cut(pass, 0);
	lines_close(&pass->lines);
	return result;
}

static void coverage_warn(struct recording *recording, const struct coverage *coverage)
{
	if (recording->warned)
		return;
	recording->warned = true;
	if (coverage->doubt.text[0])
		recording->warn("warning: %s", coverage->doubt.text);
	if (coverage->repeated_ns)
		recording->warn("warning: the recordings overlap: %s is repeated, and counts once",
				format_ns((double)coverage->repeated_ns).text);
}

/* `sum` is NULL, or what the visits add the intervals to. */
static int pass_run(struct recording *recording, const struct reading *reading,
		    struct snapshot *sum, struct error *error)
{
	struct pass *pass = xcalloc(1, sizeof(*pass));
	int result = 0;

	pass->recording = recording;
	pass->reading = *reading;
	recording->range_bytes = 0;
	pass->coverage.mix = recording->mixed;
	for (size_t i = 0; i < recording->file_count && !result; i++)
		result = file_read(pass, &recording->files[i], error);
	if (!result && !pass->visited)
		result = error_usage(
			error, "no interval is in that range; the recording runs from %s to %s",
			format_instant(recording->start_ns).text,
			format_instant(pass->end_ns).text);
	if (!result)
		coverage_warn(recording, &pass->coverage);
	if (!result && sum)
		coverage_mark(&pass->coverage, sum);
	coverage_free(&pass->coverage);
	free(pass);
	return result;
}

int recording_read(struct recording *recording, uint64_t span, interval_fn *visit, void *context,
		   struct error *error)
{
	const struct reading reading = { .span = span, .visit = visit, .context = context };

	return pass_run(recording, &reading, NULL, error);
}

int recording_read_as(struct recording *recording, const struct reading *reading,
		      struct error *error)
{
	return pass_run(recording, reading, NULL, error);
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
	const struct reading reading = { .span = UINT64_MAX,
					 .visit = sum_add,
					 .context = &summing };

	*sum = (struct interval){ 0 };
	if (by == BY_CALLER && !recording->has_stacks)
		return error_usage(
			error,
			"this recording has no stacks; make one with pgstall record --by caller");
	if (pass_run(recording, &reading, &sum->snapshot, error))
		return -1;
	interval_finish(sum);
	return 0;
}
