/*
 * A flame graph that needs no script. Each function is under its caller, and siblings are in the
 * order of their names. In a comparison the widths are the new side's, and colour shows the change.
 */
#include <inttypes.h>

#include <opscope/text.h>

#include "libop/moment.h"
#include "libpp/details.h"
#include "libpp/page.h"

/* In pixels. */
#define WIDTH 1200
#define MARGIN 12
#define TOP 84
#define ROW 18
#define LETTER 6.7 /* of the frames' font */
#define NARROWEST 0.25

#define AMOUNT_SIZE 96
#define LONGEST_TITLE 1000

struct swatch {
	const char *label, *colour;
};

static const struct swatch kinds[PP_NR_CODE_KINDS] = {
	[PP_PROGRAM_CODE] = { "program", "#c9d1dc" },
	[PP_USER_CODE] = { "its own code", "#f6b26b" },
	[PP_LIBRARY_CODE] = { "library", "#f3dc8c" },
	[PP_KERNEL_CODE] = { "kernel", "#9cc3ec" },
	[PP_JIT_CODE] = { "generated code", "#a5d6a0" },
	[PP_NAMED_CODE] = { "device or named code", "#cdb0ea" },
	[PP_UNKNOWN_CODE] = { "unknown", "#e4e4e4" },
	[PP_TRUNCATED_CODE] = { "callers missing", "#eeb4b4" },
};

enum change {
	MUCH_LESS,
	LESS,
	NOISE,
	MORE,
	MUCH_MORE,
	NR_CHANGES
};

static const struct swatch changes[NR_CHANGES] = {
	[MUCH_LESS] = { "fell by a third or more", "#7fb0e8" }, [LESS] = { "fell", "#c3dbf5" },
	[NOISE] = { "within sampling noise", "#e4e4e4" },	[MORE] = { "grew", "#f8cdc4" },
	[MUCH_MORE] = { "grew by half or more", "#f0917f" },
};

struct box {
	struct pp_amount total;
	uint64_t old;	     /* weight */
	uint64_t left, next; /* the weight before it, and before its next child */
	uint32_t depth;
};

struct graph {
	FILE *out;
	const struct pp_page *page;
	const struct pp_page_event *event;
	struct box *boxes;	/* by frame */
	OP_VEC(uint32_t) shown; /* frames, each after its parent */
	double scale;		/* pixels for each unit of weight */
	uint32_t depth;
	unsigned int colours; /* a bit for each swatch in use */
};

static void drop_graph(struct graph *graph)
{
	free(graph->boxes);
	op_vec_free(&graph->shown);
}

/* XML has no way to write these two. */
static bool is_noncharacter(const char *text)
{
	return op_starts_with(text, "\xef\xbf\xbe") || op_starts_with(text, "\xef\xbf\xbf");
}

/* Takes up to @room columns. A wide letter, or a byte that must be spelt out, takes several. */
static void put_text(FILE *out, const char *text, size_t room)
{
	for (size_t length; *text; text += length ?: 1) {
		const unsigned char byte = (unsigned char)*text;

		length = op_utf8_length(text);
		if (byte < ' ' || byte == 0x7f || is_noncharacter(text) ||
		    (byte == 0xc2 && (unsigned char)text[1] < 0xa0))
			length = 0;

		const size_t width = !length ? 4 : length > 2 ? 2 : 1;

		if (width + (text[length ?: 1] != '\0') > room) {
			fputs("&#8230;", out);
			return;
		}
		room -= width;
		if (!length)
			fprintf(out, "\\x%02x", byte);
		else if (strchr("<>&", byte))
			fprintf(out, "&#%d;", byte);
		else
			fwrite(text, 1, length, out);
	}
}

static const struct pp_page_function *function_at(const struct graph *graph, uint32_t frame)
{
	return pp_page_function(graph->page, graph->page->frames.at[frame].function);
}

static void weigh(struct graph *graph)
{
	const struct pp_page *page = graph->page;

	op_table_each(struct pp_page_stack, stack, &graph->event->stacks)
		graph->boxes[stack->frame].total = stack->amount;
	op_table_each(struct pp_page_stack, stack, &page->old.stacks)
		graph->boxes[stack->frame].old = stack->amount.weight;
	for (size_t i = page->frames.count; i--;) {
		const struct box *box = &graph->boxes[i];
		const uint32_t parent = page->frames.at[i].parent;

		if (parent == PP_NONE)
			continue;
		pp_amount_add(&graph->boxes[parent].total, box->total.samples, box->total.weight);
		graph->boxes[parent].old += box->old;
	}
}

/* PP_NONE, the roots' parent, wraps round to come first. */
static int by_parent_and_name(const void *a, const void *b, void *arg)
{
	const struct graph *graph = arg;
	const uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
	const struct pp_page_frame *frames = graph->page->frames.at;

	return OP_COMPARE(frames[x].parent + 1, frames[y].parent + 1)
		       ?: strcmp(function_at(graph, x)->name, function_at(graph, y)->name)
		       ?: OP_COMPARE(x, y);
}

static size_t swatch_of(const struct graph *graph, uint32_t frame)
{
	if (!graph->page->comparison)
		return function_at(graph, frame)->kind;
	if (!(graph->page->frames.at[frame].mark & PP_WEIGHT_DIFFERS))
		return NOISE;

	const double old = (double)graph->boxes[frame].old * graph->page->comparison->scale;
	const double new = (double)graph->boxes[frame].total.weight;

	if (new > old)
		return new >= 1.5 * old ? MUCH_MORE : MORE;
	return 1.5 * new <= old ? MUCH_LESS : LESS;
}

static int lay_out(struct graph *graph)
{
	const struct pp_page *page = graph->page;
	struct box top = { 0 };

	for (uint32_t i = 0; i < page->frames.count; i++)
		if ((double)graph->boxes[i].total.weight * graph->scale >= NARROWEST &&
		    op_vec_push(&graph->shown, i) < 0)
			return -ENOMEM;
	if (graph->shown.count)
		qsort_r(graph->shown.at, graph->shown.count, sizeof(uint32_t), by_parent_and_name,
			graph);
	op_vec_each(frame, &graph->shown) {
		const uint32_t above = page->frames.at[*frame].parent;
		struct box *box = &graph->boxes[*frame];
		struct box *parent = above == PP_NONE ? &top : &graph->boxes[above];

		box->left = box->next = parent->next;
		box->depth = parent->depth + 1;
		parent->next += box->total.weight;
		graph->depth = OP_MAX(graph->depth, box->depth);
		graph->colours |= 1U << swatch_of(graph, *frame);
	}
	return 0;
}

static void put_weight(const struct graph *graph, double weight)
{
	const char *unit = pp_page_counted(graph->event)->unit;
	char text[OP_MOMENT_TEXT];

	if (strcmp(unit, "ns") == 0) {
		fputs(op_format_duration(text, weight), graph->out);
	} else if (strcmp(unit, "bytes") == 0) {
		fputs(op_format_size(text, (uint64_t)OP_MIN(weight, 0x1p63)), graph->out);
	} else {
		fprintf(graph->out, "%.0f ", weight);
		put_text(graph->out, unit, AMOUNT_SIZE);
	}
}

static void put_amount(const struct graph *graph, const struct box *box)
{
	const struct pp_comparison *comparison = graph->page->comparison;

	put_weight(graph, (double)box->total.weight);
	if (box->total.samples)
		fprintf(graph->out, " in %" PRIu64 " sample%s", box->total.samples,
			box->total.samples == 1 ? "" : "s");
	if (!comparison)
		return;

	const double old = (double)box->old * comparison->scale;

	fputs(", was ", graph->out);
	put_weight(graph, old);
	if (comparison->per_second)
		fputs(" in as long a time", graph->out);
	if (old > 0)
		fprintf(graph->out, " (%+.1f%%)", 100 * ((double)box->total.weight - old) / old);
}

static void put_box(const struct graph *graph, uint32_t frame)
{
	const struct pp_page *page = graph->page;
	const struct pp_page_function *function = function_at(graph, frame);
	const struct swatch *swatch =
		&(page->comparison ? changes : kinds)[swatch_of(graph, frame)];
	const struct box *box = &graph->boxes[frame];
	const double x = MARGIN + (double)box->left * graph->scale;
	/* A part can outweigh the whole only where the sum has wrapped. */
	const double width = OP_MIN((double)box->total.weight * graph->scale, WIDTH - 2 * MARGIN);
	const uint64_t y = TOP + (uint64_t)(box->depth - 1) * ROW;
	FILE *out = graph->out;

	fputs("<g><title>", out);
	put_text(out, function->name, LONGEST_TITLE);
	fputs(function->is_inlined ? PP_INLINED_MARK "\n" : "\n", out);
	put_text(out, op_pool_text(&page->images, function->image), LONGEST_TITLE);
	fprintf(out, "\n%.2f%%: ", pp_percent(box->total.weight, graph->event->total.weight));
	put_amount(graph, box);
	fprintf(out,
		"</title><rect x=\"%.2f\" y=\"%" PRIu64
		"\" width=\"%.2f\" height=\"%d\" fill=\"%s\"/>",
		x, y, width > 3 ? width - 1 : width, ROW - 1, swatch->colour);
	if (width > 4 * LETTER) {
		fprintf(out, "<text x=\"%.2f\" y=\"%" PRIu64 "\">", x + 3, y + ROW - 6);
		put_text(out, function->name, (size_t)((width - 6) / LETTER));
		fputs("</text>", out);
	}
	fputs("</g>\n", out);
}

static void put_legend(const struct graph *graph)
{
	const struct swatch *swatches = graph->page->comparison ? changes : kinds;
	double x = MARGIN;

	for (size_t i = 0; graph->colours >> i; i++) {
		if (!(graph->colours >> i & 1))
			continue;
		fprintf(graph->out,
			"<rect x=\"%.0f\" y=\"%d\" width=\"11\" height=\"11\" fill=\"%s\"/>"
			"<text x=\"%.0f\" y=\"%d\">%s</text>\n",
			x, TOP - 24, swatches[i].colour, x + 16, TOP - 15, swatches[i].label);
		x += 34 + LETTER * (double)strlen(swatches[i].label);
	}
}

static void put_scope(const struct graph *graph)
{
	const struct pp_page *page = graph->page;
	char name[PP_PAGE_TITLE], window[PP_WINDOW_TEXT];

	if (!page->comparison) {
		fputs(pp_window_text(window, &page->selection->window), graph->out);
		return;
	}
	fputs("old: ", graph->out);
	put_text(graph->out, pp_page_side_name(page, PP_OLD, name), 40);
	fputs(" &#183; new, which gives the widths: ", graph->out);
	put_text(graph->out, pp_page_side_name(page, PP_NEW, name), 40);
}

static void put_heading(const struct graph *graph, const char *title, uint64_t lost)
{
	const struct pp_page_event *event = graph->event;
	FILE *out = graph->out;

	fprintf(out, "<g font-family=\"sans-serif\"><text x=\"%d\" y=\"26\" font-size=\"17\">",
		MARGIN);
	put_text(out, pp_page_counted(event)->name, 40);
	fputs(" in ", out);
	put_text(out, title, 80);
	fprintf(out, "</text>\n<text x=\"%d\" y=\"46\" font-size=\"12\" fill=\"#555\">", MARGIN);
	put_amount(graph, &(struct box){ event->total, .old = graph->page->old.total.weight });
	if (event->truncated)
		fprintf(out, " &#183; %.3g%% truncated",
			pp_percent(event->truncated, event->total.weight));
	if (lost)
		fprintf(out, " &#183; %" PRIu64 " samples lost", lost);
	fputs(" &#183; ", out);
	put_scope(graph);
	fputs("</text></g>\n", out);
	put_legend(graph);
}

static int draw(const struct pp_writer *writer, const struct pp_page *page)
{
	const struct pp_page_event *event = page->events.at;
	OP_AUTO(drop_graph)
	struct graph graph = {
		.out = writer->out,
		.page = page,
		.event = event,
		.boxes = calloc(page->frames.count + 1, sizeof(struct box)),
		.scale = (WIDTH - 2 * MARGIN) / (double)(event->total.weight ?: 1),
	};
	char title[PP_PAGE_TITLE];

	if (!graph.boxes || pp_page_title(page, title) < 0)
		return op_nomem(writer->err);
	weigh(&graph);
	if (lay_out(&graph) < 0)
		return op_nomem(writer->err);

	const uint64_t height = TOP + (uint64_t)graph.depth * ROW + MARGIN;

	fprintf(graph.out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%" PRIu64
		"\" viewBox=\"0 0 %d %" PRIu64 "\" font-family=\"monospace\" font-size=\"11\" "
		"fill=\"#1b1b1b\">\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
		WIDTH, height, WIDTH, height);
	put_heading(&graph, title, pp_lost_samples(writer->losses, event->selection, event->index));
	op_vec_each(frame, &graph.shown)
		put_box(&graph, *frame);
	fputs("</svg>\n", graph.out);
	return 0;
}

int pp_svg_page(const struct pp_writer *writer, struct pp_selection *selection,
		struct op_features *features)
{
	OP_AUTO(pp_page_free) struct pp_page page = { 0 };

	(void)features;
	pp_hide_details(selection, NULL);
	if (pp_page_build(&page, selection, true, writer->err) < 0)
		return op_failure(writer->err->code);
	if (!page.events.count)
		return pp_nothing_matches(selection, writer->err);
	if (selection->events.count > 1)
		op_notice(writer->log,
			  "these are the stacks of %s; choose another event with event:NAME",
			  pp_page_counted(page.events.at)->name);
	pp_cuts_warn(&page.paths.cuts, writer->log);
	return draw(writer, &page);
}

int pp_svg_comparison(const struct pp_writer *writers, const struct pp_comparison *comparison)
{
	OP_AUTO(pp_page_free) struct pp_page page = { 0 };

	return pp_page_compare(&page, comparison, writers->err) ?: draw(&writers[PP_NEW], &page);
}
