#include "libdb/merger.h"

#include "libdb/reader_state.h"

/* These bound our memory, and a reader's. A window that reaches one ends early. */
#define MAX_BATCH_BYTES ((size_t)8 << 20)
#define MAX_ROW_BYTES ((size_t)1 << 20)
/* The two clocks are slewed alike, so beyond the time it takes to read them this is a step. */
#define CLOCK_SLACK (20 * OP_MSEC)
#define NO_EPOCH UINT32_MAX

void opdb_merger_init(struct opdb_merger *merger)
{
	*merger = (struct opdb_merger){ .epoch = NO_EPOCH };
	opdb_batch_init(&merger->batch);
}

void opdb_merger_free(struct opdb_merger *merger)
{
	opdb_batch_free(&merger->batch);
	op_vec_each(gauge, &merger->gauges)
		op_table_free(&gauge->rows);
	op_vec_free(&merger->gauges);
	op_vec_free(&merger->counted);
	opdb_translation_free(&merger->ids);
	op_vec_free(&merger->stacks);
	op_vec_free(&merger->names);
	op_vec_free(&merger->chain);
}

static void forget_ids(struct opdb_merger *merger)
{
	opdb_translation_clear(&merger->ids);
	merger->stacks.count = merger->names.count = 0;
}

void opdb_merger_read_from(struct opdb_merger *merger, struct opdb_reader *reader)
{
	merger->reader = reader;
	merger->epoch = NO_EPOCH;
	forget_ids(merger);
}

void opdb_merger_clear(struct opdb_merger *merger)
{
	opdb_batch_clear(&merger->batch);
	merger->has_commits = false;
	merger->counted.count = 0;
	forget_ids(merger);
}

/* This and those below give the batch's id for one of the reader's, or -ENOMEM. */
static int copy_entry(struct opdb_merger *merger, enum opdb_part part, uint32_t id)
{
	return opdb_catalog_copy(&merger->batch.catalog, &merger->reader->catalog, &merger->ids,
				 part, id);
}

static int copy_string(struct opdb_merger *merger, uint32_t id)
{
	return opdb_catalog_copy_string(&merger->batch.catalog, &merger->reader->catalog,
					&merger->ids, id);
}

/* Gives the image, and takes along the name of @offset in it. */
static int copy_place(struct opdb_merger *merger, uint32_t image, uint64_t offset)
{
	const struct opdb_name *found = opdb_reader_name(merger->reader, image, offset);
	const int ours = copy_entry(merger, OPDB_IMAGES, image);

	if (merger->sieve && merger->sieve->sees_code(merger->sieve->arg, image, offset) < 0)
		return -ENOMEM;
	if (ours < 0 || !found)
		return ours;

	uint32_t *mark =
		opdb_ids_slot(&merger->names, (size_t)(found - merger->reader->state->names.at));
	struct opdb_name name = *found;

	name.image = (uint32_t)ours;
	if (!mark || (*mark == OPDB_MISSING && opdb_names_add(&merger->batch.names, &name) < 0))
		return -ENOMEM;
	*mark = 0;
	return ours;
}

static int copy_stack(struct opdb_merger *merger, uint32_t stack)
{
	if (!opdb_ids_slot(&merger->stacks, stack))
		return -ENOMEM;

	uint32_t *ours = merger->stacks.at;

	ours[0] = 0;
	merger->chain.count = 0;
	for (uint32_t at = stack; ours[at] == OPDB_MISSING;
	     at = opdb_frame(merger->reader, at)->parent)
		if (op_vec_push(&merger->chain, at) < 0)
			return -ENOMEM;
	while (merger->chain.count) {
		const uint32_t at = merger->chain.at[--merger->chain.count];
		struct opdb_frame frame = *opdb_frame(merger->reader, at);
		const int image = copy_place(merger, frame.image, frame.offset);

		frame.image = (uint32_t)image;
		frame.parent = ours[frame.parent];

		const int pushed =
			image < 0 ? image : opdb_stack_push(&merger->batch.frames, &frame);

		if (pushed < 0)
			return pushed;
		ours[at] = (uint32_t)pushed;
	}
	return (int)ours[stack];
}

static bool keeps_event(const struct opdb_merger *merger, uint32_t event)
{
	return !merger->sieve || event == OPDB_ALL ||
	       merger->sieve->keeps_event(merger->sieve->arg, event);
}

static int note_counted(struct opdb_merger *merger, uint32_t event)
{
	op_vec_each(counted, &merger->counted)
		if (*counted == event)
			return 0;
	return op_vec_push(&merger->counted, event);
}

static int add_counts(struct opdb_merger *merger, const struct opdb_extent *extent,
		      struct op_error *err)
{
	const struct opdb_count *counts;
	const ssize_t nr_counts = opdb_read_counts(merger->reader, extent, &counts, err);
	const int event = copy_entry(merger, OPDB_EVENTS, extent->event);

	if (nr_counts < 0 || event < 0 || note_counted(merger, (uint32_t)event) < 0)
		return -ENOMEM;
	for (ssize_t i = 0; i < nr_counts; i++) {
		if (merger->sieve && !merger->sieve->keeps_count(merger->sieve->arg, &counts[i]))
			continue;

		struct opdb_count count = counts[i];
		const int image = copy_place(merger, count.image, count.offset);
		const int context = copy_entry(merger, OPDB_CONTEXTS, count.context);
		const int callers = copy_stack(merger, count.callers);

		count.image = (uint32_t)image;
		count.event = (uint32_t)event;
		count.context = (uint32_t)context;
		count.callers = (uint32_t)callers;
		if (image < 0 || context < 0 || callers < 0 ||
		    opdb_batch_count(&merger->batch, &count) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Returns 0 or -ENOMEM. */
static int copy_cell(struct opdb_merger *merger, enum opd_type type, uint64_t *cell)
{
	if (type == OPD_TEXT) {
		const int string = copy_string(merger, (uint32_t)*cell);

		*cell = (uint32_t)string;
		return OP_MIN(string, 0);
	}
	if (type != OPD_SITE || !*cell)
		return 0;

	const int context = copy_entry(merger, OPDB_CONTEXTS, opdb_site_context(*cell));
	const int stack = copy_stack(merger, opdb_site_stack(*cell));

	*cell = opdb_site((uint32_t)context, (uint32_t)stack);
	return context < 0 || stack < 0 ? -ENOMEM : 0;
}

static int add_rows(struct opdb_merger *merger, const struct opdb_extent *extent,
		    struct op_error *err)
{
	const struct opdb_catalog *catalog = &merger->reader->catalog;
	const struct opdb_table *theirs = opdb_table(catalog, extent->table);
	OP_AUTO(opdb_fields_free) struct opdb_fields fields = { 0 };
	const uint64_t *cells;
	ssize_t nr_rows = opdb_read_rows(merger->reader, extent, &cells, err);
	const int table = copy_entry(merger, OPDB_TABLES, extent->table);

	if (nr_rows <= 0)
		return (int)nr_rows;
	if (table < 0 || opdb_fields_parse(&fields, opdb_text(catalog, theirs->fields)) < 0)
		return -ENOMEM;
	while (merger->gauges.count <= (size_t)table)
		if (op_vec_push(&merger->gauges, (struct opdb_gauge){ 0 }) < 0)
			return -ENOMEM;
	merger->has_spans |= theirs->kind == OPD_SPANS;
	for (; nr_rows; nr_rows--) {
		uint64_t row[OPDB_MAX_FIELDS];

		for (size_t i = 0; i < fields.count; i++) {
			row[i] = *cells++;
			if (copy_cell(merger, fields.at[i].type, &row[i]) < 0)
				return -ENOMEM;
		}
		if ((theirs->kind == OPD_GAUGES && !merger->sieve
			     ? opdb_gauge_add(&merger->gauges.at[table], &fields, row)
			     : opdb_batch_row(&merger->batch, (uint32_t)table, row, fields.count)) <
		    0)
			return -ENOMEM;
	}
	return 0;
}

static int add_losses(struct opdb_merger *merger, const struct opdb_commit *commit)
{
	for (size_t i = 0; i < commit->nr_losses; i++) {
		const struct opdb_loss *loss = &merger->reader->losses.at[commit->first_loss + i];

		if (!keeps_event(merger, loss->event))
			continue;

		const int event =
			loss->event == OPDB_ALL ? 0 : copy_entry(merger, OPDB_EVENTS, loss->event);

		if (event < 0 ||
		    opdb_batch_lose(
			    &merger->batch, loss->event == OPDB_ALL ? OPDB_ALL : (uint32_t)event,
			    opdb_text(&merger->reader->catalog, loss->cause), loss->count) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Events, tables and facts say what was being recorded, even where nothing came of it. */
static int add_descriptions(struct opdb_merger *merger)
{
	static const enum opdb_part parts[] = { OPDB_EVENTS, OPDB_TABLES, OPDB_FACTS };
	const struct opdb_translation *used = &merger->reader->state->epochs.at[merger->epoch].ids;

	for (size_t i = 0; i < OP_COUNT_OF(parts); i++)
		op_vec_each(id, &used->parts[parts[i]])
			if (*id != OPDB_MISSING &&
			    (parts[i] != OPDB_EVENTS || keeps_event(merger, *id)) &&
			    copy_entry(merger, parts[i], *id) < 0)
				return -ENOMEM;
	return 0;
}

static void add_window(struct opdb_merger *merger, const struct opdb_commit *commit)
{
	if (!merger->has_commits) {
		merger->batch.window = commit->window;
		merger->origin = commit->origin;
		merger->has_commits = true;
		return;
	}
	merger->batch.window.end = commit->window.end;
	merger->batch.window.wall_end = commit->window.wall_end;
	merger->origin.last_sync = commit->origin.last_sync;
	merger->origin.dropped_spans += commit->origin.dropped_spans;
}

int opdb_merger_add(struct opdb_merger *merger, const struct opdb_merge_input *input,
		    bool drop_spans, struct op_error *err)
{
	if (merger->epoch != input->commit->epoch) {
		merger->epoch = input->commit->epoch;
		merger->stacks.count = 0;
		if (opdb_reader_load_epoch(merger->reader, merger->epoch, err) < 0)
			return -ENOMEM;
	}
	add_window(merger, input->commit);

	int rc = add_descriptions(merger) ?: add_losses(merger, input->commit);

	for (size_t i = 0; rc == 0 && i < input->nr_extents; i++) {
		const struct opdb_extent *extent = &input->extents[i];

		if (opdb_has_counts(extent->type))
			rc = keeps_event(merger, extent->event) ? add_counts(merger, extent, err)
								: 0;
		else if (drop_spans &&
			 opdb_table(&merger->reader->catalog, extent->table)->kind == OPD_SPANS)
			merger->origin.dropped_spans += extent->items;
		else
			rc = add_rows(merger, extent, err);
	}
	return rc < 0 ? op_nomem(err) : 0;
}

int opdb_merger_finish(struct opdb_merger *merger)
{
	for (uint32_t table = 0; table < merger->gauges.count; table++)
		if (opdb_gauge_flush(&merger->gauges.at[table], &merger->batch, table) < 0)
			return -ENOMEM;
	return 0;
}

static bool is_full(const struct opdb_merger *merger)
{
	size_t bytes = opdb_batch_bytes(&merger->batch);

	op_vec_each(gauge, &merger->gauges)
		bytes += (size_t)gauge->rows.count * gauge->rows.entry_size;
	return bytes > MAX_BATCH_BYTES || merger->batch.row_bytes > MAX_ROW_BYTES;
}

/* Reports take two periods of an event for one event, unless a window has both. */
static bool changes_period(const struct opdb_merger *merger, uint32_t event)
{
	const struct opdb_catalog *ours = &merger->batch.catalog,
				  *theirs = &merger->reader->catalog;
	const struct opdb_event *new = opdb_event(theirs, event);
	bool has_other = false;

	op_vec_each(counted, &merger->counted) {
		const struct opdb_event *old = opdb_event(ours, *counted);

		if (strcmp(opdb_text(ours, old->name), opdb_text(theirs, new->name)) != 0)
			continue;
		if (old->period == new->period)
			return false;
		has_other = true;
	}
	return has_other;
}

static uint64_t wall_middle(const struct opdb_window *window)
{
	return opdb_wall_start(window) / 2 + window->wall_end / 2;
}

bool opdb_merger_fits(const struct opdb_merger *merger, const struct opdb_merge_input *input,
		      uint64_t grain)
{
	const struct opdb_window *ours = &merger->batch.window, *next = &input->commit->window;
	const struct opdb_origin *origin = &input->commit->origin;
	const uint64_t step = (next->wall_end - next->end) - (ours->wall_end - ours->end);

	if (!grain || origin->session != merger->origin.session ||
	    origin->first_sync != merger->origin.last_sync + 1 ||
	    next->start - origin->idle != ours->end || step + CLOCK_SLACK > 2 * CLOCK_SLACK ||
	    wall_middle(next) / grain != wall_middle(ours) / grain || is_full(merger))
		return false;
	for (size_t i = 0; i < input->nr_extents; i++)
		if (input->extents[i].type == OPDB_BLOCK_COUNTS &&
		    changes_period(merger, input->extents[i].event))
			return false;
	return true;
}
