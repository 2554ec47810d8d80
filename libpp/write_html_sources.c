/* The page's annotated source: the lines at which the hottest functions have their own weight. */
#include "libpp/annotate_files.h"
#include "libpp/write_html.h"

#define HOT_PERCENT 0.5 /* of some event, so there are at most 200 for each */
#define CONTEXT_LINES 5
#define BRIDGED_LINES 30 /* a gap of no more is filled */
#define MAX_LINES 20000
#define MAX_LINE_SIZE 400

struct spot {
	uint32_t function, file, line;
	uint32_t event; /* of the page */

	uint64_t weight;
	uint32_t opening; /* the function's first line, if that is in this file */
};

struct annotator {
	struct pp_html *html;
	struct pp_page *page;
	struct op_log quiet; /* most libraries have no debug data, which is no news here */
	struct pp_annotate_options options;
	struct pp_lines lines;
	struct pp_sources sources;
	double *heat;	/* by function: its greatest share, if it is hot */
	uint32_t event; /* that is being read */
	struct op_table spots;
	OP_VEC(uint32_t) numbers; /* of the lines of one listing */
	size_t nr_lines;
};

static void drop_annotator(struct annotator *annotator)
{
	op_vec_free(&annotator->numbers);
	op_table_free(&annotator->spots);
	free(annotator->heat);
	pp_sources_free(&annotator->sources);
	pp_lines_free(&annotator->lines);
}

static int find_hot(struct annotator *annotator)
{
	const struct pp_page *page = annotator->page;

	annotator->heat = calloc((size_t)page->functions.count + 1, sizeof(*annotator->heat));
	if (!annotator->heat)
		return -ENOMEM;
	op_vec_each(event, &page->events) {
		OP_AUTO_FREE uint64_t *weights = pp_page_own_weights(page, event);

		if (!weights)
			return -ENOMEM;
		for (uint32_t id = 0; id < page->functions.count; id++) {
			const double share = pp_percent(weights[id], event->total.weight);

			if (share >= HOT_PERCENT)
				annotator->heat[id] = OP_MAX(annotator->heat[id], share);
		}
	}
	return 0;
}

static int add_spot(struct annotator *annotator, const struct opdb_count *count)
{
	struct pp_page *page = annotator->page;
	const int id = pp_symbols_innermost(&page->symbols, count->image, count->offset);
	const uint32_t function = id < 0 ? PP_NONE : pp_page_find(page, (uint32_t)id);
	struct pp_place place, opening = { 0 };

	if (function == PP_NONE || annotator->heat[function] < HOT_PERCENT ||
	    pp_page_function(page, function)->kind > PP_KERNEL_CODE)
		return OP_MIN(id, 0);

	const struct pp_symbol *symbol = pp_symbol(&page->symbols, (uint32_t)id);

	if (pp_lines_find(&annotator->lines, count->image, count->offset, &place) < 0 ||
	    (!symbol->inlined &&
	     pp_lines_opening(&annotator->lines, count->image, symbol->offset, &opening) < 0))
		return -ENOMEM;
	if (!place.file || !place.line)
		return 0;

	const int file = pp_sources_note(&annotator->sources, &place, count->image, count->offset);
	const struct spot key = { function, (uint32_t)file, place.line, .event = annotator->event };
	struct spot *spot = file < 0 ? NULL : op_table_get(&annotator->spots, &key);

	if (!spot)
		return -ENOMEM;
	spot->weight += count->weight;
	spot->opening = opening.file == place.file ? opening.line : 0;
	return 0;
}

static int add_count(void *arg, const struct opdb_count *count)
{
	struct annotator *annotator = arg;

	return add_spot(annotator, count) < 0 ? op_nomem(annotator->html->err) : 0;
}

static int hottest_first(const void *a, const void *b, void *arg)
{
	const struct spot *x = a, *y = b;
	const double *heat = arg;

	if (x->function != y->function)
		return OP_COMPARE(heat[y->function], heat[x->function])
			       ?: OP_COMPARE(x->function, y->function);
	return OP_COMPARE(!x->opening, !y->opening) ?: OP_COMPARE(x->file, y->file)
		       ?: OP_COMPARE(x->line, y->line);
}

/* Lines come in rising order. Those that have weight are listed even if the file lacks them. */
static int list_around(struct annotator *annotator, const struct pp_source_file *source,
		       uint32_t line, uint32_t before)
{
	const uint64_t listed =
		annotator->numbers.count ? annotator->numbers.at[annotator->numbers.count - 1] : 0;
	const uint64_t last =
		OP_MAX(line, OP_MIN((uint64_t)line + CONTEXT_LINES, (uint64_t)source->lines.count));
	uint64_t first = line > before ? line - before : 1;

	if (listed && first <= listed + BRIDGED_LINES)
		first = listed + 1;
	for (uint64_t at = first; at <= last; at++)
		if (op_vec_push(&annotator->numbers, (uint32_t)at) < 0)
			return -ENOMEM;
	return 0;
}

static int list_lines(struct annotator *annotator, const struct pp_source_file *source,
		      const struct spot *first, const struct spot *end)
{
	annotator->numbers.count = 0;
	if (first->opening && first->opening < first->line &&
	    list_around(annotator, source, first->opening, 1) < 0)
		return -ENOMEM;
	for (const struct spot *spot = first; spot < end; spot++)
		if (list_around(annotator, source, spot->line, CONTEXT_LINES) < 0)
			return -ENOMEM;
	return 0;
}

static void put_line(FILE *out, const char *text)
{
	char cut[MAX_LINE_SIZE + sizeof("...")];
	size_t size = OP_MIN(strlen(text), MAX_LINE_SIZE);

	while (size && ((unsigned char)text[size] & 0xc0) == 0x80)
		size--;
	snprintf(cut, sizeof(cut), "%.*s%s", (int)size, text, text[size] ? "..." : "");
	pp_json_string(out, cut);
}

static bool has_event(const struct spot *spot, const struct spot *end, uint32_t event)
{
	while (spot < end && spot->event != event)
		spot++;
	return spot < end;
}

static void put_weights(const struct annotator *annotator, const struct spot *spot,
			const struct spot *end, uint32_t event)
{
	for (size_t i = 0; i < annotator->numbers.count; i++) {
		uint64_t weight = 0;

		for (; spot < end && spot->line == annotator->numbers.at[i]; spot++)
			weight += spot->event == event ? spot->weight : 0;
		pp_html_item(annotator->html->out, i, weight);
	}
}

static void put_listing(const struct annotator *annotator, const struct pp_source_file *source,
			const struct spot *first, const struct spot *end)
{
	FILE *out = annotator->html->out;

	fprintf(out, "%s{\"line\":[", annotator->nr_lines ? ",\n" : "");
	for (size_t i = 0; i < annotator->numbers.count; i++)
		pp_html_item(out, i, annotator->numbers.at[i]);
	fputs("],\"text\":[", out);
	op_vec_each(number, &annotator->numbers) {
		fputs(number == annotator->numbers.at ? "" : ",", out);
		put_line(out, pp_source_line(source, *number) ?: "");
	}
	fputs("],\"weights\":[", out);
	for (uint32_t event = 0, count = 0; event < annotator->page->events.count; event++) {
		if (!has_event(first, end, event))
			continue;
		fprintf(out, "%s{\"event\":%u,\"weight\":[", count++ ? "," : "", event);
		put_weights(annotator, first, end, event);
		fputs("]}", out);
	}
	fputc(']', out);
	pp_html_id(out, "fn", first->function);
	pp_html_text(out, "file", source->path);
	pp_html_text(out, "problem", source->problem);
	fputc('}', out);
}

/* A listing for each run of spots with one function and file. */
static int put_listings(struct annotator *annotator)
{
	const struct spot *first = op_table_at(&annotator->spots, 0), *end = first;
	const struct spot *const all = first + annotator->spots.count;
	size_t left_out = 0;

	for (; first < all; first = end) {
		struct pp_source_file *source = pp_source_file(&annotator->sources, first->file);

		while (end < all && end->function == first->function && end->file == first->file)
			end++;
		if (pp_source_load(&annotator->sources, source) < 0 ||
		    list_lines(annotator, source, first, end) < 0)
			return -ENOMEM;
		if (!source->text)
			continue;
		if (annotator->nr_lines + annotator->numbers.count > MAX_LINES) {
			left_out++;
			continue;
		}
		put_listing(annotator, source, first, end);
		annotator->nr_lines += annotator->numbers.count;
	}
	if (left_out)
		op_notice(&annotator->html->notices,
			  "source is cut at %d lines, leaving out %zu listings; opannotate has all",
			  MAX_LINES, left_out);
	return 0;
}

static int annotate(struct pp_html *html)
{
	struct pp_page *page = html->page;
	OP_AUTO(drop_annotator)
	struct annotator annotator = {
		.html = html,
		.page = page,
		.options.report = *page->selection->options,
		.spots = OP_MAP(struct spot, weight),
	};

	if (pp_lines_init(&annotator.lines, page->selection, &annotator.quiet, html->err) < 0)
		return op_failure(html->err->code);
	pp_sources_init(&annotator.sources, &annotator.options, &annotator.lines);
	if (find_hot(&annotator) < 0)
		return op_nomem(html->err);
	for (; annotator.event < page->events.count; annotator.event++)
		if (pp_each_count(page->selection, page->events.at[annotator.event].index,
				  add_count, &annotator, html->err) < 0)
			return op_failure(html->err->code);
	if (!annotator.spots.count)
		return 0;
	qsort_r(annotator.spots.entries, annotator.spots.count, sizeof(struct spot), hottest_first,
		annotator.heat);
	if (put_listings(&annotator) < 0)
		return op_nomem(html->err);
	if (annotator.nr_lines)
		op_notice(html->writers->log,
			  "the page has %zu lines of source code; --no-source leaves them out",
			  annotator.nr_lines);
	return 0;
}

/* Lines move between builds, and a fleet keeps no addresses. */
int pp_html_sources(struct pp_html *html)
{
	const struct pp_options *options = html->page->selection->options;

	fputs(",\n\"sources\":[", html->out);
	if (!options->no_source && !options->fleet && !html->page->comparison && annotate(html) < 0)
		return op_failure(html->err->code);
	fputc(']', html->out);
	return 0;
}
