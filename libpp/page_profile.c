/* Fills a page from one selection: its stacks, and their weights over time. */
#include "libpp/page.h"

/* Neighbouring buckets are joined until there are no more than these, or they are few. */
#define MAX_BUCKETS 1024
#define MAX_SLICES 500000
#define FEW_BUCKETS 8

/* The frame of a node of the paths, under one program. Node 0 is the program itself. */
struct graft {
	uint32_t app, node;

	uint32_t frame;
};

struct builder {
	struct pp_page *page;
	struct op_table grafts;
	OP_VEC(uint32_t) pending; /* nodes on the way up to one that has a frame */
	uint32_t *bucket_of;	  /* by commit */
	size_t nr_slices;
	struct op_error *err;
};

static void drop_builder(struct builder *builder)
{
	op_table_free(&builder->grafts);
	op_vec_free(&builder->pending);
	free(builder->bucket_of);
}

struct dated {
	struct pp_page_bucket time;
	size_t commit;
};

static int earliest_first(const void *a, const void *b)
{
	const struct dated *x = a, *y = b;

	return OP_COMPARE(x->time.start, y->time.start) ?: OP_COMPARE(y->time.end, x->time.end);
}

/* The wall clock is read anew for each window, so neighbours may overlap by a little. */
static int add_window(struct pp_page *page, struct pp_page_bucket time)
{
	struct pp_page_bucket *last =
		page->buckets.count ? &page->buckets.at[page->buckets.count - 1] : NULL;

	if (last && time.start + (time.end - time.start) / 2 <= last->end) {
		last->end = OP_MAX(last->end, time.end);
		return 0;
	}
	time.start = OP_MAX(time.start, last ? last->end : 0);
	time.end = OP_MAX(time.end, time.start + 1);
	return op_vec_push(&page->buckets, time);
}

static int add_slice(struct op_table *slices, uint32_t bucket, uint32_t stack,
		     struct pp_amount amount)
{
	struct pp_page_slice *slice =
		op_table_get(slices, &(struct pp_page_slice){ .bucket = bucket, .stack = stack });

	if (!slice)
		return -ENOMEM;
	pp_amount_add(&slice->amount, amount.samples, amount.weight);
	return 0;
}

static int join_slices(struct pp_page_event *event)
{
	OP_AUTO(op_table_free) struct op_table fine = event->slices;

	event->slices = OP_MAP(struct pp_page_slice, amount);
	op_table_each(struct pp_page_slice, slice, &fine)
		if (add_slice(&event->slices, slice->bucket / 2, slice->stack, slice->amount) < 0)
			return -ENOMEM;
	return 0;
}

static int join_buckets(struct builder *builder)
{
	struct pp_page *page = builder->page;
	struct pp_page_bucket *buckets = page->buckets.at;

	for (size_t i = 0; i < page->buckets.count; i++)
		buckets[i / 2] =
			(struct pp_page_bucket){ buckets[i % 2 ? i / 2 : i].start, buckets[i].end };
	page->buckets.count = (page->buckets.count + 1) / 2;
	page->is_summarised = true;
	for (size_t i = 0; i < page->selection->reader->commits.count; i++)
		builder->bucket_of[i] /= 2;
	builder->nr_slices = 0;
	op_vec_each(event, &page->events) {
		if (join_slices(event) < 0)
			return -ENOMEM;
		builder->nr_slices += event->slices.count;
	}
	return 0;
}

static int keep_bounds(struct builder *builder)
{
	const struct pp_page *page = builder->page;

	while (page->buckets.count > MAX_BUCKETS ||
	       (builder->nr_slices > MAX_SLICES && page->buckets.count > FEW_BUCKETS))
		if (join_buckets(builder) < 0)
			return -ENOMEM;
	return 0;
}

static int divide_time(struct builder *builder)
{
	struct pp_page *page = builder->page;
	const struct opdb_reader *reader = page->selection->reader;
	OP_AUTO_FREE OP_VEC(struct dated) windows = { 0 };

	builder->bucket_of = calloc(reader->commits.count + 1, sizeof(*builder->bucket_of));
	if (!builder->bucket_of)
		return -ENOMEM;
	for (size_t i = 0; i < reader->commits.count; i++) {
		const struct opdb_window *window = &reader->commits.at[i].window;
		const struct dated dated = { { opdb_wall_start(window), window->wall_end }, i };

		if (page->selection->commits[i] && op_vec_push(&windows, dated) < 0)
			return -ENOMEM;
	}
	op_vec_sort(&windows, earliest_first);
	op_vec_each(window, &windows) {
		if (add_window(page, window->time) < 0)
			return -ENOMEM;
		builder->bucket_of[window->commit] = (uint32_t)page->buckets.count - 1;
	}
	return keep_bounds(builder);
}

static int function_of(struct pp_page *page, uint32_t app, uint32_t node)
{
	const struct pp_selection *selection = page->selection;

	if (!node)
		return pp_page_add_program(
			page, app, pp_shown_app(selection->options, pp_text(selection, app)),
			pp_text(selection, app));

	const uint32_t id = pp_node(&page->paths, node)->function;
	const struct pp_symbol *symbol = pp_symbol(&page->symbols, id);

	if (pp_page_find(page, id) != PP_NONE)
		return (int)pp_page_find(page, id);

	const int function =
		pp_page_add_function(page, id, symbol->label, selection,
				     opdb_image(selection->catalog, (uint32_t)symbol->image));

	if (function >= 0)
		pp_page_function(page, (uint32_t)function)->is_inlined = symbol->inlined;
	return function;
}

/* Gives the frame, or -ENOMEM. */
static int frame_of(struct builder *builder, uint32_t app, uint32_t leaf)
{
	struct pp_page *page = builder->page;
	struct graft key = { .app = app, .node = leaf };
	struct graft *graft;

	while (!(graft = op_table_find(&builder->grafts, &key))) {
		if (op_vec_push(&builder->pending, key.node) < 0)
			return -ENOMEM;
		if (!key.node)
			break;
		key.node = pp_node(&page->paths, key.node)->parent;
	}

	uint32_t frame = graft ? graft->frame : PP_NONE;

	while (builder->pending.count) {
		key.node = builder->pending.at[--builder->pending.count];

		const int function = function_of(page, app, key.node);
		const struct pp_page_frame child = { frame, (uint32_t)function, 0 };

		graft = function < 0 ? NULL : op_table_get(&builder->grafts, &key);
		if (!graft || op_vec_push(&page->frames, child) < 0)
			return -ENOMEM;
		frame = graft->frame = (uint32_t)page->frames.count - 1;
	}
	return (int)frame;
}

/* To the last of the events. */
static int place_count(struct builder *builder, const struct opdb_count *count)
{
	struct pp_page *page = builder->page;
	struct pp_page_event *event = &page->events.at[page->events.count - 1];
	const struct pp_amount amount = { count->samples, count->weight };
	const int symbol = pp_symbols_innermost(&page->symbols, count->image, count->offset);

	if (symbol < 0 || !pp_symbol(&page->symbols, (uint32_t)symbol)->wanted)
		return OP_MIN(symbol, 0);

	const uint32_t app = pp_app_of(page->selection, count->context);
	const int leaf = pp_paths_add(&page->paths, count);
	const int frame = leaf < 0 ? leaf : frame_of(builder, app, (uint32_t)leaf);
	const int stack = frame < 0 ? frame : pp_page_add_stack(event, (uint32_t)frame, amount);
	const uint32_t before = event->slices.count;

	if (stack < 0 || !page->buckets.count || pp_page_counted(event)->is_net)
		return OP_MIN(stack, 0);
	if (add_slice(&event->slices, builder->bucket_of[page->selection->commit_read],
		      (uint32_t)stack, amount) < 0)
		return -ENOMEM;
	builder->nr_slices += event->slices.count - before;
	return keep_bounds(builder);
}

static int add_count(void *arg, const struct opdb_count *count)
{
	struct builder *builder = arg;

	return place_count(builder, count) < 0 ? op_nomem(builder->err) : 0;
}

static int add_event(struct builder *builder, uint32_t index)
{
	struct pp_page *page = builder->page;

	if (op_vec_push(&page->events, pp_page_new_event(page->selection, index)) < 0)
		return op_nomem(builder->err);
	if (pp_each_count(page->selection, index, add_count, builder, builder->err) < 0)
		return op_failure(builder->err->code);

	struct pp_page_event *event = &page->events.at[page->events.count - 1];

	pp_page_take_cuts(event, &page->paths.cuts);
	page->events.count -= !event->stacks.count;
	return 0;
}

static int by_bucket(const void *a, const void *b)
{
	const struct pp_page_slice *x = a, *y = b;

	return OP_COMPARE(x->bucket, y->bucket) ?: OP_COMPARE(x->stack, y->stack);
}

int pp_page_build(struct pp_page *page, struct pp_selection *selection, bool still,
		  struct op_error *err)
{
	OP_AUTO(drop_builder)
	struct builder builder = { page, OP_MAP(struct graft, frame), .err = err };

	*page = (struct pp_page){
		.selection = selection,
		.functions = OP_MAP(struct pp_page_function, name),
		.origin = selection->window.start / OP_MSEC * OP_MSEC,
	};
	if (pp_symbols_init(&page->symbols, selection, err) < 0 ||
	    pp_paths_init(&page->paths, &page->symbols, false, err) < 0)
		return op_failure(err->code);
	if (!still && divide_time(&builder) < 0)
		return op_nomem(err);
	for (uint32_t i = 0; i < selection->events.count && !(still && page->events.count); i++)
		if (add_event(&builder, i) < 0)
			return op_failure(err->code);
	op_vec_each(event, &page->events)
		if (event->slices.count)
			qsort(event->slices.entries, event->slices.count, event->slices.entry_size,
			      by_bucket);
	pp_cuts_finish(&page->paths.cuts);
	return 0;
}
