/* The memory view: what each tag holds, or how that changed between two times. */
#include <inttypes.h>

#include <opscope/text.h>

#include "totals.h"
#include "view.h"

enum column {
	POOL,
	TAG,
	LARGEST,
	ACTIVE_BYTES,
	PEAK_BYTES,
	LIFETIME_BYTES,
	ACTIVE_COUNT,
	PEAK_COUNT,
	LIFETIME_COUNT,
	PEAK_IS,
	APP,
	NR_COLUMNS
};

static const struct opd_field columns[NR_COLUMNS] = {
	[POOL] = { "pool", OPD_TEXT, NULL },
	[TAG] = { "tag", OPD_TEXT, NULL },
	[LARGEST] = { "largest", OPD_UINT, "bytes" },
	[ACTIVE_BYTES] = { "active_bytes", OPD_INT, "bytes" },
	[PEAK_BYTES] = { "peak_bytes", OPD_UINT, "bytes" },
	[LIFETIME_BYTES] = { "lifetime_bytes", OPD_UINT, "bytes" },
	[ACTIVE_COUNT] = { "active_count", OPD_INT, NULL },
	[PEAK_COUNT] = { "peak_count", OPD_UINT, NULL },
	[LIFETIME_COUNT] = { "lifetime_count", OPD_UINT, NULL },
	[PEAK_IS] = { "peak_is", OPD_TEXT, NULL },
	[APP] = { "app", OPD_TEXT, "path" },
};

const char *mem_tag_name(char name[MEM_TAG_NAME_SIZE], const struct opd_report *report,
			 const char *text, const struct opd_frame *frame)
{
	if (*text || !*frame->label)
		return *text ? text : "[unknown]";
	if (report->grain == OPD_BY_INSTRUCTION && frame->symbol && frame->symbol_offset)
		snprintf(name, MEM_TAG_NAME_SIZE, "%.900s+0x%" PRIx64, frame->label,
			 frame->symbol_offset);
	else if (frame->source)
		snprintf(name, MEM_TAG_NAME_SIZE, "%.500s %.500s", frame->label, frame->source);
	else
		return frame->label;
	return name;
}

/* What was never freed is active still, even if its process has ended. */
static void count_left_as_active(struct mem_figures *figures)
{
	figures->of[MEM_TAG_ACTIVE_BYTES] += figures->of[MEM_TAG_LEFT_BYTES];
	figures->of[MEM_TAG_ACTIVE_COUNT] += figures->of[MEM_TAG_LEFT_COUNT];
}

static int compare_tags(const void *first, const void *second)
{
	const struct mem_total *a = first, *b = second;
	const int64_t x = mem_total_level(a, MEM_TAG_ACTIVE_BYTES).i;
	const int64_t y = mem_total_level(b, MEM_TAG_ACTIVE_BYTES).i;

	return OP_COMPARE(y, x)
		       ?: OP_COMPARE(b->after.of[MEM_TAG_PEAK_BYTES], a->after.of[MEM_TAG_PEAK_BYTES])
		       ?: strcmp(a->pool, b->pool)
		       ?: strcmp(a->tag, b->tag)
		       ?: strcmp(a->frame.label, b->frame.label);
}

static bool is_shown(const struct mem_books *books, const struct mem_total *tag)
{
	bool has_changed = !books->query.is_delta;

	for (size_t field = MEM_TAG_LARGEST; field <= MEM_TAG_LIFETIME_COUNT; field++)
		has_changed |= tag->before.of[field] != tag->after.of[field];
	return has_changed &&
	       mem_level_reaches(mem_total_level(tag, MEM_TAG_ACTIVE_BYTES),
				 books->query.min_bytes) &&
	       mem_level_reaches(mem_total_level(tag, MEM_TAG_ACTIVE_COUNT),
				 books->query.min_count);
}

static int add_tag(const struct mem_books *books, const struct mem_total *tag)
{
	/* A source may know bytes but not calls. */
	const bool knows_bytes = strcmp(tag->basis, MEM_POLLED) != 0;
	const bool knows_count = knows_bytes && (tag->after.of[MEM_TAG_LIFETIME_COUNT] ||
						 !tag->after.of[MEM_TAG_LIFETIME_BYTES]);
	char name[MEM_TAG_NAME_SIZE];
	const union opd_value row[NR_COLUMNS] = {
		[POOL].text = tag->pool,
		[TAG].text = mem_tag_name(name, books->report, tag->tag, &tag->frame),
		[LARGEST] = mem_total_figure(books, tag, MEM_TAG_LARGEST),
		[ACTIVE_BYTES] = mem_total_level(tag, MEM_TAG_ACTIVE_BYTES),
		[PEAK_BYTES] = mem_total_figure(books, tag, MEM_TAG_PEAK_BYTES),
		[LIFETIME_BYTES] = knows_bytes
					   ? mem_total_figure(books, tag, MEM_TAG_LIFETIME_BYTES)
					   : OPD_NO_VALUE,
		[ACTIVE_COUNT] = mem_total_level(tag, MEM_TAG_ACTIVE_COUNT),
		[PEAK_COUNT] = mem_total_figure(books, tag, MEM_TAG_PEAK_COUNT),
		[LIFETIME_COUNT] = knows_count
					   ? mem_total_figure(books, tag, MEM_TAG_LIFETIME_COUNT)
					   : OPD_NO_VALUE,
		[PEAK_IS].text = mem_total_peak_is(tag),
		[APP].text = tag->app,
	};

	return books->report->add_row(books->report, row, books->err);
}

static void explain(struct opd_report *report, uint64_t left, bool has_bound)
{
	char size[OP_SIZE_TEXT];

	if (left)
		report->note(report,
			     "Active bytes include %s that processes still held when they ended.",
			     op_format_size(size, left));
	if (has_bound)
		report->note(report,
			     "A peak that is 'at most' is the sum of several call sites' or "
			     "threads' peaks. -d tells call sites apart.");
}

static int show_memory(struct opd_report *report, struct op_error *err)
{
	OP_AUTO(mem_books_free) struct mem_books books = { 0 };
	OP_AUTO(op_table_free) struct op_table tags = { 0 };
	uint64_t left = 0;
	bool has_bound = false;

	if (mem_books_open(&books, report, err) < 0 || mem_totals_of_tags(&books, &tags) < 0 ||
	    report->set_columns(report, columns, NR_COLUMNS, err) < 0)
		return op_failure(err->code);
	mem_books_note_times(&books, "Changes");
	if (mem_note_pools(&books) < 0)
		return op_failure(err->code);
	op_table_each(struct mem_total, tag, &tags) {
		count_left_as_active(&tag->before);
		count_left_as_active(&tag->after);
	}
	if (tags.count)
		qsort(tags.entries, tags.count, tags.entry_size, compare_tags);
	op_table_each(struct mem_total, tag, &tags) {
		if (!is_shown(&books, tag))
			continue;
		if (add_tag(&books, tag) < 0)
			return op_failure(err->code);
		left += mem_total_level(tag, MEM_TAG_LEFT_BYTES).u;
		has_bound |= tag->is_bound;
	}
	explain(report, left, has_bound);
	return 0;
}

const struct opd_ext_view mem_memory_view = {
	.size = sizeof(mem_memory_view),
	.name = "memory",
	.description = "The memory that each tag holds",
	.run = show_memory,
	.arguments = MEM_ARGUMENTS,
	.headline = "Largest allocator",
	.headline_value = "lifetime_bytes",
	.headline_subject = "tag",
	.headline_context = "pool",
};
