#include "libpp/buckets.h"

#include "libop/moment.h"

#define MINUTE (60 * OP_SEC)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define USUAL_BUCKETS 50

struct stretches {
	struct pp_stretch *at;
	size_t count, room;
};

struct share {
	const char *name;
	size_t bucket;

	double weight;
};

struct filling {
	struct pp_buckets *buckets;
	struct pp_selection *selection;
	struct op_table shares;
	struct op_error *err;

	/* The commit being read. Its shares are of bucket 0. */
	uint32_t commit;
	struct pp_amount amount;
	struct op_table pending;
};

static int by_start(const void *a, const void *b)
{
	return OP_COMPARE(((const struct pp_stretch *)a)->start,
			  ((const struct pp_stretch *)b)->start);
}

/* The chosen windows, and whatever was asked for of the idle time before any, by their starts. */
static int list_recorded(const struct pp_selection *selection, struct stretches *list)
{
	const struct pp_window *window = &selection->window;

	op_vec_each(commit, &selection->reader->commits) {
		const struct pp_stretch own = pp_stretch_of(commit);
		const struct pp_stretch idle = pp_window_idle_before(window, commit);

		if ((idle.start < idle.end && op_vec_push(list, idle) < 0) ||
		    (selection->commits[commit - selection->reader->commits.at] &&
		     op_vec_push(list, own) < 0))
			return -ENOMEM;
	}
	op_vec_sort(list, by_start);
	return 0;
}

/* Buckets much shorter than the stored windows would only repeat one another. */
static uint64_t choose_step(uint64_t length, uint64_t usual_window)
{
	static const uint64_t steps[] = {
		OP_SEC,	    2 * OP_SEC, 5 * OP_SEC,  10 * OP_SEC, 30 * OP_SEC, MINUTE,
		2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 30 * MINUTE, HOUR,	       2 * HOUR,
		3 * HOUR,   6 * HOUR,	12 * HOUR,   DAY,
	};
	const uint64_t least = OP_MAX(length / USUAL_BUCKETS, usual_window - usual_window / 4);

	for (size_t i = 0; i < OP_COUNT_OF(steps); i++)
		if (steps[i] >= least)
			return steps[i];
	return (least + DAY - 1) / DAY * DAY;
}

static int lay_out(struct pp_buckets *buckets, const struct stretches *recorded,
		   struct op_error *err)
{
	const struct pp_selection *selection = buckets->symbols->selection;
	const uint64_t start = recorded->at[0].start;
	const int64_t zone = op_zone_offset((time_t)(start / OP_SEC)) * (int64_t)OP_SEC;
	uint64_t end = start + 1, nr_chosen = 0, stored = 0;
	char length[OP_MOMENT_TEXT];

	op_vec_each(stretch, recorded)
		end = OP_MAX(end, stretch->end);
	op_vec_each(commit, &selection->reader->commits) {
		const struct pp_stretch own = pp_stretch_of(commit);

		if (!selection->commits[commit - selection->reader->commits.at])
			continue;
		buckets->longest = OP_MAX(buckets->longest, own.end - own.start);
		stored += own.end - own.start;
		nr_chosen++;
	}
	if (!buckets->step)
		buckets->step = choose_step(end - start, stored / (nr_chosen ?: 1));
	buckets->start = start - OP_MIN(start, (start + (uint64_t)zone) % buckets->step);
	buckets->count = (size_t)((end - 1 - buckets->start) / buckets->step + 1);
	if (buckets->count > PP_MAX_BUCKETS)
		return op_fail(err, E2BIG,
			       "%s makes more than %d such steps; give a longer one, or --since",
			       op_format_length(length, end - start), PP_MAX_BUCKETS);
	buckets->at = calloc(buckets->count, sizeof(*buckets->at));
	return buckets->at ? 0 : op_nomem(err);
}

static size_t bucket_at(const struct pp_buckets *buckets, uint64_t time)
{
	return OP_MIN((size_t)((time - buckets->start) / buckets->step), buckets->count - 1);
}

/* Where the part of a stretch that begins at @time leaves its bucket, or ends. */
static uint64_t part_end(const struct pp_buckets *buckets, uint64_t time, uint64_t end)
{
	return time + OP_MIN(end - time, buckets->step - (time - buckets->start) % buckets->step);
}

/* Time that several sessions have counts once. */
static void mark_recorded(struct pp_buckets *buckets, const struct stretches *recorded)
{
	uint64_t time = 0;

	op_vec_each(stretch, recorded) {
		for (time = OP_MAX(time, stretch->start); time < stretch->end;) {
			const uint64_t next = part_end(buckets, time, stretch->end);

			buckets->at[bucket_at(buckets, time)].recorded += next - time;
			time = next;
		}
	}
}

static int add_share(struct op_table *shares, const char *name, size_t bucket, double weight)
{
	struct share *share = op_table_get(shares, &(struct share){ name, bucket, 0 });

	if (!share)
		return -ENOMEM;
	share->weight += weight;
	return 0;
}

/* The weights of a net event are signed. */
static uint64_t part_of(uint64_t whole, double fraction)
{
	return fraction < 1 ? (uint64_t)(int64_t)((double)(int64_t)whole * fraction) : whole;
}

static int spread_commit(struct filling *filling)
{
	struct pp_buckets *buckets = filling->buckets;
	const struct pp_stretch own =
		pp_stretch_of(&filling->selection->reader->commits.at[filling->commit]);
	const struct pp_amount amount = filling->amount;
	uint64_t time = own.start;

	for (double done = 0; done < 1;) {
		const size_t bucket = bucket_at(buckets, time);

		time = part_end(buckets, time, own.end);

		const double reached =
			time < own.end ? (double)(time - own.start) / (double)(own.end - own.start)
				       : 1;

		pp_amount_add(&buckets->at[bucket].amount,
			      part_of(amount.samples, reached) - part_of(amount.samples, done),
			      part_of(amount.weight, reached) - part_of(amount.weight, done));
		op_table_each(struct share, share, &filling->pending)
			if (add_share(&filling->shares, share->name, bucket,
				      share->weight * (reached - done)) < 0)
				return -ENOMEM;
		done = reached;
	}
	op_table_clear(&filling->pending);
	filling->amount = (struct pp_amount){ 0 };
	return 0;
}

/* Code without a name goes by its image, as its addresses would each be too small to lead. */
static const char *name_of(const struct filling *filling, const struct opdb_count *count,
			   const struct pp_symbol *symbol)
{
	const struct pp_selection *selection = filling->selection;
	const struct pp_options *options = selection->options;

	if (options->nr_group_keys)
		return pp_shown_app(options,
				    pp_text(selection, pp_app_of(selection, count->context)));
	return pp_symbol_name(symbol)
		       ?: pp_shown_path(options,
					pp_symbol_image(filling->buckets->symbols, symbol));
}

static int take_count(void *arg, const struct opdb_count *count)
{
	struct filling *filling = arg;
	const struct pp_selection *selection = filling->selection;
	struct pp_symbols *symbols = filling->buckets->symbols;
	const char *app = pp_text(selection, opdb_context(selection->catalog, count->context)->app);
	const int id = pp_symbols_find(symbols, count->image, count->offset);

	if (id < 0 || (selection->commit_read != filling->commit && filling->pending.count &&
		       spread_commit(filling) < 0))
		return op_nomem(filling->err);

	const struct pp_symbol *symbol = pp_symbol(symbols, (uint32_t)id);

	filling->commit = selection->commit_read;
	if (!symbol->wanted || (filling->buckets->drops_idle && strcmp(app, OPDB_IDLE) == 0))
		return 0;
	pp_amount_add(&filling->amount, count->samples, count->weight);
	if (add_share(&filling->pending, name_of(filling, count, symbol), 0,
		      (double)(int64_t)count->weight) < 0)
		return op_nomem(filling->err);
	return 0;
}

static void offer_leader(struct pp_leader *leaders, struct pp_leader offered)
{
	for (size_t i = 0; i < PP_NR_LEADERS && offered.weight > 0; i++) {
		const struct pp_leader beaten = leaders[i];

		if (offered.weight > beaten.weight) {
			leaders[i] = offered;
			offered = beaten;
		}
	}
}

static void drop_filling(struct filling *filling)
{
	op_table_free(&filling->shares);
	op_table_free(&filling->pending);
}

int pp_buckets_fill(struct pp_buckets *buckets, struct op_error *err)
{
	struct pp_selection *selection = buckets->symbols->selection;
	OP_AUTO_FREE struct stretches recorded = { 0 };
	OP_AUTO(drop_filling)
	struct filling filling = { buckets, selection, OP_MAP(struct share, weight), err,
				   .pending = OP_MAP(struct share, weight) };

	if (list_recorded(selection, &recorded) < 0)
		return op_nomem(err);
	if (!recorded.count)
		return 0;
	if (lay_out(buckets, &recorded, err) < 0 ||
	    pp_each_stored_count(selection, buckets->event, take_count, &filling, err) < 0)
		return op_failure(err->code);
	if (filling.pending.count && spread_commit(&filling) < 0)
		return op_nomem(err);
	mark_recorded(buckets, &recorded);
	op_table_each(struct share, share, &filling.shares)
		offer_leader(buckets->at[share->bucket].leaders,
			     (struct pp_leader){ share->name, share->weight });
	return 0;
}

void pp_buckets_free(struct pp_buckets *buckets)
{
	free(buckets->at);
}
