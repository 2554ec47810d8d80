/* Reads the rows that have a place on a timeline, puts them on one clock, and has them sorted. */
#include <opscope/file.h>

#include "libpp/lanes_parts.h"
#include "libpp/tables.h"

/* Two pairings of the clocks that differ by less are readings of the same. */
#define CLOCK_SLACK OP_SEC

_Static_assert(OPDB_MAX_FIELDS <= PP_RECORD_WORDS, "a row fits a record");

struct reading {
	struct pp_lanes *lanes;
	const struct pp_lane_source *source;
	struct op_error *err;
};

static uint64_t distance(uint64_t a, uint64_t b)
{
	return OP_MIN(a - b, b - a);
}

/* An import that knows no date is taken to be of the boot whose clock it comes nearest to. */
static uint64_t borrow_shift(const struct pp_lanes *lanes, uint64_t time)
{
	const struct opdb_reader *reader = lanes->sites.selection->reader;
	uint64_t nearest = UINT64_MAX, shift = 0;

	for (size_t i = 0; i < reader->commits.count; i++) {
		const struct opdb_window *window = &reader->commits.at[i].window;

		if (window->wall_end != window->end && distance(window->end, time) < nearest) {
			nearest = distance(window->end, time);
			shift = lanes->shifts[i];
		}
	}
	return shift;
}

/* Each sync pairs the clocks anew, with a jitter that would make slices which abut overlap. */
static int pair_clocks(struct pp_lanes *lanes)
{
	const struct opdb_reader *reader = lanes->sites.selection->reader;
	OP_AUTO_FREE OP_VEC(uint64_t) known = { 0 };

	lanes->shifts = calloc(reader->commits.count + 1, sizeof(uint64_t));
	if (!lanes->shifts)
		return -ENOMEM;
	for (size_t i = 0; i < reader->commits.count; i++) {
		const struct opdb_window *window = &reader->commits.at[i].window;
		const uint64_t shift = window->wall_end - window->end;
		size_t at = known.count;

		while (at && distance(known.at[at - 1], shift) >= CLOCK_SLACK)
			at--;
		if (!at && op_vec_push(&known, shift) < 0)
			return -ENOMEM;
		lanes->shifts[i] = at ? known.at[at - 1] : shift;
	}
	for (size_t i = 0; known.count > 1 && i < reader->commits.count; i++)
		if (!lanes->shifts[i])
			lanes->shifts[i] = borrow_shift(lanes, reader->commits.at[i].window.end);
	return 0;
}

static int place_of(const struct opdb_fields *fields, const char *name, enum opd_type type)
{
	const int place = name ? opdb_fields_find(fields, name, strlen(name)) : -1;

	return place >= 0 && (!type || fields->at[place].type == type) ? place : -1;
}

/* Without a role that says more, a span is called by its first text. */
static void find_places(struct pp_lane_source *source)
{
	const struct opdb_fields *fields = &source->fields;

	for (size_t kind = 0; kind < OPDB_NR_ROLE_KINDS; kind++)
		source->places[kind] = place_of(fields, fields->role_texts[kind], 0);
	source->pid = place_of(fields, "pid", OPD_UINT);
	source->tid = place_of(fields, "tid", OPD_UINT);
	source->site = place_of(fields, "site", OPD_SITE);
	for (size_t i = fields->count; source->is_spans && !pp_has_states(source) && i--;)
		if (fields->at[i].type == OPD_TEXT)
			snprintf(source->default_name, sizeof(source->default_name), "{%s}",
				 fields->at[i].name);
}

static bool tells_of_threads(const struct pp_lane_source *source)
{
	return !source->is_spans && source->pid >= 0 && source->tid >= 0 &&
	       (pp_has_role(source, OPD_ROLE_THREAD_NAME) ||
		pp_has_role(source, OPD_ROLE_PROCESS_NAME) ||
		pp_has_role(source, OPD_ROLE_IS_WAITING));
}

static bool is_drawn(const struct pp_lane_source *source)
{
	if (!source->is_spans)
		return source->places[OPD_ROLE_LEVEL] >= 0;
	return source->fields.count >= PP_SPAN_OWN_FIELDS && !pp_has_role(source, OPD_ROLE_HIDDEN);
}

static int find_sources(struct pp_lanes *lanes, struct op_error *err)
{
	const struct pp_selection *selection = lanes->sites.selection;

	op_table_each(struct opdb_table, table, &selection->catalog->parts[OPDB_TABLES]) {
		const struct pp_lane_source blank = { .name = pp_text(selection, table->name),
						      .feature = pp_text(selection, table->feature),
						      .is_spans = table->kind == OPD_SPANS };

		if (pp_find_table(selection, blank.name) != table)
			continue;
		if (op_vec_push(&lanes->sources, blank) < 0)
			return op_nomem(err);

		struct pp_lane_source *source = &lanes->sources.at[lanes->sources.count - 1];

		if (pp_table_fields(selection, table, &source->fields, err) < 0)
			return op_failure(err->code);
		find_places(source);
	}
	return 0;
}

static struct pp_thread *thread_of(struct pp_lanes *lanes, uint64_t pid, uint64_t tid)
{
	return op_table_get(&lanes->threads,
			    &(struct pp_thread){ .pid = (uint32_t)pid, .tid = (uint32_t)tid });
}

/* @name may be -ENOMEM, or 0 for none. */
static int name_thread(struct pp_lanes *lanes, uint64_t pid, uint64_t tid, int name)
{
	struct pp_thread *thread = name > 0 ? thread_of(lanes, pid, tid) : NULL;

	if (thread)
		thread->name = (uint32_t)name;
	return thread || !name ? 0 : -ENOMEM;
}

static int name_program(struct pp_lanes *lanes, uint64_t pid, const struct opdb_context *context)
{
	const char *app = context ? pp_text(lanes->sites.selection, context->app) : OPDB_UNKNOWN;

	if (strcmp(app, OPDB_UNKNOWN) == 0 || *pp_process_name(lanes, (uint32_t)pid))
		return 0;
	return name_thread(lanes, pid, OPDB_ALL, op_pool_add(&lanes->names, op_basename(app)));
}

static int name_from_contexts(struct pp_lanes *lanes)
{
	const struct pp_selection *selection = lanes->sites.selection;

	op_table_each(struct opdb_context, context, &selection->catalog->parts[OPDB_CONTEXTS]) {
		if (context->tgid == OPDB_ALL || context->tid == OPDB_ALL)
			continue;

		const int name = op_pool_add(&lanes->names, pp_text(selection, context->thread));

		if (name_program(lanes, context->tgid, context) < 0 ||
		    name_thread(lanes, context->tgid, context->tid, name) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int note_thread(struct pp_lanes *lanes, const struct pp_lane_source *source,
		       const union opd_value *row)
{
	const char *const *roles = source->fields.role_texts;
	const uint64_t pid = row[source->pid].u, tid = row[source->tid].u;

	if (pp_role_value(source, OPD_ROLE_IS_WAITING, row)) {
		struct pp_thread *thread = thread_of(lanes, pid, tid);

		if (!thread)
			return -ENOMEM;
		thread->waiting_at = OP_MAX(thread->waiting_at, row[0].u);
	}
	return name_thread(lanes, pid, tid,
			   pp_fill_pattern(lanes, source, roles[OPD_ROLE_THREAD_NAME], row))
		       ?: name_thread(lanes, pid, OPDB_ALL,
				      pp_fill_pattern(lanes, source, roles[OPD_ROLE_PROCESS_NAME],
						      row));
}

static int choose_process(struct pp_lanes *lanes, uint64_t pid)
{
	struct pp_thread *process = thread_of(lanes, pid, OPDB_ALL);

	if (process)
		process->is_chosen = true;
	return process ? 0 : -ENOMEM;
}

/* With some of its runs missing, a thread's states would mislead. So code chooses processes. */
static bool wants_states(struct pp_lanes *lanes, uint64_t pid)
{
	const struct pp_spec *spec = &lanes->sites.selection->options->spec;
	const struct pp_thread *process = op_table_find(
		&lanes->threads, &(struct pp_thread){ .pid = (uint32_t)pid, .tid = OPDB_ALL });
	const char *name = process ? pp_lanes_text(lanes, process->name) : "";

	return pp_site_is_wanted(&lanes->sites, 0) || (process && process->is_chosen) ||
	       pp_spec_names(spec, PP_TAG_BARE, name) || pp_spec_names(spec, PP_TAG_IMAGE, name);
}

static int take_row(void *arg, const union opd_value *values)
{
	const struct reading *reading = arg;
	const struct pp_lane_source *source = reading->source;
	struct pp_lanes *lanes = reading->lanes;
	const uint64_t shift = lanes->shifts[lanes->sites.commit];
	struct pp_record head = { .time = values[0].u + shift,
				  .tag = (uint32_t)(source - lanes->sources.at),
				  .nr_words = (uint32_t)source->fields.count };
	union opd_value row[OPDB_MAX_FIELDS];

	if (pp_has_states(source) && !wants_states(lanes, values[PP_SPAN_PID].u))
		return 0;
	if (source->site >= 0 && source->pid >= 0 &&
	    choose_process(lanes, values[source->pid].u) < 0)
		return op_nomem(reading->err);
	/* Cells are compared as numbers, of which a pointer may fill only a part. */
	for (size_t i = 0; i < source->fields.count; i++) {
		row[i].u = source->fields.at[i].type == OPD_TEXT ? 0 : values[i].u;
		if (source->fields.at[i].type == OPD_TEXT)
			row[i].text = values[i].text;
	}
	row[0].u = head.time;
	if (tells_of_threads(source) && note_thread(lanes, source, row) < 0)
		return op_nomem(reading->err);
	if (!is_drawn(source))
		return 0;
	if (source->is_spans) {
		row[PP_SPAN_END].u = OP_MAX(values[PP_SPAN_END].u + shift, head.time);
		head.time = pp_before(head.time, pp_role_value(source, OPD_ROLE_READY, row));
		head.rank = pp_has_states(source) ? row[PP_SPAN_END].u : ~row[PP_SPAN_END].u;
		if (source->site >= 0 &&
		    name_program(lanes, values[PP_SPAN_PID].u,
				 pp_site_context(&lanes->sites, values[source->site].u)) < 0)
			return op_nomem(reading->err);
	}
	return pp_spool_add(&lanes->spool, &head, row, reading->err);
}

/*
 * A run tells of the wait before it and names the one after, so runs outside the window bear on
 * what is inside. The sweep does the cutting.
 */
static int read_runs(struct reading *reading, const char *const *names)
{
	struct pp_selection *selection = reading->lanes->sites.selection;
	const struct pp_window asked = selection->window;

	if (pp_window_is_bounded(&asked))
		selection->window = (struct pp_window){ .since = asked.start, .until = UINT64_MAX };
	selection->window.since = OP_MIN(selection->window.since, asked.since);
	reading->lanes->sites.takes_any_site = true;

	const int rc = pp_each_row(&reading->lanes->sites, reading->source->name, names, take_row,
				   reading, reading->err);

	reading->lanes->sites.takes_any_site = false;
	selection->window = asked;
	return rc;
}

static int read_source(struct pp_lanes *lanes, const struct pp_lane_source *source,
		       struct op_error *err)
{
	struct reading reading = { lanes, source, err };
	const char *names[OPDB_MAX_FIELDS + 1] = { 0 };

	if (!is_drawn(source) && !tells_of_threads(source))
		return 0;
	for (size_t i = 0; i < source->fields.count; i++)
		names[i] = source->fields.at[i].name;
	if (pp_has_states(source))
		return read_runs(&reading, names);
	if (!source->is_spans &&
	    pp_each_earlier_row(&lanes->sites, source->name, names, take_row, &reading, err) < 0)
		return op_failure(err->code);
	return pp_each_row(&lanes->sites, source->name, names, take_row, &reading, err);
}

static void widen(struct pp_lanes *lanes, uint64_t start, uint64_t end)
{
	lanes->start = OP_MIN(lanes->start, start);
	lanes->end = OP_MAX(lanes->end, end);
}

static int meet_slice(void *arg, const struct pp_slice *slice)
{
	struct pp_lanes *lanes = arg;

	widen(lanes, slice->start, slice->end);
	lanes->nr_slices++;
	return 0;
}

static int meet_level(void *arg, uint32_t counter, uint64_t time, double value)
{
	(void)counter, (void)value;
	widen(arg, time, time);
	return 0;
}

int pp_lanes_read(struct pp_lanes *lanes, struct pp_selection *selection, struct op_error *err)
{
	static const struct pp_lanes_visitor survey = { .slice = meet_slice, .level = meet_level };

	*lanes = (struct pp_lanes){
		.sites = { .selection = selection },
		.lanes = OP_SET(struct pp_lane),
		.counters = OP_SET(struct pp_counter),
		.tracks = OP_SET(struct pp_track),
		.start = UINT64_MAX,
		.threads = OP_MAP(struct pp_thread, name),
		.patterns = OP_MAP(struct pp_filled, name),
	};
	if (pair_clocks(lanes) < 0 || name_from_contexts(lanes) < 0)
		return op_nomem(err);
	if (find_sources(lanes, err) < 0)
		return op_failure(err->code);
	op_vec_each(source, &lanes->sources)
		if (!pp_has_states(source) && read_source(lanes, source, err) < 0)
			return op_failure(err->code);
	/* Those have chosen the processes for these. */
	op_vec_each(source, &lanes->sources)
		if (pp_has_states(source) && read_source(lanes, source, err) < 0)
			return op_failure(err->code);
	return pp_lanes_sweep(lanes, &survey, lanes, err);
}

void pp_lanes_free(struct pp_lanes *lanes)
{
	op_vec_each(source, &lanes->sources)
		opdb_fields_free(&source->fields);
	op_vec_free(&lanes->sources);
	pp_sites_free(&lanes->sites);
	op_pool_free(&lanes->names);
	op_table_free(&lanes->lanes);
	op_table_free(&lanes->counters);
	op_table_free(&lanes->tracks);
	op_table_free(&lanes->threads);
	op_table_free(&lanes->patterns);
	pp_demangler_free(&lanes->demangler);
	pp_spool_free(&lanes->spool);
	free(lanes->shifts);
}

const char *pp_thread_name(const struct pp_lanes *lanes, uint32_t pid, uint32_t tid)
{
	const struct pp_thread *thread =
		op_table_find(&lanes->threads, &(struct pp_thread){ .pid = pid, .tid = tid });

	return thread ? pp_lanes_text(lanes, thread->name) : "";
}

const char *pp_process_name(const struct pp_lanes *lanes, uint32_t pid)
{
	return pp_thread_name(lanes, pid, OPDB_ALL);
}

int pp_compare_tracks(const void *left, const void *right, void *lanes)
{
	const struct pp_track *x = pp_track_at(lanes, *(const uint32_t *)left);
	const struct pp_track *y = pp_track_at(lanes, *(const uint32_t *)right);
	const struct pp_lane *a = pp_lane_at(lanes, x->lane), *b = pp_lane_at(lanes, y->lane);
	const bool a_is_queue = a->kind == PP_LANE_QUEUE, b_is_queue = b->kind == PP_LANE_QUEUE;
	const char *a_title = pp_lanes_text(lanes, a->title);
	const char *b_title = pp_lanes_text(lanes, b->title);
	int order = OP_COMPARE(a->pid, b->pid) ?: OP_COMPARE(b_is_queue, a_is_queue);

	order = order ?: OP_COMPARE(a->tid, b->tid) ?: OP_COMPARE(a->kind, b->kind);
	return order ?: strverscmp(a_title, b_title) ?: OP_COMPARE(x->index, y->index);
}
