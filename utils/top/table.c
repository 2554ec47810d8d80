#include "utils/top/table.h"

#include <inttypes.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libop/moment.h"

#define GAP 2
#define BAR_CELLS 10
#define MAX_SIDE_WIDTH 24
#define NR_TEXTS 3

/* The least widths of a canvas that has room for these. */
enum {
	FITS_SAMPLES = 40,
	FITS_IMAGE = 56,
	FITS_BAR = 72,
	FITS_WEIGHT = 80,
};

struct line {
	char percent[16], samples[24], weight[OP_MOMENT_TEXT];
	double share;
	const char *texts[NR_TEXTS]; /* NULL after the last */
};

static void format_weight(char text[OP_MOMENT_TEXT], const struct top_event *event, uint64_t weight)
{
	if (strcmp(event->unit, "ns") == 0)
		op_format_duration(text, (double)weight);
	else if (strcmp(event->unit, "bytes") == 0)
		op_format_size(text, weight);
	else
		snprintf(text, OP_MOMENT_TEXT, weight < OP_SEC ? "%.0f" : "%.3g", (double)weight);
}

static struct line heading_of(const struct top_table *table)
{
	const struct top_list *list = table->list;
	const struct top_event *event = table->event;
	struct line line = { .percent = "%", .samples = "samples" };

	op_copy_text(line.weight, sizeof("1234567890"),
		     strcmp(event->unit, "ns") == 0 ? "time" : event->unit);
	if (event->is_net)
		strcpy(line.weight, "growth");
	if (list->kind == TOP_APPS) {
		line.texts[0] = "application";
		line.texts[1] = "path";
	} else {
		line.texts[0] = list->kind == TOP_SYMBOLS ? "symbol" : "caller";
		line.texts[1] = "image";
		line.texts[2] = list->has_many_apps ? "application" : NULL;
	}
	return line;
}

static struct line line_of(const struct top_table *table, const struct top_row *row)
{
	const struct top_list *list = table->list;
	struct line line = { .share = pp_percent(row->amount.weight, list->total.weight) / 100 };

	snprintf(line.percent, sizeof(line.percent), "%.1f", 100 * line.share);
	snprintf(line.samples, sizeof(line.samples), "%" PRIu64, row->amount.samples);
	format_weight(line.weight, table->event, row->amount.weight);
	if (list->kind == TOP_APPS) {
		line.texts[0] = op_basename(row->app);
		line.texts[1] = row->app[0] == '/' ? row->app : NULL;
	} else if (*row->name) {
		line.texts[0] = row->name;
		line.texts[1] = op_basename(row->image);
		line.texts[2] = list->has_many_apps ? op_basename(row->app) : NULL;
	} else {
		line.texts[0] = "(no caller recorded)";
	}
	return line;
}

static void draw_bar(struct top_canvas *canvas, enum top_style style, double share)
{
	static const char *const eighths[] = { " ", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█" };
	int left = (int)(share * BAR_CELLS * 8 + 0.5);

	top_write(canvas, style, " ");
	for (int cell = 0; cell < BAR_CELLS; cell++, left -= 8) {
		if (top_has_unicode())
			top_write(canvas, style, eighths[OP_MAX(0, OP_MIN(left, 8))]);
		else
			top_write(canvas, style, left >= 4 ? "#" : " ");
	}
}

static void draw_figures(struct top_canvas *canvas, const struct top_table *table,
			 const struct line *line, enum top_style style)
{
	top_write(canvas, style, style == TOP_CURSOR ? ">" : " ");
	top_print(canvas, style, "%5s", line->percent);
	/* In reverse video a bar would read as its own complement. */
	if (!table->is_plain && canvas->width >= FITS_BAR)
		draw_bar(canvas, style == TOP_HEADING ? style : TOP_BAR, line->share);
	if (canvas->width >= FITS_SAMPLES && table->event->total.samples)
		top_print(canvas, style, " %8s", line->samples);
	if (canvas->width >= FITS_WEIGHT || !table->event->total.samples)
		top_print(canvas, style, " %10s", line->weight);
	top_pad(canvas, style, canvas->x + GAP);
}

static void widen(size_t widths[NR_TEXTS], const struct line *line)
{
	for (size_t i = 0; i < NR_TEXTS && line->texts[i]; i++) {
		const size_t width = top_text_width(line->texts[i]);

		widths[i] = OP_MAX(widths[i], width);
	}
}

/* On a screen the widths depend on the canvas alone, so columns hold still as rows come and go. */
static void share_out(size_t widths[NR_TEXTS], const struct top_canvas *canvas,
		      const struct top_list *list)
{
	const size_t room = canvas->width - canvas->x;
	const size_t side = OP_MIN(room / 4, MAX_SIDE_WIDTH);

	if (canvas->width < FITS_IMAGE) {
		widths[0] = room;
	} else if (list->kind == TOP_APPS) {
		widths[0] = OP_MIN(room / 2, MAX_SIDE_WIDTH);
		widths[1] = room - widths[0] - GAP;
	} else {
		widths[1] = side;
		widths[2] = list->has_many_apps ? side : 0;
		widths[0] = room - (side + GAP) * (list->has_many_apps ? 2 : 1);
	}
}

static void draw_texts(struct top_canvas *canvas, const struct top_table *table,
		       const struct line *line, const size_t widths[NR_TEXTS], enum top_style style)
{
	size_t start = canvas->x;

	for (size_t i = 0; i < NR_TEXTS && line->texts[i] && widths[i]; i++) {
		top_pad(canvas, style, start);
		top_write_until(canvas, i && style == TOP_PLAIN ? TOP_FAINT : style, line->texts[i],
				start + widths[i]);
		start += widths[i] + GAP;
	}
	if (!table->is_plain)
		top_pad(canvas, style, canvas->width);
	top_end_line(canvas);
}

void top_draw_table(struct top_canvas *canvas, const struct top_table *table)
{
	const struct top_list *list = table->list;
	const size_t end = table->first + OP_MIN(table->room, list->count - table->first);
	struct line line = heading_of(table);
	size_t widths[NR_TEXTS] = { 0 };

	draw_figures(canvas, table, &line, TOP_HEADING);
	if (table->is_plain) {
		widen(widths, &line);
		for (size_t i = table->first; i < end; i++) {
			const struct line row = line_of(table, &list->at[i]);

			widen(widths, &row);
		}
	} else {
		share_out(widths, canvas, list);
	}
	draw_texts(canvas, table, &line, widths, TOP_HEADING);
	for (size_t i = table->first; i < end; i++) {
		const enum top_style style = i == table->cursor ? TOP_CURSOR : TOP_PLAIN;

		line = line_of(table, &list->at[i]);
		draw_figures(canvas, table, &line, style);
		draw_texts(canvas, table, &line, widths, style);
	}
}
