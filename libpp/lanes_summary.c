/* Three sweeps: to weigh the lanes, to find the step, and to fill the rows. */
#include "libpp/lanes_summary.h"

#define NEVER 65 /* more bits than any step has */

/* A span that is kept whole cuts a run of joined ones in two, and a lane has up to three kinds. */
_Static_assert((PP_MOST_ROWS + 2 * 3 * PP_LONGEST_KEPT) * PP_MOST_LANES <= PP_MOST_SPANS,
	       "the coarsest step keeps to the limit");

struct long_slice {
	uint64_t length, serial;
};

struct lane_weight {
	uint64_t busy;
	bool is_shown;
	struct long_slice longest[PP_NR_SLICE_KINDS][PP_LONGEST_KEPT]; /* falling */
};

struct summing {
	struct pp_lanes_summary *summary;
	struct pp_lanes *lanes;
	struct lane_weight *weights; /* by lane */
	uint64_t serial;	     /* of the slice, from 1 in each sweep */
	uint64_t joins[NEVER + 1];   /* by the bits of the finest step that makes them */
	int bits;		     /* of the step, or -1 to join nothing */
	struct op_buf detail;
};

static void drop_summing(struct summing *summing)
{
	free(summing->weights);
	op_buf_free(&summing->detail);
}

static uint64_t busy_time(const struct pp_slice *slice)
{
	return slice->kind <= PP_SLICE_RUNNING ? slice->end - slice->start : 0;
}

/* ---- Choosing what is shown ---- */

static int weigh_slice(void *arg, const struct pp_slice *slice)
{
	struct summing *summing = arg;
	const struct long_slice own = { slice->end - slice->start, ++summing->serial };
	struct pp_span_row *row =
		op_table_get(&summing->summary->rows,
			     &(struct pp_span_row){ .track = slice->track, .depth = slice->depth });

	if (!row)
		return -ENOMEM;
	row->lane = pp_track_at(summing->lanes, slice->track)->lane;
	row->nr_slices++;

	struct lane_weight *weight = &summing->weights[row->lane];
	struct long_slice *longest = weight->longest[slice->kind];

	weight->is_shown = true;
	weight->busy += slice->depth ? 0 : busy_time(slice);
	for (size_t i = PP_LONGEST_KEPT; i-- && longest[i].length < own.length;) {
		if (i + 1 < PP_LONGEST_KEPT)
			longest[i + 1] = longest[i];
		longest[i] = own;
	}
	return 0;
}

static int weigh_level(void *arg, uint32_t counter, uint64_t time, double value)
{
	struct pp_levels *levels = &((struct summing *)arg)->summary->counters.at[counter];

	(void)time;
	levels->is_shown |= value != 0;
	levels->total++;
	levels->peak = OP_MAX(levels->peak, value < 0 ? -value : value);
	return 0;
}

struct candidate {
	double weight;
	bool *is_shown;
};

static int by_weight(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return OP_COMPARE(b->weight, a->weight) ?: OP_COMPARE(a->is_shown, b->is_shown);
}

/* Gives how many it has hidden. */
static size_t keep_heaviest(struct candidate *candidates, size_t count, size_t most)
{
	qsort(candidates, count, sizeof(*candidates), by_weight);
	for (size_t i = most; i < count; i++)
		*candidates[i].is_shown = false;
	return count - OP_MIN(count, most);
}

static int choose_lanes_and_counters(struct summing *summing)
{
	struct pp_lanes_summary *summary = summing->summary;
	const size_t nr_lanes = summing->lanes->lanes.count;
	OP_AUTO_FREE struct candidate *all =
		calloc(nr_lanes + summary->counters.count + 1, sizeof(*all));
	size_t count = 0;

	if (!all)
		return -ENOMEM;
	for (struct lane_weight *each = summing->weights; each < summing->weights + nr_lanes;
	     each++)
		if (each->is_shown)
			all[count++] = (struct candidate){ (double)each->busy, &each->is_shown };
	summary->nr_lanes_omitted = keep_heaviest(all, count, PP_MOST_LANES);
	count = 0;
	op_vec_each(levels, &summary->counters)
		if (levels->is_shown)
			all[count++] = (struct candidate){ levels->peak, &levels->is_shown };
	summary->nr_counters_omitted = keep_heaviest(all, count, PP_MOST_COUNTERS);
	return 0;
}

static int by_place(const void *left, const void *right, void *arg)
{
	const struct summing *summing = arg;
	const struct pp_span_row *a = pp_span_row_at(summing->summary, *(const uint32_t *)left);
	const struct pp_span_row *b = pp_span_row_at(summing->summary, *(const uint32_t *)right);

	return pp_compare_tracks(&a->track, &b->track, summing->lanes)
		       ?: OP_COMPARE(a->depth, b->depth);
}

static int choose_rows(struct summing *summing)
{
	struct pp_lanes_summary *summary = summing->summary;
	const uint32_t count = summary->rows.count;
	uint32_t lane = PP_NONE, place = 0;

	if (op_vec_reserve(&summary->order, count + 1) < 0)
		return -ENOMEM;
	for (uint32_t id = 0; id < count; id++)
		summary->order.at[id] = id;
	qsort_r(summary->order.at, count, sizeof(uint32_t), by_place, summing);
	for (uint32_t i = 0; i < count; i++) {
		struct pp_span_row *row = pp_span_row_at(summary, summary->order.at[i]);

		place = row->lane == lane ? place + 1 : 0;
		lane = row->lane;
		if (!summing->weights[lane].is_shown)
			continue;
		row->is_shown = place < PP_MOST_ROWS;
		*(row->is_shown ? &summary->nr_slices : &summary->nr_buried) += row->nr_slices;
		if (row->is_shown)
			summary->order.at[summary->order.count++] = summary->order.at[i];
	}
	return 0;
}

/* ---- Finding the step ---- */

static struct pp_span_row *shown_row(const struct summing *summing, uint32_t track, uint32_t depth)
{
	struct pp_span_row *row = op_table_find(
		&summing->summary->rows, &(struct pp_span_row){ .track = track, .depth = depth });

	return row && row->is_shown ? row : NULL;
}

static unsigned int bits_of(uint64_t number)
{
	return number ? 64 - (unsigned int)__builtin_clzll(number) : 0;
}

/* The bits of the finest step that joins @slice to the one before it, whose place it then takes. */
static unsigned int bits_to_join(const struct summing *summing, struct pp_span_row *row,
				 const struct pp_slice *slice)
{
	const struct long_slice *longest = summing->weights[row->lane].longest[slice->kind];
	const uint64_t start = slice->start - summing->lanes->start;
	const unsigned int before = OP_MAX(row->last_bits, bits_of(start ^ row->last_start));

	row->last_start = start;
	row->last_bits = bits_of(slice->end - slice->start);
	for (size_t i = 0; i < PP_LONGEST_KEPT; i++)
		if (longest[i].serial == summing->serial)
			row->last_bits = NEVER;
	return OP_MAX(before, row->last_bits);
}

static int count_join(void *arg, const struct pp_slice *slice)
{
	struct summing *summing = arg;
	struct pp_span_row *row = shown_row(summing, slice->track, slice->depth);

	summing->serial++;
	if (row)
		summing->joins[bits_to_join(summing, row, slice)]++;
	return 0;
}

static int sweep(struct summing *summing, const struct pp_lanes_visitor *visitor,
		 struct op_error *err)
{
	summing->serial = 0;
	op_table_each(struct pp_span_row, row, &summing->summary->rows)
		row->last_bits = NEVER;
	return pp_lanes_sweep(summing->lanes, visitor, summing, err);
}

static int find_step(struct summing *summing, struct op_error *err)
{
	static const struct pp_lanes_visitor counter = { .slice = count_join };
	uint64_t left = summing->summary->nr_slices;

	if (left <= PP_MOST_SPANS)
		return 0;
	if (sweep(summing, &counter, err) < 0)
		return op_failure(err->code);
	while (left > PP_MOST_SPANS && summing->bits < NEVER - 1)
		left -= summing->joins[++summing->bits];
	summing->summary->has_joined_spans = true;
	return 0;
}

/* ---- Filling the rows ---- */

static void put_words(struct op_buf *out, const char *lead, const char *text)
{
	op_put_bytes(out, lead, strlen(lead));
	op_put_bytes(out, text, strlen(text));
}

static void add_detail(void *arg, const struct opd_field *field, const char *text, bool is_number)
{
	struct op_buf *out = arg;

	/* Links say the same, and it would give every span a text of its own. */
	if (strcmp(field->name, "correlation") == 0)
		return;
	put_words(out, out->size ? "\n" : "", field->name);
	put_words(out, ": ", text);
	if (is_number && *field->unit)
		put_words(out, " ", field->unit);
}

static int open_span(struct summing *summing, struct pp_span_row *row, const struct pp_slice *slice)
{
	struct op_buf *text = &summing->detail;

	op_buf_clear(text);
	if (pp_slice_details(summing->lanes, slice, add_detail, text) < 0)
		return -ENOMEM;
	op_put_bytes(text, "", 1);

	const int detail =
		text->failed ? -ENOMEM : op_pool_add(&summing->lanes->names, (char *)text->bytes);

	memset(row->kinds, 0, sizeof(row->kinds));
	return detail < 0 ? detail
			  : op_vec_push(&row->spans,
					(struct pp_drawn_span){ .start = slice->start,
								.detail = (uint32_t)detail,
								.kind = slice->kind });
}

static int keep_slice(void *arg, const struct pp_slice *slice)
{
	struct summing *summing = arg;
	struct pp_span_row *row = shown_row(summing, slice->track, slice->depth);
	const uint64_t length = slice->end - slice->start;

	summing->serial++;
	if (!row)
		return 0;
	if ((int)bits_to_join(summing, row, slice) > summing->bits &&
	    open_span(summing, row, slice) < 0)
		return -ENOMEM;

	struct pp_drawn_span *span = &row->spans.at[row->spans.count - 1];

	if (span->count++)
		span->detail = 0;
	span->from_row = PP_NONE;
	span->end = slice->end;
	span->busy += busy_time(slice);
	row->kinds[slice->kind].time += length;
	if (length >= row->kinds[slice->kind].longest) {
		row->kinds[slice->kind].longest = length;
		row->kinds[slice->kind].name = slice->name;
	}
	if (row->kinds[slice->kind].time > row->kinds[span->kind].time)
		span->kind = slice->kind;
	span->name = row->kinds[span->kind].name;
	return 0;
}

/* The last span of @row to have started by @time. */
static uint32_t span_at(const struct pp_span_row *row, uint64_t time)
{
	size_t low = 0, high = row->spans.count;

	while (high - low > 1) {
		const size_t middle = (low + high) / 2;

		*(row->spans.at[middle].start <= time ? &low : &high) = middle;
	}
	return (uint32_t)low;
}

/* It leads to the slice that came last, and lasts until another is joined to that. */
static int keep_link(void *arg, const struct pp_link *link)
{
	const struct summing *summing = arg;
	const struct pp_span_row *from = shown_row(summing, link->from.track, link->from.depth);
	const struct pp_span_row *to = shown_row(summing, link->to.track, link->to.depth);
	struct pp_drawn_span *span = from && to ? &to->spans.at[to->spans.count - 1] : NULL;

	if (span && span->count == 1) {
		span->from_row = op_table_id(&summing->summary->rows, from);
		span->from_index = span_at(from, link->from.time);
		span->from_time = link->from.time;
	}
	return 0;
}

static int keep_level(void *arg, uint32_t counter, uint64_t time, double value)
{
	struct pp_lanes_summary *summary = ((struct summing *)arg)->summary;
	struct pp_levels *levels = &summary->counters.at[counter];

	if (!levels->is_shown)
		return 0;
	/* The last level stands alone, as it holds to the end. */
	if (levels->total <= PP_MOST_LEVELS ||
	    levels->seen++ * (PP_MOST_LEVELS - 1) / (levels->total - 1) >= levels->kept.count)
		return op_vec_push(&levels->kept, (struct pp_level){ time, value });

	struct pp_level *last = &levels->kept.at[levels->kept.count - 1];

	last->value = OP_MAX(last->value, value);
	summary->has_joined_levels = true;
	return 0;
}

int pp_lanes_summarise(struct pp_lanes_summary *summary, struct pp_lanes *lanes,
		       struct op_error *err)
{
	static const struct pp_lanes_visitor weigher = { weigh_slice, NULL, weigh_level };
	static const struct pp_lanes_visitor keeper = { keep_slice, keep_link, keep_level };
	OP_AUTO(drop_summing)
	struct summing summing = { summary, lanes,
				   calloc(lanes->lanes.count + 1, sizeof(struct lane_weight)),
				   .bits = -1 };

	*summary = (struct pp_lanes_summary){ .rows = OP_MAP(struct pp_span_row, lane) };
	if (!summing.weights)
		return op_nomem(err);
	while (summary->counters.count < lanes->counters.count)
		if (op_vec_push(&summary->counters, (struct pp_levels){ 0 }) < 0)
			return op_nomem(err);
	if (sweep(&summing, &weigher, err) < 0)
		return op_failure(err->code);
	if (choose_lanes_and_counters(&summing) < 0 || choose_rows(&summing) < 0)
		return op_nomem(err);
	if (find_step(&summing, err) < 0 || sweep(&summing, &keeper, err) < 0)
		return op_failure(err->code);
	op_vec_each(id, &summary->order) {
		struct pp_span_row *row = pp_span_row_at(summary, *id);

		row->first = summary->nr_spans;
		summary->nr_spans += row->spans.count;
	}
	return 0;
}

void pp_lanes_summary_free(struct pp_lanes_summary *summary)
{
	op_table_each(struct pp_span_row, row, &summary->rows)
		op_vec_free(&row->spans);
	op_vec_each(levels, &summary->counters)
		op_vec_free(&levels->kept);
	op_table_free(&summary->rows);
	op_vec_free(&summary->order);
	op_vec_free(&summary->counters);
}
