/*
 * Whole source files, in OProfile's layout. A sample goes to the line that its code was made from,
 * so that of an inlined function goes to that function's own file.
 */
#include <inttypes.h>

#include <opscope/file.h>

#include "libpp/annotate_state.h"

/* A line that has samples, or that opens a function which has. */
struct mark {
	uint32_t source, line;
	const struct pp_row *function; /* or NULL */
};

struct chosen {
	uint32_t source;
	double peak;
};

struct listing {
	struct pp_annotation *annotation;
	struct op_table by_line, by_file; /* ledgers of sources */
	OP_VEC(struct mark) marks;	  /* in order */
	OP_VEC(struct chosen) files;	  /* hottest first */
};

static void drop_listing(struct listing *listing)
{
	op_table_free(&listing->by_line);
	op_table_free(&listing->by_file);
	op_vec_free(&listing->marks);
	op_vec_free(&listing->files);
}

static int post(struct op_table *ledger, uint32_t subject, uint64_t position,
		const struct pp_entry *from)
{
	const struct pp_entry entry = { position, subject, from->class, from->amount };

	return pp_ledger_add(ledger, &entry);
}

static int add_entry(struct listing *listing, const struct pp_entry *entry)
{
	struct pp_annotation *annotation = listing->annotation;
	struct pp_place place;

	if (pp_lines_find(&annotation->lines, entry->subject, entry->position, &place) < 0)
		return -ENOMEM;
	if (!place.file)
		return post(&annotation->unshown, entry->subject, 0, entry);

	const int source =
		pp_sources_note(&annotation->sources, &place, entry->subject, entry->position);

	if (source < 0 || post(&listing->by_line, (uint32_t)source, place.line, entry) < 0)
		return -ENOMEM;
	return post(&listing->by_file, (uint32_t)source, 0, entry);
}

static int mark_function(struct listing *listing, const struct pp_row *row)
{
	struct pp_annotation *annotation = listing->annotation;
	const struct opdb_name *range = row->symbol->range;
	struct pp_place place;

	if (!range || range->kind == OPDB_NAME_GAP)
		return 0;
	if (pp_lines_opening(&annotation->lines, range->image, range->start, &place) < 0)
		return -ENOMEM;
	if (!place.file)
		return 0;

	const int source =
		pp_sources_note(&annotation->sources, &place, range->image, range->start);

	return source < 0 ? source
			  : op_vec_push(&listing->marks,
					(struct mark){ (uint32_t)source, place.line, row });
}

static int compare_marks(const void *a, const void *b)
{
	const struct mark *x = a, *y = b;

	/* Line 0, which is no line, comes last. */
	return OP_COMPARE(x->source, y->source) ?: OP_COMPARE(x->line - 1, y->line - 1)
		       ?: OP_COMPARE((uintptr_t)x->function, (uintptr_t)y->function);
}

static int gather(struct listing *listing)
{
	struct pp_annotation *annotation = listing->annotation;

	op_table_each(struct pp_entry, entry, &annotation->by_offset)
		if (entry->class != PP_NONE && add_entry(listing, entry) < 0)
			return -ENOMEM;
	op_table_each(struct pp_entry, entry, &listing->by_line) {
		const struct mark mark = { entry->subject, (uint32_t)entry->position, NULL };

		if (entry->class == PP_NONE && op_vec_push(&listing->marks, mark) < 0)
			return -ENOMEM;
	}
	op_vec_each(row, &annotation->profile.rows)
		if (mark_function(listing, row) < 0)
			return -ENOMEM;
	op_vec_sort(&listing->marks, compare_marks);
	return 0;
}

static int compare_files(const void *a, const void *b)
{
	const struct chosen *x = a, *y = b;

	return OP_COMPARE(y->peak, x->peak) ?: OP_COMPARE(x->source, y->source);
}

static int choose_files(struct listing *listing)
{
	struct pp_annotation *annotation = listing->annotation;
	const struct pp_annotate_options *options = annotation->options;

	for (uint32_t id = 0; id < annotation->sources.table.count; id++) {
		const char *path = pp_source_file(&annotation->sources, id)->path;

		pp_margin_add(&annotation->margin, &listing->by_file, id, 0);

		const struct chosen file = { id, pp_margin_peak(&annotation->margin) };

		if (file.peak < options->report.threshold || !pp_wants_file(options, path))
			continue;
		if (op_vec_push(&listing->files, file) < 0)
			return -ENOMEM;
	}
	op_vec_sort(&listing->files, compare_files);
	op_vec_each(file, &listing->files)
		if (pp_source_load(&annotation->sources,
				   pp_source_file(&annotation->sources, file->source)) < 0)
			return -ENOMEM;
	return 0;
}

static void put_file_total(struct listing *listing, uint32_t id, FILE *out)
{
	struct pp_annotation *annotation = listing->annotation;
	const struct pp_source_file *source = pp_source_file(&annotation->sources, id);

	fputs("/* \n * Total samples for file : \"", out);
	pp_put_commented(out, source->path);
	fputs("\"\n * \n * ", out);
	pp_margin_add(&annotation->margin, &listing->by_file, id, 0);
	pp_margin_put_last_figures(&annotation->margin, out);
	if (source->problem)
		fprintf(out, "\n * \n * This file %s.", source->problem);
	fputs("\n */\n\n\n", out);
}

/* Moves *mark past those of this line. */
static void put_line(struct listing *listing, uint32_t id, uint32_t line, const struct mark **mark,
		     FILE *out)
{
	struct pp_annotation *annotation = listing->annotation;
	const char *text = pp_source_line(pp_source_file(&annotation->sources, id), line);
	const struct mark *end = listing->marks.at + listing->marks.count;

	pp_margin_add(&annotation->margin, &listing->by_line, id, line);
	pp_margin_put(&annotation->margin, out);
	if (text)
		fputs(text, out);
	else if (line)
		fprintf(out, "/* line %" PRIu32 " */", line);
	else
		fputs("/* code that the compiler gave no line */", out);
	for (; *mark < end && (*mark)->source == id && (*mark)->line == line; ++*mark)
		if ((*mark)->function)
			pp_margin_put_total(&annotation->margin, out, (*mark)->function);
	fputc('\n', out);
}

/* Marked lines that the file lacks come after it, so no sample goes unshown. */
static void put_lines(struct listing *listing, uint32_t id, FILE *out)
{
	const struct pp_source_file *source = pp_source_file(&listing->annotation->sources, id);
	const struct mark *mark = listing->marks.at, *end = mark + listing->marks.count;

	while (mark < end && mark->source != id)
		mark++;
	for (uint32_t line = 1; line <= source->lines.count; line++)
		put_line(listing, id, line, &mark, out);
	while (mark < end && mark->source == id)
		put_line(listing, id, mark->line, &mark, out);
}

static int write_stream(struct listing *listing, FILE *out)
{
	if (pp_put_opening(listing->annotation, out) < 0)
		return op_nomem(listing->annotation->err);
	op_vec_each(file, &listing->files) {
		put_file_total(listing, file->source, out);
		pp_margin_put_titles(&listing->annotation->margin, out);
		put_lines(listing, file->source, out);
	}
	pp_put_unshown(listing->annotation, out, "Samples without source lines");
	return 0;
}

/* The comments go last, so that lines keep their numbers. */
static int write_file(struct listing *listing, uint32_t id)
{
	struct pp_annotation *annotation = listing->annotation;
	const struct pp_source_file *source = pp_source_file(&annotation->sources, id);
	const char *folder = annotation->options->output_dir;
	OP_AUTO_FILE FILE *out =
		pp_create_under(folder, source->path, &source->stat, annotation->err);

	if (!out)
		return op_failure(annotation->err->code);
	put_lines(listing, id, out);
	pp_margin_put_titles(&annotation->margin, out);
	put_file_total(listing, id, out);
	if (pp_put_opening(annotation, out) < 0)
		return op_nomem(annotation->err);
	return pp_flush_under(out, folder, source->path, annotation->err);
}

static int write_folder(struct listing *listing)
{
	struct pp_annotation *annotation = listing->annotation;
	size_t written = 0;

	op_vec_each(file, &listing->files) {
		if (!pp_source_file(&annotation->sources, file->source)->text)
			continue;
		if (write_file(listing, file->source) < 0)
			return op_failure(annotation->err->code);
		written++;
	}
	if (!written)
		return op_fail(
			annotation->err, ENOENT,
			"no source could be read, so nothing was written; name their folders "
			"with --search-dirs");
	pp_tell_of_folder(annotation, written);
	return 0;
}

int pp_annotate_source(struct pp_annotation *annotation, FILE *out)
{
	OP_AUTO(drop_listing)
	struct listing listing = { .annotation = annotation,
				   .by_line = PP_LEDGER,
				   .by_file = PP_LEDGER };

	if (gather(&listing) < 0 || choose_files(&listing) < 0)
		return op_nomem(annotation->err);
	pp_sources_sum_up(&annotation->sources);
	if (!annotation->sources.table.count)
		return op_fail(annotation->err, ENODATA,
			       "none of the selected samples has a source line; --assembly needs "
			       "no debug data");
	if (!listing.files.count)
		return op_fail(annotation->err, ENODATA,
			       "no source file is left to show; loosen --threshold, --include-file "
			       "or --exclude-file");
	return annotation->options->output_dir ? write_folder(&listing)
					       : write_stream(&listing, out);
}
