#include "utils/top/layout.h"

#include <inttypes.h>

#include <opscope/file.h>

#include "utils/top/table.h"

#define FITS_COUNT 72 /* a narrower header leaves it out, so that the losses fit */

/* The least heights of a screen that has room for these. */
enum {
	FITS_FOOTER = 4,
	FITS_HEADER = 7,
	FITS_PREVIEW = 18,
};

static const struct key_help {
	const char *key, *brief; /* for the help line, the most needed first */
	const char *keys, *meaning;
} key_help[] = {
	{ "q", "quit", "q", "quit" },
	{ "?", "help", "?", "show this; any key goes back" },
	{ "Enter", "open", "Enter Right l", "open the row: its symbols, or its callers" },
	{ "Esc", "back", "Esc Left h", "go back; Esc first clears the filter" },
	{ "Tab", "list", "Tab", "start from applications, or from all symbols" },
	{ "e", "event", "e E", "show the next or the previous event" },
	{ "/", "filter", "/", "keep the rows that contain a text" },
	{ "p", "pause", "p Space", "pause or go on; a paused profile can be explored" },
	{ NULL, NULL, "Up Down k j", "move; also PgUp, PgDn, Home and End" },
	{ NULL, NULL, "Ctrl-L", "redraw" },
};

/* The state comes first, where no narrow screen can cut it off. */
static void draw_title(struct top_canvas *canvas, const struct top_model *model)
{
	top_write(canvas, TOP_STRONG, "optop");
	if (model->is_paused)
		top_write(canvas, TOP_WARNING, "  [paused]");
	if (model->state)
		top_print(canvas, TOP_WARNING, "  [%s]", model->state);
	top_print(canvas, TOP_PLAIN, "  %s", model->target);
}

static void draw_summary(struct top_canvas *canvas, const struct top_model *model)
{
	const struct top_snapshot *snapshot = &model->snapshot;
	const struct top_event *event = model->event;
	const double seconds = (double)snapshot->length / OP_SEC;

	top_write(canvas, TOP_STRONG, event ? event->name : model->event_name);
	if (!event)
		return;

	const uint64_t samples = event->total.samples, lost = event->lost + snapshot->other_losses;

	if (snapshot->events.count > 1)
		top_print(canvas, TOP_PLAIN, " (%td of %zu)", event - snapshot->events.at + 1,
			  snapshot->events.count);
	top_print(canvas, TOP_PLAIN, "  last %.1f s  ", seconds);
	if (samples && canvas->width >= FITS_COUNT)
		top_print(canvas, TOP_PLAIN, "%" PRIu64 " samples  ", samples);
	if (samples && seconds > 0)
		top_print(canvas, TOP_PLAIN, "%.0f/s  ", (double)samples / seconds);
	top_print(canvas, lost ? TOP_WARNING : TOP_PLAIN, "%" PRIu64 " lost", lost);
	if (lost)
		top_print(canvas, TOP_WARNING, " (%.1f%%)", pp_percent(lost, lost + samples));
	if (snapshot->nr_damaged)
		top_write(canvas, TOP_WARNING, "  damaged files; see opreport");
}

static const char *step_name(const struct top_level *level)
{
	return *level->name ? level->name : op_basename(level->app);
}

/* "Callers of leaf < caller in app". The middle of a long chain gives way. */
static void draw_chain(struct top_canvas *canvas, const struct top_model *model)
{
	const struct top_level *first = model->levels.at + !model->skips_apps;
	const struct top_level *last = top_level(model) - 1;

	top_write(canvas, TOP_PLAIN, "Callers of ");
	for (const struct top_level *level = first; level <= last; level++) {
		if (level > first)
			top_write(canvas, TOP_PLAIN, " < ");
		if (level > first && level < last - 1) {
			top_write(canvas, TOP_PLAIN, "...");
			level = last - 2;
			continue;
		}
		top_write_until(canvas, TOP_STRONG, step_name(level),
				canvas->x + canvas->width / (first == last ? 2 : 4));
	}
	top_print(canvas, TOP_PLAIN, " in %s", op_basename(last->app));
}

static void draw_share(struct top_canvas *canvas, const struct top_model *model,
		       const struct top_list *list)
{
	if (model->event)
		top_print(canvas, TOP_PLAIN, ", %.1f%% of all",
			  pp_percent(list->total.weight, model->event->total.weight));
}

static void draw_symbols_of(struct top_canvas *canvas, const char *app)
{
	top_write(canvas, TOP_PLAIN, "Symbols of ");
	top_write(canvas, TOP_STRONG, op_basename(app));
}

static void draw_place(struct top_canvas *canvas, const struct top_model *model)
{
	if (model->list.kind == TOP_CALLERS)
		draw_chain(canvas, model);
	else if (model->levels.count > 1)
		draw_symbols_of(canvas, model->levels.at[0].app);
	else
		top_write(canvas, TOP_PLAIN, model->skips_apps ? "All symbols" : "Applications");
	if (model->levels.count > 1)
		draw_share(canvas, model, &model->list);
	if (*top_level(model)->filter)
		top_print(canvas, TOP_WARNING, "  [filter: %s]", top_level(model)->filter);
}

/* NULL if there are rows to show. */
static const char *why_empty(const struct top_model *model)
{
	const struct top_list *list = &model->list;

	if (!model->event && model->snapshot.events.count)
		return "This event has no recent samples, but others have.";
	if (!list->count)
		return pp_amount_any(list->total) ? "Nothing matches the filter."
						  : "No recent samples.";
	if (list->kind != TOP_CALLERS)
		return NULL;
	op_table_each(struct pp_node, node, &model->snapshot.nodes)
		if (node->parent)
			return NULL;
	return "No call stacks are recorded; use 'optop -g' or 'opcontrol --callgraph'.";
}

static void draw_list(struct top_canvas *canvas, const struct top_model *model,
		      struct top_table table)
{
	const char *why = why_empty(model);

	table.list = &model->list;
	table.event = model->event;
	if (why) {
		top_print(canvas, TOP_FAINT, "  %s", why);
		top_end_line(canvas);
	} else {
		top_draw_table(canvas, &table);
	}
}

static void skip_to(struct top_canvas *canvas, size_t y)
{
	while (canvas->y < y)
		top_end_line(canvas);
}

static void draw_preview(struct top_canvas *canvas, const struct top_model *model, size_t end)
{
	top_end_line(canvas);
	draw_symbols_of(canvas, model->list.at[model->cursor].app);
	draw_share(canvas, model, &model->preview);
	top_end_line(canvas);
	top_draw_table(canvas, &(struct top_table){ .list = &model->preview,
						    .event = model->event,
						    .room = end - canvas->y - 1,
						    .cursor = SIZE_MAX });
}

static void draw_body(struct top_canvas *canvas, const struct top_model *model,
		      struct top_scroll *scroll, size_t end)
{
	const bool has_preview = model->preview.count && canvas->height >= FITS_PREVIEW;
	const size_t count = model->list.count, top = canvas->y + 1;
	const size_t lines = end > top ? end - top : 1;
	const size_t room = has_preview ? lines * 2 / 5 : lines;

	scroll->room = room;
	scroll->first = OP_MIN(scroll->first, count - OP_MIN(count, room));
	scroll->first = OP_MIN(scroll->first, model->cursor);
	if (model->cursor >= scroll->first + room)
		scroll->first = model->cursor + 1 - room;
	draw_list(canvas, model,
		  (struct top_table){
			  .first = scroll->first, .room = room, .cursor = model->cursor });
	if (has_preview) {
		skip_to(canvas, top + room);
		draw_preview(canvas, model, end);
	}
}

static void draw_help(struct top_canvas *canvas, size_t end)
{
	for (size_t i = 0; i < OP_COUNT_OF(key_help) && canvas->y < end; i++) {
		top_print(canvas, TOP_STRONG, "  %-15s", key_help[i].keys);
		top_write(canvas, TOP_PLAIN, key_help[i].meaning);
		top_end_line(canvas);
	}
}

static void draw_footer(struct top_canvas *canvas, const struct top_model *model)
{
	if (model->is_typing) {
		top_print(canvas, TOP_STRONG, "/%s", top_level(model)->filter);
		top_write(canvas, TOP_CURSOR, " ");
		top_write(canvas, TOP_FAINT, "  Enter keeps it, Esc clears it");
		return;
	}
	if (*model->problem) {
		top_write(canvas, TOP_WARNING, model->problem);
		return;
	}
	for (const struct key_help *help = key_help; help->key; help++) {
		if (canvas->x + strlen(help->key) + 1 + strlen(help->brief) > canvas->width)
			return;
		top_write(canvas, TOP_STRONG, help->key);
		top_print(canvas, TOP_FAINT, " %s", help->brief);
		top_pad(canvas, TOP_PLAIN, canvas->x + 2);
	}
}

void top_draw_screen(struct top_canvas *canvas, const struct top_model *model,
		     struct top_scroll *scroll)
{
	const size_t end = canvas->height - (canvas->height >= FITS_FOOTER);

	draw_title(canvas, model);
	top_end_line(canvas);
	if (canvas->height >= FITS_HEADER) {
		draw_summary(canvas, model);
		skip_to(canvas, canvas->y + 1 + (canvas->height >= FITS_PREVIEW));
		if (!model->shows_help)
			draw_place(canvas, model);
		top_end_line(canvas);
	}
	if (model->shows_help)
		draw_help(canvas, end);
	else
		draw_body(canvas, model, scroll, end);
	skip_to(canvas, end);
	draw_footer(canvas, model);
}

static void put_plain(struct top_canvas *canvas, enum top_style style, const char *text)
{
	(void)canvas;
	(void)style;
	fputs(text, stdout);
}

static void end_plain_line(struct top_canvas *canvas)
{
	(void)canvas;
	putchar('\n');
}

int top_print_frame(struct top_model *model, size_t limit)
{
	const struct top_table table = { .room = limit, .cursor = SIZE_MAX, .is_plain = true };
	struct top_canvas canvas = {
		.width = SIZE_MAX, .height = SIZE_MAX, .put = put_plain, .end_line = end_plain_line
	};

	draw_title(&canvas, model);
	top_end_line(&canvas);
	draw_summary(&canvas, model);
	top_end_line(&canvas);
	draw_list(&canvas, model, table);
	top_end_line(&canvas);
	if (model->skips_apps || !model->event)
		return 0;
	model->skips_apps = true;

	const int rc = top_model_update(model);

	model->skips_apps = false;
	if (rc == 0)
		draw_list(&canvas, model, table);
	top_end_line(&canvas);
	return rc;
}
