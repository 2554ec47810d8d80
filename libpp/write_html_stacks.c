/* The long lists of the page's data: functions, frames, events, time and a comparison's marks. */
#include <inttypes.h>

#include "libpp/write_html.h"

static const char *const kind_names[PP_NR_CODE_KINDS] = {
	[PP_PROGRAM_CODE] = "program", [PP_USER_CODE] = "user",
	[PP_LIBRARY_CODE] = "library", [PP_KERNEL_CODE] = "kernel",
	[PP_JIT_CODE] = "jit",	       [PP_NAMED_CODE] = "named",
	[PP_UNKNOWN_CODE] = "unknown", [PP_TRUNCATED_CODE] = "truncated",
};

static void put_string(FILE *out, size_t index, const char *text)
{
	if (index)
		putc_unlocked(',', out);
	pp_json_string(out, text);
}

static void put_flag(FILE *out, const char *key, bool flag)
{
	fprintf(out, ",\"%s\":%s", key, flag ? "true" : "false");
}

static void put_names(FILE *out, const struct pp_page *page)
{
	fputs(",\n\"images\":[", out);
	for (uint32_t id = 0; id < op_pool_count(&page->images); id++)
		put_string(out, id, op_pool_text(&page->images, id));
	fputs("],\n\"functions\":{\"name\":[", out);
	for (uint32_t id = 0; id < page->functions.count; id++)
		put_string(out, id, pp_page_function(page, id)->name);
	fputs("],\"kinds\":[", out);
	for (size_t kind = 0; kind < PP_NR_CODE_KINDS; kind++)
		put_string(out, kind, kind_names[kind]);
	fputs("],\"inlined\":[", out);
	for (uint32_t id = 0, count = 0; id < page->functions.count; id++)
		if (pp_page_function(page, id)->is_inlined)
			pp_html_item(out, count++, id);
	fputc(']', out);
}

/* A list of one member of each of some structs. */
struct column {
	const void *first;
	size_t count, stride, offset, size;
};

#define COLUMN(type, member, first, count)                                    \
	((struct column){ first, count, sizeof(type), offsetof(type, member), \
			  sizeof(((type *)0)->member) })
#define TABLE_COLUMN(type, member, table) COLUMN(type, member, (table)->entries, (table)->count)
#define FRAME_COLUMN(member, page) \
	COLUMN(struct pp_page_frame, member, (page)->frames.at, (page)->frames.count)

static uint64_t cell_of(struct column column, size_t index)
{
	const void *at = (const char *)column.first + index * column.stride + column.offset;

	if (column.size == sizeof(uint8_t))
		return *(const uint8_t *)at;
	return column.size == sizeof(uint32_t) ? *(const uint32_t *)at : *(const uint64_t *)at;
}

static void put_column(FILE *out, const char *lead, struct column column)
{
	fprintf(out, "%s:[", lead);
	for (size_t i = 0; i < column.count; i++)
		pp_html_item(out, i, cell_of(column, i));
	fputc(']', out);
}

static void put_forest(FILE *out, const struct pp_page *page)
{
	put_names(out, page);
	put_column(out, ",\"image\"",
		   TABLE_COLUMN(struct pp_page_function, image, &page->functions));
	put_column(out, ",\"kind\"", TABLE_COLUMN(struct pp_page_function, kind, &page->functions));
	fputs("},\n\"frames\":{\"up\":[", out);
	for (size_t i = 0; i < page->frames.count; i++) {
		const uint32_t parent = page->frames.at[i].parent;

		pp_html_item(out, i, parent == PP_NONE ? 0 : i - parent);
	}
	put_column(out, "],\n\"fn\"", FRAME_COLUMN(function, page));
	fputc('}', out);
}

/* For each bucket, its weight or else its first slice. */
static void put_buckets(FILE *out, const struct pp_page *page, const struct op_table *slices,
			bool weighs)
{
	uint32_t next = 0;

	for (size_t bucket = 0; bucket < page->buckets.count + !weighs; bucket++) {
		const uint32_t first = next;
		uint64_t weight = 0;

		for (; next < slices->count; next++) {
			const struct pp_page_slice *slice = op_table_at(slices, next);

			if (slice->bucket != bucket)
				break;
			weight += slice->amount.weight;
		}
		pp_html_item(out, bucket, weighs ? weight : first);
	}
}

static void put_slices(FILE *out, const struct pp_page *page, const struct op_table *slices)
{
	if (!slices->count) {
		fputs(",\"load\":null,\"slices\":null", out);
		return;
	}
	fputs(",\n\"load\":[", out);
	put_buckets(out, page, slices, true);
	fputs("],\"slices\":{\"first\":[", out);
	put_buckets(out, page, slices, false);
	put_column(out, "],\"stack\"", TABLE_COLUMN(struct pp_page_slice, stack, slices));
	put_column(out, ",\"samples\"", TABLE_COLUMN(struct pp_page_slice, amount.samples, slices));
	put_column(out, ",\"weight\"", TABLE_COLUMN(struct pp_page_slice, amount.weight, slices));
	fputc('}', out);
}

/* Events of one name get a number, and their descriptions say how they differ. */
static void put_event_name(FILE *out, const struct pp_page *page, const struct pp_page_event *event)
{
	const struct pp_event *counted = pp_page_counted(event);
	const bool has_mask = !pp_same_mask(counted->mask, "0");
	size_t place = 1, twins = 0;
	char text[1024];

	op_vec_each(other, &page->events) {
		const bool is_twin = !page->comparison && other != event &&
				     pp_page_counted(other)->name == counted->name;

		twins += is_twin;
		place += is_twin && other < event;
	}
	snprintf(text, sizeof(text), "%.900s #%zu", counted->name, place);
	fputs("{\"name\":", out);
	pp_json_string(out, place > 1 ? text : counted->name);
	snprintf(text, sizeof(text), "%.700s%s%.200s%s%s", counted->description,
		 twins && has_mask ? ", mask " : "", twins && has_mask ? counted->mask : "",
		 twins && counted->flags == OPDB_EVENT_USER ? ", in user mode" : "",
		 twins && counted->flags == OPDB_EVENT_KERNEL ? ", in kernel mode" : "");
	pp_html_text(out, "description", text);
}

static void put_event(const struct pp_html *html, const struct pp_page_event *event, size_t side)
{
	const struct pp_event *counted = pp_page_counted(event);
	const struct op_table *stacks = &event->stacks;
	FILE *out = html->out;

	put_event_name(out, html->page, event);
	pp_html_text(out, "unit", counted->unit);
	put_flag(out, "detail", counted->is_detail);
	put_flag(out, "mean", counted->has_mean);
	put_flag(out, "net", counted->is_net);
	put_flag(out, "callers", event->has_callers);
	fprintf(out,
		",\"samples\":%" PRIu64 ",\"weight\":%" PRIu64 ",\"lost\":%" PRIu64
		",\"truncated\":%" PRIu64,
		event->total.samples, event->total.weight,
		pp_lost_samples(html->writers[side].losses, event->selection, event->index),
		event->truncated);
	fprintf(out, ",\"lost_of_any\":%" PRIu64,
		pp_lost_samples(html->writers[side].losses, event->selection, PP_NONE));
	put_column(out, ",\n\"stacks\":{\"frame\"",
		   TABLE_COLUMN(struct pp_page_stack, frame, stacks));
	put_column(out, ",\"samples\"", TABLE_COLUMN(struct pp_page_stack, amount.samples, stacks));
	put_column(out, ",\"weight\"", TABLE_COLUMN(struct pp_page_stack, amount.weight, stacks));
	fputc('}', out);
	put_slices(out, html->page, &event->slices);
	fputc('}', out);
}

static void put_time(FILE *out, const struct pp_page *page)
{
	fprintf(out, "{\"origin\":%" PRIu64 ",\"start\":[", page->origin / OP_MSEC);
	for (size_t i = 0; i < page->buckets.count; i++)
		pp_html_item(out, i, page->buckets.at[i].start - page->origin);
	fputs("],\"end\":[", out);
	for (size_t i = 0; i < page->buckets.count; i++)
		pp_html_item(out, i, page->buckets.at[i].end - page->origin);
	fputc(']', out);
	put_flag(out, "summarised", page->is_summarised);
	fputc('}', out);
}

static void put_marks(FILE *out, const char *key, struct column marks)
{
	fprintf(out, ",\"%s\":{\"id\":[", key);
	for (size_t i = 0, count = 0; i < marks.count; i++)
		if (cell_of(marks, i))
			pp_html_item(out, count++, i);
	fputs("],\"mark\":[", out);
	for (size_t i = 0, count = 0; i < marks.count; i++)
		if (cell_of(marks, i))
			pp_html_item(out, count++, cell_of(marks, i));
	fputs("]}", out);
}

static void put_comparison(const struct pp_html *html)
{
	const struct pp_page *page = html->page;
	const struct pp_comparison *comparison = page->comparison;
	char name[PP_PAGE_TITLE];
	FILE *out = html->out;

	fputs("{\"names\":[", out);
	for (size_t side = 0; side < PP_NR_SIDES; side++)
		put_string(out, side, pp_page_side_name(page, side, name));
	fprintf(out, "],\"scale\":%.17g,\"mark\":%d", comparison->scale,
		pp_page_mark(&comparison->total));
	put_flag(out, "perSecond", comparison->per_second);
	put_marks(out, "frames", FRAME_COLUMN(mark, page));
	put_marks(out, "functions", TABLE_COLUMN(struct pp_page_function, mark, &page->functions));
	fputs(",\n\"old\":", out);
	put_event(html, &page->old, PP_OLD);
	fputc('}', out);
}

void pp_html_stacks(const struct pp_html *html)
{
	const struct pp_page *page = html->page;
	FILE *out = html->out;

	put_forest(out, page);
	fputs(",\n\"events\":[", out);
	op_vec_each(event, &page->events) {
		fputs(event == page->events.at ? "" : ",\n", out);
		put_event(html, event, page->comparison ? PP_NEW : 0);
	}
	fputs(page->comparison ? "],\n\"time\":null,\"comparison\":"
			       : "],\n\"comparison\":null,\"time\":",
	      out);
	if (page->comparison)
		put_comparison(html);
	else
		put_time(out, page);
}
