/* Turns rows, in the order of time, into slices, links and levels. */
#include "libpp/lanes_parts.h"
#include "libpp/view.h"

/* An effect finds its cause if no more than so many others came between. */
#define CAUSES_KEPT ((uint32_t)1 << 17)

struct cause {
	uint64_t pid, correlation;

	struct pp_link_end at;
};

/* The last run of a thread. */
struct runner {
	uint32_t pid, tid;

	const struct pp_lane_source *source;
	uint64_t end;
	uint32_t lane, waits_for;
};

/* The same, as far as it is drawn. A waker is known by its tid alone. */
struct waker {
	uint64_t tid;

	struct pp_link_end at;
	uint64_t end;
};

/* The part that the rows with one set of keys have in a counter. */
struct part {
	uint64_t keys; /* a hash of them */
	uint32_t counter, age;

	double level;
};

struct total {
	uint64_t era, time;
	uint32_t age; /* counts the eras */
	bool is_due;
	double level;
};

struct open_slices {
	uint64_t *at; /* their ends, the outermost first */
	size_t count, room;
};

struct sweep {
	struct pp_lanes *lanes;
	const struct pp_window *window;
	const struct pp_lanes_visitor *visitor;
	void *arg;
	struct op_error *err;

	OP_VEC(struct open_slices) open; /* by track */
	OP_VEC(struct total) totals;	 /* by counter */
	struct op_table causes, older_causes, runners, wakers, parts;
};

static void drop_sweep(struct sweep *sweep)
{
	op_vec_each(open, &sweep->open)
		op_vec_free(open);
	op_vec_free(&sweep->open);
	op_vec_free(&sweep->totals);
	op_table_free(&sweep->causes);
	op_table_free(&sweep->older_causes);
	op_table_free(&sweep->runners);
	op_table_free(&sweep->wakers);
	op_table_free(&sweep->parts);
}

static int id_in(struct op_table *set, const void *key)
{
	const void *entry = op_table_get(set, key);

	return entry ? (int)op_table_id(set, entry) : -ENOMEM;
}

/* ---- Slices ---- */

static bool fits(struct open_slices *open, const struct pp_slice *slice, bool may_nest)
{
	size_t depth = open->count;

	while (depth && open->at[depth - 1] <= slice->start)
		depth--;
	if (depth && (!may_nest || slice->end > open->at[depth - 1]))
		return false;
	open->count = depth;
	return true;
}

/* Puts it on the first track of @lane that it fits. Gives whether it is shown, or -ENOMEM. */
static int show(struct sweep *sweep, uint32_t lane, struct pp_slice *slice)
{
	const bool may_nest = pp_lane_at(sweep->lanes, lane)->kind == PP_LANE_SPANS;

	if (!pp_window_meets(sweep->window, slice->start, slice->end))
		return false;
	slice->start = OP_MAX(slice->start, sweep->window->since);
	slice->end = OP_MIN(slice->end, sweep->window->until ?: UINT64_MAX);
	for (uint32_t index = 0; index < PP_MAX_TRACKS; index++) {
		const int track = id_in(&sweep->lanes->tracks, &(struct pp_track){ lane, index });

		if (track < 0)
			return track;
		while (sweep->open.count <= (size_t)track)
			if (op_vec_push(&sweep->open, (struct open_slices){ 0 }) < 0)
				return -ENOMEM;

		struct open_slices *open = &sweep->open.at[track];

		if (!fits(open, slice, may_nest))
			continue;
		slice->track = (uint32_t)track;
		slice->depth = (uint32_t)open->count;
		if (op_vec_push(open, slice->end) < 0)
			return -ENOMEM;
		return sweep->visitor->slice && sweep->visitor->slice(sweep->arg, slice) < 0
			       ? -ENOMEM
			       : true;
	}
	sweep->lanes->nr_crowded++;
	return false;
}

static struct pp_link_end start_of(const struct pp_slice *slice)
{
	return (struct pp_link_end){ slice->start, slice->track, slice->depth };
}

static int show_link(struct sweep *sweep, const struct pp_link *link)
{
	return sweep->visitor->link ? sweep->visitor->link(sweep->arg, link) : 0;
}

/* ---- Spans ---- */

static int name_or_table(struct pp_lanes *lanes, const struct pp_lane_source *source,
			 const char *pattern, const union opd_value *row)
{
	return pp_fill_pattern(lanes, source, pattern, row)
		       ?: op_pool_add(&lanes->names, source->name);
}

static int lane_of_span(struct pp_lanes *lanes, const struct pp_lane_source *source,
			const union opd_value *row)
{
	const char *const *roles = source->fields.role_texts;
	const bool is_queue = pp_has_role(source, OPD_ROLE_QUEUE);
	const int title =
		name_or_table(lanes, source, roles[OPD_ROLE_QUEUE] ?: roles[OPD_ROLE_LANE], row);
	const struct pp_lane lane = { (uint32_t)row[PP_SPAN_PID].u,
				      is_queue ? 0 : (uint32_t)row[PP_SPAN_TID].u,
				      is_queue ? PP_LANE_QUEUE : PP_LANE_SPANS, (uint32_t)title };

	return title < 0 ? title : id_in(&lanes->lanes, &lane);
}

static int remember_cause(struct sweep *sweep, const struct cause *key)
{
	if (sweep->causes.count == CAUSES_KEPT) {
		const struct op_table spare = sweep->older_causes;

		sweep->older_causes = sweep->causes;
		sweep->causes = spare;
		op_table_clear(&sweep->causes);
	}

	struct cause *cause = op_table_get(&sweep->causes, key);

	if (cause)
		*cause = *key;
	return cause ? 0 : -ENOMEM;
}

static int link_span(struct sweep *sweep, const struct pp_slice *slice)
{
	const struct cause own = { slice->row[PP_SPAN_PID].u, slice->row[PP_SPAN_CORRELATION].u,
				   start_of(slice) };

	if (!own.correlation || !sweep->visitor->link)
		return 0;
	if (pp_has_role(slice->source, OPD_ROLE_EFFECT)) {
		const struct cause *cause = op_table_find(&sweep->causes, &own)
						    ?: op_table_find(&sweep->older_causes, &own);

		if (cause && show_link(sweep, &(struct pp_link){ false, cause->at, own.at,
								 slice->source }) < 0)
			return -ENOMEM;
	}
	return pp_has_role(slice->source, OPD_ROLE_CAUSE) ? remember_cause(sweep, &own) : 0;
}

static int take_span(struct sweep *sweep, const struct pp_lane_source *source,
		     const union opd_value *row)
{
	const char *pattern = source->fields.role_texts[OPD_ROLE_NAME] ?: source->default_name;
	const int name = name_or_table(sweep->lanes, source, pattern, row);
	const int lane = lane_of_span(sweep->lanes, source, row);
	struct pp_slice slice = { .start = row[PP_SPAN_START].u,
				  .end = row[PP_SPAN_END].u,
				  .name = (uint32_t)name,
				  .source = source,
				  .row = row };
	const int shown = name < 0 || lane < 0 ? -ENOMEM : show(sweep, (uint32_t)lane, &slice);

	return shown > 0 ? link_span(sweep, &slice) : shown;
}

/* ---- The states of threads ---- */

static int name_state(struct pp_lanes *lanes, enum pp_slice_kind kind, uint32_t waits_for)
{
	char text[1024];

	if (kind != PP_SLICE_BLOCKED)
		return op_pool_add(&lanes->names,
				   kind == PP_SLICE_RUNNING ? "running" : "runnable");
	snprintf(text, sizeof(text), "blocked%s%s", waits_for ? ": " : "",
		 pp_lanes_text(lanes, waits_for));
	return op_pool_add(&lanes->names, text);
}

static int show_state(struct sweep *sweep, const struct runner *runner, struct pp_slice *slice)
{
	if (slice->start >= slice->end)
		return false;

	const int name = name_state(sweep->lanes, slice->kind, runner->waits_for);

	slice->name = (uint32_t)name;
	slice->source = runner->source;
	return name < 0 ? name : show(sweep, runner->lane, slice);
}

/* Runs come in the order in which they became runnable, so the waker's has come already. */
static int link_wakeup(struct sweep *sweep, uint64_t tid, uint64_t time, const struct pp_slice *to)
{
	const struct waker *waker = op_table_find(&sweep->wakers, &tid);

	if (!tid || !waker || time < waker->at.time || time >= waker->end)
		return 0;
	return show_link(
		sweep,
		&(struct pp_link){ true, { time, waker->at.track, 0 }, start_of(to), to->source });
}

static int show_run(struct sweep *sweep, const struct runner *runner, const union opd_value *row,
		    uint64_t woken)
{
	struct pp_slice run = { .start = row[PP_SPAN_START].u,
				.end = row[PP_SPAN_END].u,
				.kind = PP_SLICE_RUNNING,
				.row = row };
	const int shown = show_state(sweep, runner, &run);

	if (shown <= 0)
		return shown;
	if (link_wakeup(sweep, pp_role_value(runner->source, OPD_ROLE_WAKER, row), woken, &run) < 0)
		return -ENOMEM;

	struct waker *waker = op_table_get(&sweep->wakers, &row[PP_SPAN_TID].u);

	if (waker)
		*waker = (struct waker){ waker->tid, start_of(&run), run.end };
	return waker ? 0 : -ENOMEM;
}

static int take_run(struct sweep *sweep, const struct pp_lane_source *source,
		    const union opd_value *row, uint64_t woken)
{
	const struct pp_lane key = { (uint32_t)row[PP_SPAN_PID].u, (uint32_t)row[PP_SPAN_TID].u,
				     PP_LANE_STATES, 0 };
	const int lane = id_in(&sweep->lanes->lanes, &key);
	const int waits_for = pp_fill_pattern(sweep->lanes, source,
					      source->fields.role_texts[OPD_ROLE_WAITS_FOR], row);
	struct runner *runner =
		op_table_get(&sweep->runners, &(struct runner){ .pid = key.pid, .tid = key.tid });
	struct pp_slice blocked = { .start = pp_before(woken,
						       pp_role_value(source, OPD_ROLE_SLEPT, row)),
				    .end = woken,
				    .kind = PP_SLICE_BLOCKED };
	struct pp_slice runnable = { .start = woken,
				     .end = row[PP_SPAN_START].u,
				     .kind = PP_SLICE_RUNNABLE };

	if (lane < 0 || waits_for < 0 || !runner)
		return -ENOMEM;
	runner->source = source;
	runner->lane = (uint32_t)lane;
	/* If a run between is missing, this wait is not the one that the last run named. */
	if (runner->end != blocked.start)
		runner->waits_for = 0;
	blocked.start = OP_MAX(blocked.start, runner->end);
	if (show_state(sweep, runner, &blocked) < 0 || show_state(sweep, runner, &runnable) < 0 ||
	    show_run(sweep, runner, row, woken) < 0)
		return -ENOMEM;
	runner->end = row[PP_SPAN_END].u;
	runner->waits_for = (uint32_t)waits_for;
	return 0;
}

/* No run tells of a wait that never ended, as in a deadlock. */
static int show_open_waits(struct sweep *sweep)
{
	op_table_each(struct runner, runner, &sweep->runners) {
		const struct pp_thread key = { .pid = runner->pid, .tid = runner->tid };
		const struct pp_thread *thread = op_table_find(&sweep->lanes->threads, &key);
		struct pp_slice blocked = { .start = runner->end,
					    .end = thread ? thread->waiting_at : 0,
					    .kind = PP_SLICE_BLOCKED };

		if (show_state(sweep, runner, &blocked) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* ---- Counters ---- */

static int show_level(struct sweep *sweep, struct total *total)
{
	const bool is_shown = total->is_due && sweep->visitor->level;

	total->is_due = false;
	return is_shown ? sweep->visitor->level(sweep->arg, (uint32_t)(total - sweep->totals.at),
						total->time, total->level)
			: 0;
}

static uint64_t hash_keys(const struct opdb_fields *fields, const union opd_value *row)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < fields->count; i++) {
		if (fields->roles[i] == OPDB_KEY) {
			hash = (hash ^ row[i].u) * UINT64_C(0x9e3779b97f4a7c15);
			hash ^= hash >> 32;
		}
	}
	return hash;
}

static struct total *total_of(struct sweep *sweep, const struct pp_lane_source *source,
			      const union opd_value *row)
{
	struct pp_lanes *lanes = sweep->lanes;
	const int name =
		name_or_table(lanes, source, source->fields.role_texts[OPD_ROLE_NAME], row);
	const int unit =
		op_pool_add(&lanes->names, source->fields.at[source->places[OPD_ROLE_LEVEL]].unit);
	const struct pp_counter key = { (uint32_t)name, (uint32_t)unit };
	const int id = name < 0 || unit < 0 ? -ENOMEM : id_in(&lanes->counters, &key);

	if (id < 0 || ((size_t)id == sweep->totals.count &&
		       op_vec_push(&sweep->totals, (struct total){ 0 }) < 0))
		return NULL;
	return &sweep->totals.at[id];
}

/* The rows of one moment make one level. Those before the window count as at its start. */
static int take_level(struct sweep *sweep, const struct pp_lane_source *source,
		      const union opd_value *row)
{
	const int place = source->places[OPD_ROLE_LEVEL];
	const enum opd_type type = source->fields.at[place].type;
	const uint64_t time = OP_MAX(row[0].u, sweep->window->since);
	const uint64_t era = pp_role_value(source, OPD_ROLE_ERA, row);

	if (!pp_has_value(type, row[place]) || !pp_window_meets(sweep->window, time, time))
		return 0;

	struct total *total = total_of(sweep, source, row);

	if (!total || (total->time != time && show_level(sweep, total) < 0))
		return -ENOMEM;
	if (total->era != era)
		*total = (struct total){ .era = era, .age = total->age + 1 };

	const struct part key = { hash_keys(&source->fields, row),
				  (uint32_t)(total - sweep->totals.at), total->age, 0 };
	struct part *part = op_table_get(&sweep->parts, &key);
	const double value = type == OPD_REAL  ? row[place].real
			     : type == OPD_INT ? (double)row[place].i
					       : (double)row[place].u;

	if (!part)
		return -ENOMEM;
	total->level += source->fields.roles[place] == OPDB_DELTA ? value : value - part->level;
	total->time = time;
	total->is_due = true;
	part->level = value;
	return 0;
}

static int take_record(void *arg, const struct pp_record *record)
{
	struct sweep *sweep = arg;
	const struct pp_lane_source *source = &sweep->lanes->sources.at[record->tag];
	const union opd_value *row = (const void *)record->words;
	const int rc = !source->is_spans       ? take_level(sweep, source, row)
		       : pp_has_states(source) ? take_run(sweep, source, row, record->time)
					       : take_span(sweep, source, row);

	return rc < 0 ? op_nomem(sweep->err) : 0;
}

int pp_lanes_sweep(struct pp_lanes *lanes, const struct pp_lanes_visitor *visitor, void *arg,
		   struct op_error *err)
{
	OP_AUTO(drop_sweep)
	struct sweep sweep = {
		lanes,
		&lanes->sites.selection->window,
		visitor,
		arg,
		err,
		.causes = OP_MAP(struct cause, at),
		.older_causes = OP_MAP(struct cause, at),
		.runners = OP_MAP(struct runner, source),
		.wakers = OP_MAP(struct waker, at),
		.parts = OP_MAP(struct part, level),
	};

	lanes->nr_crowded = 0;
	if (pp_spool_each(&lanes->spool, take_record, &sweep, err) < 0)
		return op_failure(err->code);
	op_vec_each(total, &sweep.totals)
		if (show_level(&sweep, total) < 0)
			return op_nomem(err);
	return show_open_waits(&sweep) < 0 ? op_nomem(err) : 0;
}
