#include "daemon/host.h"

#include <opscope/text.h>

#include "daemon/agents.h"
#include "daemon/host_declare.h"
#include "daemon/host_sites.h"
#include "daemon/perf_header.h"
#include "daemon/sampling.h"
#include "daemon/sfile.h"
#include "daemon/syncer.h"

/* A member added in the padding at a struct's end would leave its size as it was. */
#define ENDS_WITH(type, member) \
	(offsetof(type, member) + sizeof(__typeof__(((type *)0)->member)) == sizeof(type))

_Static_assert(ENDS_WITH(struct opd_mapping, reserved) && ENDS_WITH(struct opd_source, filter) &&
		       ENDS_WITH(struct opd_table, roles) && ENDS_WITH(struct transient, offset) &&
		       ENDS_WITH(struct opd_span, correlation) && ENDS_WITH(struct opd_stack, cpu),
	       "the extension interface can grow");

static const struct opd_tracepoint *find_tracepoint(struct opd_host *host, const char *name,
						    struct op_error *err)
{
	struct opd_feature *feature = opd_feature_of(host);
	const struct opd_perf_header *recording = feature->all->recording;

	if (feature->all->sampling)
		return op_trace_format_read(&feature->formats, name, err);

	const char *text = recording ? opd_perf_format(recording, name) : NULL;

	if (text)
		return op_trace_format_parse(&feature->formats, name, text, recording->is_swapped,
					     err);
	op_set_error(err, ENOENT, "the recording does not describe tracepoint %s", name);
	return NULL;
}

static bool is_live(struct opd_host *host)
{
	return opd_feature_of(host)->all->sampling;
}

static bool each_thread(struct opd_host *host, void (*visit)(void *arg, uint32_t pid, uint32_t tid),
			void *arg)
{
	const struct opd_sampling *sampling = opd_feature_of(host)->all->sampling;
	OP_AUTO_FREE struct opd_pids pids = { 0 };
	OP_AUTO_FREE struct opd_pids tids = { 0 };

	if (!sampling || sampling->target->awaits_exec ||
	    opd_target_processes(sampling->target, &pids) < 0)
		return false;
	op_vec_each(pid, &pids) {
		tids.count = 0;
		if (opd_list_threads(*pid, &tids) < 0)
			return false;
		op_vec_each(tid, &tids)
			visit(arg, (uint32_t)*pid, (uint32_t)*tid);
	}
	return true;
}

static bool takes_stacks(struct opd_host *host)
{
	return is_live(host) && opd_feature_of(host)->all->tally->settings->callgraph;
}

static const char *fact(struct opd_host *host, const char *key)
{
	const struct opd_features *all = opd_feature_of(host)->all;

	if (strcmp(key, "daemon") == 0)
		return all->is_daemon ? "yes" : NULL;
	return op_facts_get(&all->facts, key);
}

static const struct opd_ext_request *request(struct opd_host *host, size_t index)
{
	const struct opd_feature *feature = opd_feature_of(host);

	return index < feature->requests.count ? &feature->requests.at[index] : NULL;
}

static uint32_t event_of(const struct opd_feature *feature, unsigned int counter)
{
	return counter < feature->counters.count ? feature->counters.at[counter].event
						 : OPD_UNDECLARED;
}

static void count(struct opd_host *host, const struct transient *trans, unsigned int counter,
		  uint64_t weight)
{
	struct opd_feature *feature = opd_feature_of(host);
	struct opd_hit *hit = feature->all->hit;

	if (!hit) {
		opd_feature_check(feature, op_fail(&feature->failure, EINVAL,
						   "it called count without a sample"));
		return;
	}
	if (!feature->has_failed && opd_sfiles_route(feature, trans, hit, &counter) &&
	    event_of(feature, counter) != OPD_UNDECLARED)
		opd_tally_hit(feature->all->tally, hit, event_of(feature, counter), weight);
}

static void count_at(struct opd_host *host, struct sfile *sfile, uint64_t offset,
		     unsigned int counter, uint64_t samples, uint64_t weight)
{
	const struct opd_feature *feature = opd_feature_of(host);
	const struct opd_place place = { opd_sfile_image(sfile), offset };

	if (event_of(feature, counter) != OPD_UNDECLARED)
		opd_tally_place(feature->all->tally, place, event_of(feature, counter), samples,
				weight);
}

/* False, and the feature has failed, if @theirs cannot be understood. */
static bool adopt(struct opd_feature *feature, void *ours, size_t size, const void *theirs,
		  const char *what)
{
	return opd_feature_check(feature, op_adopt(ours, size, theirs, what, &feature->failure)) ==
	       OPD_KEEP;
}

static void make_room(const struct opd_feature *feature)
{
	const struct opd_features *all = feature->all;

	if (!all->importing || !opd_syncer_is_large(all->importing))
		return;
	opd_syncer_hand_over(all->importing);
	if (!opd_parcel_bytes(&all->tally->parcel))
		all->tally->clock.start = all->tally->clock.now;
}

/* An import's window is that of its rows, the first of which is dated by its file. */
static void widen_window(const struct opd_features *all, uint64_t start, uint64_t end)
{
	struct opd_recorded_clock *clock = &all->tally->clock;

	if (!all->importing || !start)
		return;
	if (!clock->start)
		*clock = (struct opd_recorded_clock){ start, start, all->file_time - start };
	clock->start = OP_MIN(clock->start, start);
	clock->now = OP_MAX(clock->now, OP_MAX(start, end));
}

static void pair_clocks(struct opd_host *host, uint64_t time, uint64_t wall)
{
	const struct opd_features *all = opd_feature_of(host)->all;

	if (!all->importing)
		return;
	time = time ?: 1;
	widen_window(all, time, time);
	all->tally->clock.wall_offset = wall - time;
}

static void append(struct opd_host *host, const char *name, const void *bytes, size_t size)
{
	struct opd_feature *feature = opd_feature_of(host);
	struct opd_tally *tally = feature->all->tally;

	if (!opd_is_log_name(name))
		opd_feature_check(feature,
				  op_fail(&feature->failure, EINVAL,
					  "'%s' is no name for a log; write NAME.log", name));
	else if (tally->no_room || opd_logs_add(&tally->parcel.logs, name, bytes, size) < 0)
		opd_tally_lose(tally, OPDB_ALL, tally->no_room ?: OPDB_LOST_MEMORY, 1);
	make_room(feature);
}

static void count_named(struct opd_host *host, const struct opd_named_count *theirs)
{
	struct opd_feature *feature = opd_feature_of(host);
	struct opd_named_count named;

	if (adopt(feature, &named, sizeof(named), theirs, "named count") &&
	    event_of(feature, named.counter) != OPD_UNDECLARED)
		opd_tally_named(feature->all->tally, &named, event_of(feature, named.counter));
	make_room(feature);
}

static void count_site(struct opd_host *host, uint32_t site, unsigned int counter, uint64_t samples,
		       uint64_t weight)
{
	struct opd_feature *feature = opd_feature_of(host);
	const struct opd_place nowhere = { feature->all->tasks->images->fixed[OPD_IMAGE_UNKNOWN],
					   0 };
	const uint32_t event = event_of(feature, counter);

	if (event == OPD_UNDECLARED)
		return;
	if (opd_feature_holds(feature, site))
		opd_sites_count(&feature->sites, site, event, samples, weight);
	else
		opd_tally_place(feature->all->tally, nowhere, event, samples, weight);
	if (feature->counters.at[counter].is_sampled)
		feature->all->tally->totals.samples += samples;
	make_room(feature);
}

/* Turns a site into its cell. False if there is no room for it. */
static bool store_site(struct opd_feature *feature, union opd_value *value)
{
	const bool is_held = opd_feature_holds(feature, value->u);

	value->u = is_held ? opd_sites_cell(&feature->sites, (uint32_t)value->u) : 0;
	return !is_held || value->u;
}

/* @values begins with the @given that the table's kind has, and has room for the rest. */
static void emit_row(struct opd_feature *feature, int number, enum opd_table_kind kind,
		     union opd_value *values, size_t given, const union opd_value *fields)
{
	struct opd_tally *tally = feature->all->tally;

	if (number < 0 || (size_t)number >= feature->tables.count ||
	    opdb_table(&tally->declared, feature->tables.at[number].id)->kind != kind) {
		opd_feature_check(feature,
				  op_fail(&feature->failure, EINVAL, "it has no table %d of %s",
					  number, kind == OPD_SPANS ? "spans" : "gauges"));
		return;
	}

	const struct opd_feature_table *table = &feature->tables.at[number];
	bool has_room = true;

	widen_window(feature->all, values[0].u, values[kind == OPD_SPANS].u);
	for (size_t i = given; i < table->fields.count; i++) {
		values[i] = fields[i - given];
		if (table->fields.at[i].type == OPD_SITE)
			has_room &= store_site(feature, &values[i]);
	}
	if (has_room)
		opd_tally_row(tally, table->id, &table->fields, values);
	else
		opd_tally_lose(tally, OPDB_ALL, tally->no_room ?: OPDB_LOST_MEMORY, 1);
	make_room(feature);
}

static void emit_span(struct opd_host *host, int table, const struct opd_span *theirs,
		      const union opd_value *fields)
{
	union opd_value values[OPDB_MAX_FIELDS];
	struct opd_span span;

	if (theirs && theirs->size == sizeof(span))
		span = *theirs;
	else if (!adopt(opd_feature_of(host), &span, sizeof(span), theirs, "span"))
		return;
	opd_feature_of(host)->all->tally->totals.spans++;
	values[0].u = span.start;
	values[1].u = span.end;
	values[2].u = span.pid;
	values[3].u = span.tid;
	values[4].u = span.correlation;
	emit_row(opd_feature_of(host), table, OPD_SPANS, values, OPD_NR_SPAN_CELLS, fields);
}

static void emit_gauge(struct opd_host *host, int table, uint64_t time,
		       const union opd_value *fields)
{
	union opd_value values[OPDB_MAX_FIELDS];

	values[0].u = time;
	emit_row(opd_feature_of(host), table, OPD_GAUGES, values, OPD_NR_GAUGE_CELLS, fields);
}

static void lose(struct opd_host *host, const char *cause, uint64_t records)
{
	const struct opd_feature *feature = opd_feature_of(host);

	opd_tally_lose(feature->all->tally, opd_feature_loss_event(feature),
		       cause && *cause ? cause : feature->code->name, records);
}

static bool find_mapping(struct opd_host *host, uint32_t pid, uint64_t address,
			 struct opd_mapping *theirs)
{
	const struct opd_features *all = opd_feature_of(host)->all;
	struct opd_thread *thread = opd_tasks_first_thread(all->tasks, pid, all->time);
	const struct opd_map *map = thread ? opd_space_find(thread->process->space, address) : NULL;

	if (!map)
		return false;

	const bool is_anonymous = opd_image_kind(map->image) == OPDB_IMAGE_ANON;
	const struct opd_mapping ours = {
		.size = OP_MIN(theirs->size, sizeof(ours)),
		.start = map->start,
		.end = map->end,
		.file_offset = is_anonymous ? 0 : map->offset,
		.name = is_anonymous ? "" : map->image->path,
		.executable = map->executable,
	};

	memcpy(theirs, &ours, ours.size);
	return true;
}

OP_PRINTF(2, 3) static void log_line(struct opd_host *host, const char *fmt, ...)
{
	const struct opd_feature *feature = opd_feature_of(host);
	char text[1024];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	op_notice(feature->all->log, "%s: %s", feature->code->name, op_trim(text));
}

const struct opd_host opd_host_functions = {
	.size = sizeof(struct opd_host),
	.declare_event = opd_host_declare_event,
	.declare_transient = opd_host_declare_transient,
	.declare_table = opd_host_declare_table,
	.add_source = opd_host_add_source,
	.request = request,
	.count = count,
	.count_at = count_at,
	.count_named = count_named,
	.emit_span = emit_span,
	.emit_gauge = emit_gauge,
	.lose = lose,
	.find_mapping = find_mapping,
	.log = log_line,
	.is_live = is_live,
	.fact = fact,
	.try_source = opd_host_try_source,
	.append = append,
	.hold_site = opd_host_hold_site,
	.hold_data_site = opd_host_hold_data_site,
	.release_site = opd_host_release_site,
	.count_site = count_site,
	.hold_stack = opd_host_hold_stack,
	.hold_named_site = opd_host_hold_named_site,
	.keep_site = opd_host_keep_site,
	.thread_name = opd_host_thread_name,
	.agent_text = opd_agent_text,
	.agent_site = opd_agent_site,
	.find_tracepoint = find_tracepoint,
	.each_thread = each_thread,
	.place_file = opd_host_place_file,
	.pair_clocks = pair_clocks,
	.takes_stacks = takes_stacks,
};
