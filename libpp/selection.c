#include "libpp/selection.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "libpp/event_names.h"
#include "libpp/fleet.h"
#include "libpp/groups.h"
#include "libpp/sessions.h"

#define MODES (OPDB_EVENT_KERNEL | OPDB_EVENT_USER)

/* A count needs both its image and its context ALLOWED, and a bare word to have NAMED either. */
enum {
	ALLOWED = 1,
	NAMED = 2,
	OTHER_IDS = 4, /* a context's process, thread or CPU is ruled out */
};

static uint8_t judge_path(const struct pp_spec *spec, enum pp_tag tag, const char *path)
{
	if (!pp_spec_allows_path(spec, tag, path) ||
	    pp_spec_names(spec, PP_TAG_IMAGE_EXCLUDE, path))
		return 0;
	return pp_spec_allows_path(spec, PP_TAG_BARE, path) ? ALLOWED | NAMED : ALLOWED;
}

static uint8_t judge_context(const struct pp_selection *selection,
			     const struct opdb_context *context)
{
	const struct pp_spec *spec = &selection->options->spec;
	const bool allowed = pp_spec_allows_id(spec, PP_TAG_TGID, context->tgid) &&
			     pp_spec_allows_id(spec, PP_TAG_TID, context->tid) &&
			     pp_spec_allows_id(spec, PP_TAG_CPU, context->cpu);

	if (!pp_spec_allows_cgroup(spec, pp_text(selection, context->cgroup)))
		return 0;
	return judge_path(spec, PP_TAG_IMAGE, pp_text(selection, context->app)) |
	       (allowed ? 0 : OTHER_IDS);
}

/* The events are ids, or what @map makes of ids. A commit's extents lie side by side. */
static bool share_a_commit(const struct opdb_reader *reader, const uint32_t *map, uint32_t a,
			   uint32_t b)
{
	uint32_t last[2] = { PP_NONE, PP_NONE };

	op_vec_each(extent, &reader->extents) {
		if (extent->type != OPDB_BLOCK_COUNTS)
			continue;

		const uint32_t event = map ? map[extent->event] : extent->event;

		if (event != a && event != b)
			continue;
		last[event == b] = extent->commit;
		if (last[0] == last[1])
			return true;
	}
	return false;
}

bool pp_ran_together(const struct pp_selection *selection, uint32_t a, uint32_t b)
{
	return share_a_commit(selection->reader, selection->event_of, a, b);
}

bool pp_names_event(const struct pp_selection *selection, const char *word, const char *name)
{
	op_table_each(struct opdb_event, event, &selection->catalog->parts[OPDB_EVENTS])
		if (strcasecmp(word, pp_text(selection, event->name)) == 0)
			return strcasecmp(word, name) == 0;
	if (strpbrk(word, "*?["))
		return fnmatch(word, name, FNM_CASEFOLD) == 0;
	return pp_event_is_like(word, name);
}

bool pp_allows_event(const struct pp_selection *selection, const char *name)
{
	const struct pp_list *words = &selection->options->spec.values[PP_TAG_EVENT];

	op_vec_each(word, words)
		if (pp_names_event(selection, *word, name))
			return true;
	return !words->count;
}

bool pp_is_imported(const struct pp_selection *selection, uint32_t event)
{
	for (uint32_t i = 0; i < selection->events.count; i++)
		if ((event == PP_NONE || event == i) &&
		    strcmp(selection->events.at[i].description, OPDB_IMPORTED) != 0)
			return false;
	return selection->events.count;
}

const char *pp_how_to_record_stacks(const struct pp_selection *selection, uint32_t event)
{
	if (event == PP_NONE ? pp_has_arcs(selection) : selection->events.at[event].has_arcs)
		return "see the pairs of callers and callees that OProfile kept with 'opreport "
		       "-c', or record again with this 'operf -g'";
	return pp_is_imported(selection, event)
		       ? "record with 'perf record -g' or 'perf record --call-graph dwarf'"
		       : "record with 'operf -g' or 'opcontrol --callgraph=DEPTH'";
}

static bool may_add(const struct pp_selection *selection, uint32_t a, uint32_t b)
{
	const struct opdb_event *x = opdb_event(selection->catalog, a);
	const struct opdb_event *y = opdb_event(selection->catalog, b);

	if (x->name != y->name || x->unit != y->unit || (x->flags ^ y->flags) & MODES)
		return false;
	if (!pp_same_mask(pp_text(selection, x->mask), pp_text(selection, y->mask)))
		return selection->options->merge & PP_MERGE_MASK;
	return x->flags & y->flags & OPDB_EVENT_NET ||
	       !share_a_commit(selection->reader, NULL, a, b);
}

/* Arcs follow their samples, which the catalog has first. */
static uint32_t group_of_arcs(const struct pp_selection *selection, uint32_t id)
{
	struct opdb_event twin = *opdb_event(selection->catalog, id);

	twin.flags &= ~(uint32_t)OPDB_EVENT_ARCS;
	for (uint32_t other = 0; other < id; other++)
		if (memcmp(&twin, opdb_event(selection->catalog, other), sizeof(twin)) == 0)
			return selection->event_of[other];
	return 0;
}

static bool may_join(const struct pp_selection *selection, uint32_t id, uint32_t group)
{
	for (uint32_t member = 0; member < id; member++)
		if (selection->event_of[member] == group && !may_add(selection, member, id))
			return false;
	return true;
}

static bool is_amount(const struct pp_selection *selection, const struct opdb_event *event)
{
	const char *unit = pp_text(selection, event->unit);

	return event->feature && (strcmp(unit, "ns") == 0 || strcmp(unit, "bytes") == 0);
}

static int select_event(struct pp_selection *selection, uint32_t id)
{
	const struct opdb_event *stored = opdb_event(selection->catalog, id);
	const bool is_rate = stored->flags & OPDB_EVENT_RATE;
	const struct pp_event event = {
		.name = pp_text(selection, stored->name),
		.mask = pp_text(selection, stored->mask),
		.unit = pp_text(selection, stored->unit),
		.description = pp_text(selection, stored->description),
		.flags = stored->flags & MODES,
		.is_detail = true,
		.has_mean = stored->flags & OPDB_EVENT_MEAN,
		.is_amount = is_amount(selection, stored),
		.is_net = stored->flags & OPDB_EVENT_NET,
	};
	uint32_t group = stored->flags & OPDB_EVENT_ARCS ? group_of_arcs(selection, id) : 0;
	char count[32];

	selection->event_of[id] = PP_NONE;
	if (!pp_allows_event(selection, event.name) ||
	    !pp_spec_allows_setting(&selection->options->spec, event.mask, stored->period, is_rate))
		return 0;
	group = OP_MIN(group, (uint32_t)selection->events.count);
	while (group < selection->events.count && !may_join(selection, id, group))
		group++;
	if (group == selection->events.count && op_vec_push(&selection->events, event) < 0)
		return -ENOMEM;
	selection->event_of[id] = group;

	struct pp_event *joined = &selection->events.at[group];

	if (!(stored->flags & OPDB_EVENT_DETAIL))
		joined->is_detail = false;
	if (stored->flags & OPDB_EVENT_ARCS)
		joined->has_arcs = true;
	if (!pp_same_mask(joined->mask, event.mask))
		joined->mask = "multiple";
	snprintf(count, sizeof(count), "%" PRIu64 "%s", stored->period, is_rate ? "hz" : "");
	if (stored->period && !event.is_net)
		pp_mention(&joined->counts, count);
	return 0;
}

static int match_catalog(struct pp_selection *selection)
{
	const struct opdb_catalog *catalog = selection->catalog;
	const size_t nr_commits = selection->reader->commits.count;
	const uint32_t nr_events = opdb_count_of(catalog, OPDB_EVENTS);
	const uint32_t nr_images = opdb_count_of(catalog, OPDB_IMAGES);
	const uint32_t nr_contexts = opdb_count_of(catalog, OPDB_CONTEXTS);

	selection->commits = calloc(nr_commits + 1, sizeof(bool));
	selection->event_of = calloc(nr_events + 1, sizeof(uint32_t));
	selection->images = calloc(nr_images + 1, 1);
	selection->contexts = calloc(nr_contexts + 1, 1);
	if (!selection->commits || !selection->event_of || !selection->images ||
	    !selection->contexts)
		return -ENOMEM;

	for (uint32_t id = 0; id < nr_images; id++)
		selection->images[id] =
			judge_path(&selection->options->spec, PP_TAG_LIB_IMAGE,
				   pp_text(selection, opdb_image(catalog, id)->path));
	/* Loading the stacks may add this one, for sites whose own are lost. */
	selection->images[nr_images] =
		judge_path(&selection->options->spec, PP_TAG_LIB_IMAGE, OPDB_TRUNCATED);
	for (uint32_t id = 0; id < nr_contexts; id++)
		selection->contexts[id] = judge_context(selection, opdb_context(catalog, id));
	for (uint32_t id = 0; id < nr_events; id++)
		if (select_event(selection, id) < 0)
			return -ENOMEM;
	return 0;
}

static uint32_t event_of_extent(const struct pp_selection *selection,
				const struct opdb_extent *extent)
{
	return pp_selects(selection, extent, OPDB_BLOCK_COUNTS) ? selection->event_of[extent->event]
								: PP_NONE;
}

/* The last time that a session began a net event again from nothing. */
struct level_run {
	uint64_t session, name;

	uint64_t period;
};

static int drop_earlier_levels(struct pp_selection *selection)
{
	OP_AUTO(op_table_free) struct op_table runs = OP_MAP(struct level_run, period);
	const struct opdb_reader *reader = selection->reader;

	/* The first pass finds the last runs, and the second drops the others. */
	for (int pass = 0; pass < 2; pass++) {
		op_vec_each(extent, &reader->extents) {
			if (event_of_extent(selection, extent) == PP_NONE)
				continue;

			const struct opdb_event *event =
				opdb_event(selection->catalog, extent->event);
			const struct level_run key = {
				.session = reader->commits.at[extent->commit].origin.session,
				.name = event->name,
			};

			if (!(event->flags & OPDB_EVENT_NET) || !event->period)
				continue;

			struct level_run *last = op_table_get(&runs, &key);

			if (!last)
				return -ENOMEM;
			last->period = OP_MAX(last->period, event->period);
			if (event->period < last->period)
				selection->event_of[extent->event] = PP_NONE;
		}
	}
	return 0;
}

static int open_sessions(struct pp_selection *selection, bool with_rows, struct op_error *err)
{
	const struct pp_options *options = selection->options;
	const struct pp_spec *spec = &options->spec;
	const struct pp_window *window = &selection->window;

	if (pp_spec_has(spec, PP_TAG_HOST) || pp_spec_has(spec, PP_TAG_LABEL) ||
	    pp_groups_by(options, PP_GROUP_HOST) || pp_groups_by(options, PP_GROUP_LABEL))
		return op_fail(err, EINVAL,
			       "only a fleet has hosts and labels; use 'opreport --fleet=URL'");
	if (opdb_reader_new(&selection->reader, err) < 0)
		return op_failure(err->code);
	selection->reader->choice = (struct opdb_choice){ .since = window->since,
							  .until = window->until,
							  .with_idle = true,
							  .with_rows = with_rows };
	return pp_sessions_open(selection->reader, spec, &selection->sessions, err);
}

static int open_selection(struct pp_selection *selection, const struct pp_options *options,
			  bool with_rows, struct op_error *err)
{
	struct pp_window *window = &selection->window;

	*selection = (struct pp_selection){ .options = options };
	if (pp_window_ask(window, &options->spec, err) < 0 ||
	    (options->fleet ? options->fleet->read(selection, err)
			    : open_sessions(selection, with_rows, err)) < 0)
		return op_failure(err->code);
	selection->catalog = &selection->reader->catalog;
	if (match_catalog(selection) < 0)
		return op_nomem(err);
	if (pp_window_choose(window, selection->reader, selection->commits, err) < 0 ||
	    pp_groups_name(selection, err) < 0)
		return op_failure(err->code);
	if (options->fleet)
		window->recorded = (uint64_t)OP_MIN(selection->host_seconds * 1e9, 0x1p63);
	else if (drop_earlier_levels(selection) < 0)
		return op_nomem(err);
	op_vec_each(extent, &selection->reader->extents) {
		uint32_t event = event_of_extent(selection, extent);

		if (event < selection->events.count)
			selection->events.at[event].recorded += extent->items;
	}
	return 0;
}

int pp_select(struct pp_selection *selection, const struct pp_options *options,
	      struct op_error *err)
{
	return open_selection(selection, options, false, err);
}

int pp_select_with_rows(struct pp_selection *selection, const struct pp_options *options,
			struct op_error *err)
{
	return open_selection(selection, options, true, err);
}

void pp_selection_free(struct pp_selection *selection)
{
	if (selection->reader)
		opdb_reader_free(selection->reader);
	pp_list_free(&selection->sessions);
	op_vec_free(&selection->events);
	free(selection->commits);
	free(selection->event_of);
	free(selection->images);
	free(selection->contexts);
	free(selection->groups);
	free(selection->origins);
}

void pp_select_image(struct pp_selection *selection, uint32_t image)
{
	for (uint32_t id = 0; id < opdb_count_of(selection->catalog, OPDB_IMAGES); id++)
		if (id != image)
			selection->images[id] = 0;
}

bool pp_selects_code(const struct pp_selection *selection, const struct opdb_count *count)
{
	const struct opdb_catalog *catalog = selection->catalog;
	const uint8_t context = selection->contexts[count->context];
	const uint8_t image = selection->images[count->image];

	if (!(context & image & ALLOWED) || !((context | image) & NAMED))
		return false;
	return !selection->options->spec.own_code_only ||
	       opdb_context(catalog, count->context)->app ==
		       opdb_image(catalog, count->image)->path;
}

static inline int offer(struct pp_selection *selection, const struct opdb_count *count,
			int (*visit)(void *arg, const struct opdb_count *count), void *arg,
			struct op_error *err)
{
	int rc = !(selection->contexts[count->context] & OTHER_IDS) &&
		 pp_selects_code(selection, count);

	if (rc && selection->filter)
		rc = selection->keeps(selection->filter, count);
	if (rc < 0)
		return op_nomem(err);
	return rc ? visit(arg, count) : 0;
}

static int add_change(struct op_table *sums, const struct opdb_count *count, struct op_error *err)
{
	struct opdb_count *sum = op_table_get(sums, count);

	if (!sum)
		return op_nomem(err);
	sum->weight += count->weight;
	return 0;
}

/* The counts of net events go into @sums instead, unless that is NULL. */
static int read_counts(struct pp_selection *selection, enum opdb_block_type type, uint32_t event,
		       struct op_table *sums,
		       int (*visit)(void *arg, const struct opdb_count *count), void *arg,
		       struct op_error *err)
{
	op_vec_each(extent, &selection->reader->extents) {
		const uint32_t found = pp_selects(selection, extent, type)
					       ? selection->event_of[extent->event]
					       : PP_NONE;
		const struct opdb_count *counts;

		if (found == PP_NONE || (event != PP_NONE && found != event) ||
		    selection->events.at[found].is_hidden || !selection->images[extent->image])
			continue;

		ssize_t nr_counts = opdb_read_counts(selection->reader, extent, &counts, err);

		if (nr_counts < 0)
			return (int)nr_counts;
		selection->commit_read = extent->commit;
		for (ssize_t i = 0; i < nr_counts; i++) {
			const int rc = sums && selection->events.at[found].is_net
					       ? add_change(sums, &counts[i], err)
					       : offer(selection, &counts[i], visit, arg, err);

			if (rc)
				return rc;
		}
	}
	return 0;
}

int pp_each_stored_count(struct pp_selection *selection, uint32_t event,
			 int (*visit)(void *arg, const struct opdb_count *count), void *arg,
			 struct op_error *err)
{
	return read_counts(selection, OPDB_BLOCK_COUNTS, event, NULL, visit, arg, err);
}

int pp_each_arc(struct pp_selection *selection, uint32_t event,
		int (*visit)(void *arg, const struct opdb_count *arc), void *arg,
		struct op_error *err)
{
	return read_counts(selection, OPDB_BLOCK_ARCS, event, NULL, visit, arg, err);
}

bool pp_has_arcs(const struct pp_selection *selection)
{
	op_vec_each(event, &selection->events)
		if (event->has_arcs)
			return true;
	return false;
}

int pp_each_count(struct pp_selection *selection, uint32_t event,
		  int (*visit)(void *arg, const struct opdb_count *count), void *arg,
		  struct op_error *err)
{
	OP_AUTO(op_table_free) struct op_table sums = OP_MAP(struct opdb_count, samples);
	int rc = read_counts(selection, OPDB_BLOCK_COUNTS, event, &sums, visit, arg, err);

	op_table_each(struct opdb_count, sum, &sums)
		if (!rc && (int64_t)sum->weight > 0)
			rc = offer(selection, sum, visit, arg, err);
	return rc;
}
