#include "utils/top/model.h"

#include <opscope/file.h>
#include <opscope/text.h>

struct sum {
	uint32_t app;
	struct top_function function;
	uint32_t zero; /* in place of padding */

	struct pp_amount amount;
};

/* The stacks that a list is made of: those of an application that end in some calls. */
struct query {
	OP_VEC(struct top_function) path; /* innermost first */
	enum top_kind kind;
	uint32_t app; /* or PP_NONE for all */
	const char *filter;
};

static void drop_query(struct query *query)
{
	op_vec_free(&query->path);
}

/* A text that the snapshot lacks gets an id that nothing has. */
static uint32_t id_of(const struct top_snapshot *snapshot, const char *text)
{
	const int id = op_pool_find(&snapshot->strings, text);

	return id < 0 ? PP_NONE - 1 : (uint32_t)id;
}

static struct top_function function_at(const struct top_snapshot *snapshot, uint32_t node)
{
	return node ? snapshot->functions.at[top_node(snapshot, node)->function]
		    : (struct top_function){ 0 };
}

static bool is_in(const struct top_snapshot *snapshot, uint32_t node, struct top_function function)
{
	const struct top_function found = function_at(snapshot, node);

	return node && found.name == function.name && found.image == function.image;
}

/* Moves *node out past the query's path, if it matches. Direct recursion counts as one call. */
static bool follow(const struct top_snapshot *snapshot, const struct query *query, uint32_t *node)
{
	op_vec_each(function, &query->path) {
		if (!is_in(snapshot, *node, *function))
			return false;
		while (is_in(snapshot, *node, *function))
			*node = top_node(snapshot, *node)->parent;
	}
	return true;
}

static int sum_stacks(struct op_table *sums, const struct top_model *model,
		      const struct query *query)
{
	const struct top_snapshot *snapshot = &model->snapshot;

	op_table_each(struct top_stack, stack, &snapshot->stacks) {
		struct sum key = { .app = stack->app };
		uint32_t node = stack->leaf;

		if (&snapshot->events.at[stack->event] != model->event ||
		    (query->app != PP_NONE && stack->app != query->app) ||
		    !follow(snapshot, query, &node))
			continue;
		if (query->kind != TOP_APPS)
			key.function = function_at(snapshot, node);

		struct sum *sum = op_table_get(sums, &key);

		if (!sum)
			return -ENOMEM;
		pp_amount_add(&sum->amount, stack->amount.samples, stack->amount.weight);
	}
	return 0;
}

static int compare_rows(const void *a, const void *b)
{
	const struct top_row *x = a, *y = b;

	return OP_COMPARE(y->amount.weight, x->amount.weight) ?: strcmp(x->name, y->name)
		       ?: strcmp(x->app, y->app) ?: strcmp(x->image, y->image);
}

/* It looks at what the list shows. */
static bool passes(const struct top_list *list, const struct top_row *row, const char *filter)
{
	if (list->kind == TOP_APPS)
		return strcasestr(row->app, filter);
	return strcasestr(row->name, filter) || strcasestr(op_basename(row->image), filter) ||
	       (list->has_many_apps && strcasestr(op_basename(row->app), filter));
}

static int fill(struct top_list *list, const struct top_model *model, const struct query *query)
{
	OP_AUTO(op_table_free) struct op_table sums = OP_MAP(struct sum, amount);
	const struct op_pool *strings = &model->snapshot.strings;

	list->kind = query->kind;
	list->has_many_apps = query->app == PP_NONE;
	list->total = (struct pp_amount){ 0 };
	if (sum_stacks(&sums, model, query) < 0)
		return -ENOMEM;
	op_table_each(struct sum, sum, &sums) {
		const struct top_row row = {
			.app = op_pool_text(strings, sum->app),
			.name = op_pool_text(strings, sum->function.name),
			.image = op_pool_text(strings, sum->function.image),
			.amount = sum->amount,
		};

		pp_amount_add(&list->total, row.amount.samples, row.amount.weight);
		if (passes(list, &row, query->filter) && op_vec_push(list, row) < 0)
			return -ENOMEM;
	}
	op_vec_sort(list, compare_rows);
	return 0;
}

static int fill_list(struct top_model *model)
{
	const struct top_snapshot *snapshot = &model->snapshot;
	OP_AUTO(drop_query)
	struct query query = {
		.kind = model->skips_apps ? TOP_SYMBOLS : TOP_APPS,
		.app = PP_NONE,
		.filter = top_level(model)->filter,
	};

	for (const struct top_level *level = model->levels.at; level < top_level(model); level++) {
		const struct top_function function = { id_of(snapshot, level->name),
						       id_of(snapshot, level->image) };

		if (query.kind != TOP_APPS && op_vec_push(&query.path, function) < 0)
			return -ENOMEM;
		query.app = id_of(snapshot, level->app);
		query.kind = query.kind == TOP_APPS ? TOP_SYMBOLS : TOP_CALLERS;
	}
	return fill(&model->list, model, &query);
}

/* Where the chosen row has gone, the cursor waits at the top for it to come back. */
static size_t find_cursor(const struct top_list *list, const struct top_level *level)
{
	op_vec_each(row, list)
		if (level->app && strcmp(row->name, level->name) == 0 &&
		    strcmp(row->app, level->app) == 0 && strcmp(row->image, level->image) == 0)
			return (size_t)(row - list->at);
	return 0;
}

static const struct top_event *find_event(const struct top_model *model)
{
	op_vec_each(event, &model->snapshot.events)
		if (!*model->event_name || strcasecmp(event->name, model->event_name) == 0)
			return event;
	return NULL;
}

int top_model_update(struct top_model *model)
{
	model->list.count = model->preview.count = 0;
	model->event = find_event(model);
	if (fill_list(model) < 0)
		return -ENOMEM;
	model->cursor = find_cursor(&model->list, top_level(model));
	if (model->list.kind != TOP_APPS || !model->list.count)
		return 0;

	const struct query symbols = {
		.kind = TOP_SYMBOLS,
		.app = id_of(&model->snapshot, model->list.at[model->cursor].app),
		.filter = "",
	};

	return fill(&model->preview, model, &symbols);
}

static void forget_choice(struct top_level *level)
{
	free(op_take(&level->app));
	free(op_take(&level->name));
	free(op_take(&level->image));
}

static int choose(struct top_model *model, size_t index)
{
	const struct top_row *row = &model->list.at[index];
	struct top_level *level = top_level(model);

	forget_choice(level);
	level->app = strdup(row->app);
	level->name = strdup(row->name);
	level->image = strdup(row->image);
	return level->app && level->name && level->image ? 0 : -ENOMEM;
}

int top_model_move(struct top_model *model, long rows)
{
	const long last = (long)model->list.count - 1, wanted = (long)model->cursor + rows;

	if (last < 0 || wanted < 0) {
		forget_choice(top_level(model));
		return 0;
	}
	return choose(model, (size_t)OP_MIN(wanted, last));
}

int top_model_enter(struct top_model *model)
{
	if (!model->list.count ||
	    (model->list.kind == TOP_CALLERS && !*model->list.at[model->cursor].name))
		return 0;
	return choose(model, model->cursor) ?: op_vec_push(&model->levels, (struct top_level){ 0 });
}

void top_model_leave(struct top_model *model)
{
	if (model->levels.count == 1)
		return;
	forget_choice(top_level(model));
	model->levels.count--;
}

void top_model_switch_lists(struct top_model *model)
{
	while (model->levels.count > 1)
		top_model_leave(model);
	forget_choice(top_level(model));
	top_level(model)->filter[0] = '\0';
	model->skips_apps = !model->skips_apps;
}

void top_model_switch_event(struct top_model *model, bool backwards)
{
	const struct top_event *events = model->snapshot.events.at;
	const size_t count = model->snapshot.events.count;
	size_t next = 0;

	if (model->event)
		next = ((size_t)(model->event - events) + (backwards ? count - 1 : 1)) % count;
	op_copy_text(model->event_name, sizeof(model->event_name), count ? events[next].name : "");
}

void top_model_set_snapshot(struct top_model *model, struct top_snapshot *snapshot)
{
	top_snapshot_free(&model->snapshot);
	model->snapshot = *snapshot;
	*snapshot = (struct top_snapshot){ 0 };
}

int top_model_init(struct top_model *model)
{
	return op_vec_push(&model->levels, (struct top_level){ 0 });
}

void top_model_free(struct top_model *model)
{
	op_vec_each(level, &model->levels)
		forget_choice(level);
	op_vec_free(&model->levels);
	op_vec_free(&model->list);
	op_vec_free(&model->preview);
	top_snapshot_free(&model->snapshot);
}
