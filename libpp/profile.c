#include "libpp/profile.h"

#include "libpp/callgraph.h"
#include "libpp/fold.h"

#define SMALL_PERCENT 1.0
#define MANY_ROWS 5
#define GATHERED (PP_NONE - 1) /* in place of a symbol */

const char *const pp_relation_names[] = {
	[PP_WHOLE] = "self",	[PP_ADDRESS] = "self",	[PP_TOTAL] = "total",
	[PP_CALLER] = "caller", [PP_CALLEE] = "callee",
};

static const struct pp_symbol gathered_symbol = { .label = "(no symbols)" };

struct tally {
	struct pp_profile *profile;
	struct op_table classes, cells, parts, stacks, pairs;
	uint32_t *class_of; /* by event and context: its id + 1, or 0 until it is met */
	struct op_error *err;
};

static struct pp_class *find_class(struct tally *tally, const struct opdb_count *count)
{
	const struct pp_selection *selection = tally->profile->selection;
	const size_t event = selection->event_of[count->event];
	uint32_t *known =
		&tally->class_of[event * opdb_count_of(selection->catalog, OPDB_CONTEXTS) +
				 count->context];

	if (*known)
		return op_table_at(&tally->classes, *known - 1);

	const struct opdb_context *context = opdb_context(selection->catalog, count->context);
	const unsigned int merge = selection->options->merge;
	const struct pp_class key = {
		.event = (uint32_t)event,
		.tgid = merge & PP_MERGE_TGID ? OPDB_ALL : context->tgid,
		.tid = merge & PP_MERGE_TID ? OPDB_ALL : context->tid,
		.cpu = merge & PP_MERGE_CPU ? OPDB_ALL : context->cpu,
	};
	struct pp_class *class = op_table_get(&tally->classes, &key);

	if (class) {
		class->thread = context->thread;
		class->id = op_table_id(&tally->classes, class);
		*known = class->id + 1;
	}
	return class;
}

static int add_cell(struct op_table *cells, const struct pp_cell *key, struct pp_amount amount)
{
	struct pp_cell *cell = op_table_get(cells, key);

	if (!cell)
		return -ENOMEM;
	pp_amount_add(&cell->amount, amount.samples, amount.weight);
	return 0;
}

static int add_address(struct tally *tally, struct pp_cell key, const struct opdb_count *count)
{
	key.relation = PP_ADDRESS;
	key.owner = key.symbol;
	key.offset = count->offset;
	return add_cell(&tally->parts, &key, (struct pp_amount){ count->samples, count->weight });
}

static int add_stack(struct tally *tally, const struct pp_cell *cell,
		     const struct opdb_count *count)
{
	const int leaf = pp_paths_add(&tally->profile->paths, count);
	const struct pp_sampled_stack key = {
		.app = tally->profile->options->merge & PP_MERGE_LIB ? PP_NONE : cell->app,
		.class = cell->class,
		.leaf = (uint32_t)leaf,
	};
	struct pp_sampled_stack *stack = leaf < 0 ? NULL : op_table_get(&tally->stacks, &key);

	if (!stack)
		return -ENOMEM;
	pp_amount_add(&stack->amount, count->samples, count->weight);
	return 0;
}

static int add_count(void *arg, const struct opdb_count *count)
{
	struct tally *tally = arg;
	struct pp_profile *profile = tally->profile;
	const struct pp_options *options = profile->options;
	const struct opdb_catalog *catalog = profile->selection->catalog;
	struct pp_cell key = {
		.app = pp_app_of(profile->selection, count->context),
		.image = opdb_image(catalog, count->image)->path,
		.symbol = PP_NONE,
	};
	bool wanted = true;

	if (options->merge & PP_MERGE_LIB)
		key.app = key.image;
	if (options->by_symbol) {
		int symbol = pp_symbols_innermost(&profile->symbols, count->image, count->offset);

		if (symbol < 0)
			return op_nomem(tally->err);
		key.symbol = (uint32_t)symbol;
		wanted = pp_symbol(&profile->symbols, key.symbol)->wanted;
	}
	/* In a call graph, samples of unwanted symbols still count for their callers. */
	if (!wanted && !options->callgraph)
		return 0;

	struct pp_class *class = find_class(tally, count);

	if (!class)
		return op_nomem(tally->err);
	key.class = class->id;
	pp_amount_add(&class->total, count->samples, count->weight);
	if ((wanted && add_cell(&tally->cells, &key,
				(struct pp_amount){ count->samples, count->weight }) < 0) ||
	    (options->details && add_address(tally, key, count) < 0) ||
	    (options->callgraph && add_stack(tally, &key, count) < 0))
		return op_nomem(tally->err);
	return 0;
}

/* Files an arc under @owner, who gets a row even without samples of its own. */
static int add_relative(struct tally *tally, const struct pp_arc *arc, uint32_t owner,
			enum pp_relation relation, uint32_t relative)
{
	const struct pp_symbols *symbols = &tally->profile->symbols;
	const struct opdb_catalog *catalog = symbols->selection->catalog;
	const uint32_t image =
		opdb_image(catalog, (uint32_t)pp_symbol(symbols, owner)->image)->path;
	struct pp_cell key = {
		.app = arc->app == PP_NONE ? image : arc->app,
		.image = image,
		.symbol = owner,
		.class = arc->class,
	};

	if (!pp_symbol(symbols, owner)->wanted)
		return 0;
	if (relation == PP_TOTAL && !op_table_get(&tally->cells, &key))
		return -ENOMEM;
	key.image = opdb_image(catalog, (uint32_t)pp_symbol(symbols, relative)->image)->path;
	key.symbol = relative;
	key.relation = relation;
	key.owner = owner;
	return add_cell(&tally->parts, &key, arc->amount);
}

static int file_arc(struct tally *tally, const struct pp_arc *arc)
{
	return add_relative(tally, arc, arc->callee, PP_CALLER, arc->caller)
		       ?: add_relative(tally, arc, arc->caller, PP_CALLEE, arc->callee);
}

/* A function's total is its own samples and its calls of others, unless those lead back to it. */
static int add_pair(struct tally *tally, struct pp_arc arc)
{
	const struct pp_pair pair = { .caller = arc.caller, .callee = arc.callee };

	if (file_arc(tally, &arc) < 0 ||
	    (arc.caller != arc.callee &&
	     (!op_table_get(&tally->pairs, &pair) ||
	      add_relative(tally, &arc, arc.caller, PP_TOTAL, arc.caller) < 0)))
		return -ENOMEM;
	arc.amount = (struct pp_amount){ 0 };
	return add_relative(tally, &arc, arc.callee, PP_TOTAL, arc.callee);
}

static int add_stored_arc(void *arg, const struct opdb_count *count)
{
	struct tally *tally = arg;
	struct pp_profile *profile = tally->profile;

	if (!count->callers)
		return 0;

	const struct opdb_frame *site = opdb_frame(profile->selection->reader, count->callers);
	const struct pp_class *class = find_class(tally, count);
	const int caller = pp_symbols_innermost(&profile->symbols, site->image, site->offset);
	const uint32_t *chain;
	const int depth = pp_symbols_chain(&profile->symbols, count->image, count->offset, &chain);

	if (!class || caller < 0 || depth < 0)
		return op_nomem(tally->err);

	struct pp_arc arc = {
		.app = profile->options->merge & PP_MERGE_LIB
			       ? PP_NONE
			       : pp_app_of(profile->selection, count->context),
		.class = class->id,
		.callee = (uint32_t)caller,
		.amount = { count->samples, count->weight },
	};

	for (int i = 0; i < depth; i++) {
		arc.caller = arc.callee;
		arc.callee = chain[i];
		if (add_pair(tally, arc) < 0)
			return op_nomem(tally->err);
	}
	return 0;
}

static int add_stored_arcs(struct tally *tally)
{
	struct pp_selection *selection = tally->profile->selection;

	if (selection->filter && pp_has_arcs(selection))
		return op_fail(
			tally->err, EINVAL,
			"--focus and --ignore need whole stacks, and OProfile kept only pairs of "
			"callers and callees; choose functions with --include-symbols");
	tally->profile->paths.cuts.shows_arcs = true;
	if (pp_each_arc(selection, PP_NONE, add_stored_arc, tally, tally->err) < 0)
		return op_failure(tally->err->code);
	if (!tally->pairs.count)
		return 0;

	const size_t nr_symbols = tally->profile->symbols.table.count;
	bool *may_recur = tally->profile->may_recur = calloc(nr_symbols, sizeof(bool));

	return !may_recur || pp_find_recursion(may_recur, nr_symbols, &tally->pairs) < 0
		       ? op_nomem(tally->err)
		       : 0;
}

static int add_arcs(struct tally *tally)
{
	OP_AUTO(op_table_free) struct op_table arcs = { 0 };
	int rc = pp_sum_arcs(&arcs, &tally->profile->paths, &tally->stacks);

	op_table_each(struct pp_arc, arc, &arcs) {
		if (rc < 0)
			break;
		if (arc->caller == PP_NONE)
			rc = add_relative(tally, arc, arc->callee, PP_TOTAL, arc->callee);
		else
			rc = file_arc(tally, arc);
	}
	pp_cuts_finish(&tally->profile->paths.cuts);
	return rc;
}

static int compare_classes(const void *a, const void *b)
{
	const struct pp_class *x = a, *y = b;

	return OP_COMPARE(x->event, y->event) ?: OP_COMPARE(x->tgid, y->tgid)
		       ?: OP_COMPARE(x->tid, y->tid) ?: OP_COMPARE(x->cpu, y->cpu);
}

static int compare_places(const struct pp_cell *x, const struct pp_cell *y)
{
	int order = OP_COMPARE(x->app, y->app) ?: OP_COMPARE(x->image, y->image);

	if (!order)
		order = OP_COMPARE(x->symbol, y->symbol) ?: OP_COMPARE(x->owner, y->owner);
	if (order)
		return order;
	return OP_COMPARE(x->relation, y->relation) ?: OP_COMPARE(x->offset, y->offset);
}

static int compare_cells(const void *a, const void *b)
{
	const struct pp_cell *x = a, *y = b;

	return compare_places(x, y) ?: OP_COMPARE(x->class, y->class);
}

/* Sorts the cells, and adds up those that have the same key. */
static void coalesce(struct pp_rows *rows)
{
	struct pp_cell *last = rows->cells;

	qsort(rows->cells, rows->nr_cells, sizeof(*rows->cells), compare_cells);
	for (const struct pp_cell *cell = last + 1; cell < rows->cells + rows->nr_cells; cell++) {
		if (compare_cells(last, cell) == 0)
			pp_amount_add(&last->amount, cell->amount.samples, cell->amount.weight);
		else
			*++last = *cell;
	}
	rows->nr_cells = (size_t)(last + 1 - rows->cells);
}

static int start_row(const struct pp_profile *profile, struct pp_rows *rows,
		     const struct pp_cell *cell)
{
	const bool own_app = profile->options->merge & PP_MERGE_LIB;
	struct pp_row row = {
		.app = pp_text(profile->selection, own_app ? cell->image : cell->app),
		.image = pp_text(profile->selection, cell->image),
		.cells = cell,
	};

	if (cell->symbol == PP_NONE)
		return op_vec_push(rows, row);
	row.symbol = cell->symbol == GATHERED ? &gathered_symbol
					      : pp_symbol(&profile->symbols, cell->symbol);
	row.address = pp_symbol_address(row.symbol);
	row.source = row.symbol->source;
	if (cell->relation == PP_ADDRESS) {
		const uint32_t image = (uint32_t)row.symbol->image;

		row.address = pp_link_address(profile->selection, image, cell->offset);
		if (pp_symbols_source(&profile->symbols, image, cell->offset, &row.source) < 0)
			return -ENOMEM;
	}
	return op_vec_push(rows, row);
}

/* Makes @rows anew from their cells, of which there is at least one. */
static int make_rows(const struct pp_profile *profile, struct pp_rows *rows, struct op_error *err)
{
	struct pp_row *row = NULL;

	coalesce(rows);
	rows->count = 0;
	for (const struct pp_cell *cell = rows->cells; cell < rows->cells + rows->nr_cells;
	     cell++) {
		const struct pp_class *class = &profile->classes.at[cell->class];

		if (!row || compare_places(row->cells, cell) != 0) {
			if (start_row(profile, rows, cell) < 0)
				return op_nomem(err);
			row = &rows->at[rows->count - 1];
		}
		row->nr_cells++;
		row->peak = OP_MAX(row->peak, pp_percent(cell->amount.weight, class->total.weight));
		if (class->event == profile->classes.at[0].event)
			row->rank += cell->amount.weight;
	}

	/* Totals break ties, unless they only stand in. */
	const bool sorts_first = pp_has_arcs(profile->selection);

	if (sorts_first)
		pp_rows_sort(rows, profile->options);
	if (profile->options->callgraph && rows == &profile->rows)
		op_vec_each(whole, rows)
			whole->peak = pp_row_parts(profile, whole, PP_TOTAL).at->peak;
	if (!sorts_first)
		pp_rows_sort(rows, profile->options);
	return 0;
}

static int take_cells(const struct pp_profile *profile, struct pp_rows *rows,
		      struct op_table *cells, const uint32_t *place_of, struct op_error *err)
{
	op_table_each(struct pp_cell, cell, cells)
		cell->class = place_of[cell->class];
	rows->nr_cells = cells->count;
	rows->cells = (struct pp_cell *)(void *)op_take(&cells->entries);
	return rows->nr_cells ? make_rows(profile, rows, err) : 0;
}

/* Puts the classes in order, and hands the cells over to the profile. */
static int finish(struct tally *tally, struct op_error *err)
{
	struct pp_profile *profile = tally->profile;
	OP_AUTO_FREE uint32_t *place_of = calloc(tally->classes.count, sizeof(*place_of));

	if (!place_of)
		return op_nomem(err);
	op_table_each(struct pp_class, class, &tally->classes)
		if (op_vec_push(&profile->classes, *class) < 0)
			return op_nomem(err);
	op_vec_sort(&profile->classes, compare_classes);
	for (uint32_t i = 0; i < profile->classes.count; i++)
		place_of[profile->classes.at[i].id] = i;
	if (take_cells(profile, &profile->parts, &tally->parts, place_of, err) < 0)
		return op_failure(err->code);
	return take_cells(profile, &profile->rows, &tally->cells, place_of, err);
}

static void drop_tally(struct tally *tally)
{
	op_table_free(&tally->classes);
	op_table_free(&tally->cells);
	op_table_free(&tally->parts);
	op_table_free(&tally->stacks);
	op_table_free(&tally->pairs);
	free(tally->class_of);
}

int pp_profile_build(struct pp_profile *profile, struct pp_selection *selection,
		     struct op_error *err)
{
	const size_t nr_contexts = opdb_count_of(selection->catalog, OPDB_CONTEXTS);
	OP_AUTO(drop_tally)
	struct tally tally = {
		.profile = profile,
		.classes = OP_MAP(struct pp_class, thread),
		.cells = OP_MAP(struct pp_cell, amount),
		.parts = OP_MAP(struct pp_cell, amount),
		.stacks = OP_MAP(struct pp_sampled_stack, amount),
		.pairs = OP_MAP(struct pp_pair, is_ruled_out),
		.class_of = calloc(selection->events.count * nr_contexts + 1, sizeof(uint32_t)),
		.err = err,
	};

	*profile = (struct pp_profile){ .selection = selection, .options = selection->options };
	if (!tally.class_of)
		return op_nomem(err);
	if ((profile->options->by_symbol &&
	     pp_symbols_init(&profile->symbols, selection, err) < 0) ||
	    (profile->options->callgraph &&
	     pp_paths_init(&profile->paths, &profile->symbols, false, err) < 0) ||
	    (profile->options->by_symbol ? pp_each_folded_count : pp_each_count)(
		    selection, PP_NONE, add_count, &tally, err) < 0)
		return op_failure(err->code);
	if (profile->options->callgraph && add_stored_arcs(&tally) < 0)
		return op_failure(err->code);
	if (profile->options->callgraph && add_arcs(&tally) < 0)
		return op_nomem(err);
	return tally.cells.count ? finish(&tally, err) : pp_nothing_matches(selection, err);
}

bool pp_row_has_total(const struct pp_profile *profile, const struct pp_row *row, size_t class)
{
	return !pp_class_event(profile, class)->has_arcs || !profile->may_recur ||
	       !profile->may_recur[row->cells->symbol];
}

void pp_rows_free(struct pp_rows *rows)
{
	op_vec_free(rows);
	free(op_take(&rows->cells));
}

void pp_profile_free(struct pp_profile *profile)
{
	pp_symbols_free(&profile->symbols);
	free(op_take(&profile->may_recur));
	op_vec_free(&profile->classes);
	pp_rows_free(&profile->rows);
	pp_rows_free(&profile->parts);
	pp_paths_free(&profile->paths);
}

int pp_profile_apps(const struct pp_profile *profile, struct pp_rows *apps, struct op_error *err)
{
	*apps = (struct pp_rows){
		.cells = calloc(profile->rows.nr_cells, sizeof(*apps->cells)),
		.nr_cells = profile->rows.nr_cells,
	};
	if (!apps->cells)
		return op_nomem(err);
	for (size_t i = 0; i < apps->nr_cells; i++) {
		apps->cells[i] = profile->rows.cells[i];
		apps->cells[i].image = apps->cells[i].app;
	}
	return make_rows(profile, apps, err);
}

static bool is_crumb(const struct pp_row *row)
{
	const struct opdb_name *range = row->symbol->range;

	return row->peak < SMALL_PERCENT && !row->symbol->inlined &&
	       (!range || range->kind == OPDB_NAME_GAP);
}

int pp_profile_gather_unnamed(struct pp_profile *profile, struct op_error *err)
{
	struct crumbs {
		uint32_t app, image;
		size_t count;
	};
	OP_AUTO(op_table_free) struct op_table images = OP_MAP(struct crumbs, count);
	struct pp_rows *rows = &profile->rows;
	bool changed = false;

	op_vec_each(row, rows) {
		const struct crumbs key = { row->cells->app, row->cells->image, 0 };
		struct crumbs *crumbs = op_table_get(&images, &key);

		if (!crumbs)
			return op_nomem(err);
		crumbs->count += is_crumb(row);
	}
	op_vec_each(row, rows) {
		const struct crumbs key = { row->cells->app, row->cells->image, 0 };
		const struct crumbs *crumbs = op_table_find(&images, &key);

		if (!is_crumb(row) || crumbs->count < MANY_ROWS)
			continue;
		for (uint32_t i = 0; i < row->nr_cells; i++)
			rows->cells[row->cells - rows->cells + i].symbol = GATHERED;
		changed = true;
	}
	return changed ? make_rows(profile, rows, err) : 0;
}

void pp_profile_limit(struct pp_profile *profile)
{
	size_t count = 0;

	for (size_t left = pp_row_limit(profile->options); left && count < profile->rows.count;)
		left -= profile->rows.at[count++].peak >= profile->options->threshold;
	profile->rows.count = count;
}

static int has_class(const void *class, const void *cell)
{
	return OP_COMPARE(*(const size_t *)class, ((const struct pp_cell *)cell)->class);
}

struct pp_amount pp_row_amount(const struct pp_row *row, size_t class)
{
	const struct pp_cell *cell =
		bsearch(&class, row->cells, row->nr_cells, sizeof(*cell), has_class);

	return cell ? cell->amount : (struct pp_amount){ 0 };
}

struct pp_amount pp_event_total(const struct pp_profile *profile, size_t event)
{
	struct pp_amount total = { 0 };

	op_vec_each(class, &profile->classes)
		if (class->event == event)
			pp_amount_add(&total, class->total.samples, class->total.weight);
	return total;
}
