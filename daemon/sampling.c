#include "daemon/sampling.h"

#include <inttypes.h>

#include "libimage/machine.h"
#include "libop/perf_open.h"

#define LARGEST_STACK_COPY 65528U
#define KERNEL_STACK_DEPTH 32

/* The kernel's timer goes no faster, and would still weigh each sample by what was asked. */
#define SHORTEST_CLOCK_PERIOD 10000

static bool are_same(const struct op_event *a, const struct op_event *b)
{
	return strcmp(a->spec.name, b->spec.name) == 0 && strcmp(a->mask, b->mask) == 0 &&
	       ((a->spec.kernel && b->spec.kernel) || (a->spec.user && b->spec.user));
}

static int add_event(struct opd_sampling *sampling, const struct op_event *event,
		     struct op_error *err)
{
	if (sampling->events.count + sampling->derived.count == OP_MAX_EVENTS)
		return op_fail(err, E2BIG, "there are more than %d events; ask for fewer",
			       OP_MAX_EVENTS);
	if (*event->feature)
		return op_vec_push(&sampling->derived, *event) < 0 ? op_nomem(err) : 0;
	op_vec_each(other, &sampling->events)
		if (are_same(event, other))
			return op_fail(
				err, EINVAL,
				"event %s is given twice, and would be counted twice; drop one",
				event->spec.name);
	return op_vec_push(&sampling->events, *event) < 0 ? op_nomem(err) : 0;
}

int opd_sampling_resolve(struct opd_sampling *sampling, struct op_error *err)
{
	const struct opd_config *config = sampling->config;
	struct op_event event;

	if (!config->settings->events.count)
		return op_event_default(&event, config->log, err) < 0
			       ? op_failure(err->code)
			       : add_event(sampling, &event, err);
	op_vec_each(text, &config->settings->events) {
		struct op_event_spec spec;

		if (op_event_parse(&spec, *text, err) < 0 ||
		    op_event_resolve(&event, &spec, config->features, err) < 0 ||
		    add_event(sampling, &event, err) < 0)
			return op_failure(err->code);
	}
	return 0;
}

void opd_sampling_free(struct opd_sampling *sampling)
{
	op_vec_free(&sampling->events);
	op_vec_free(&sampling->derived);
}

static void clamp_rate(const struct op_log *log, struct opd_stream *stream)
{
	struct perf_event_attr *attr = &stream->attr;

	if (attr->freq) {
		uint64_t limit =
			(uint64_t)op_kernel_setting("perf_event_max_sample_rate", INT32_MAX);

		if (opd_is_clock(attr))
			limit = OP_MIN(limit, OP_SEC / SHORTEST_CLOCK_PERIOD);
		if (attr->sample_freq <= limit)
			return;
		op_notice(log,
			  "sampling %s at %" PRIu64 " Hz, not %llu: the kernel allows no more (see "
			  "kernel.perf_event_max_sample_rate)",
			  stream->name, limit, attr->sample_freq);
		attr->sample_freq = limit;
	} else if (opd_is_clock(attr) && attr->sample_period < SHORTEST_CLOCK_PERIOD) {
		op_notice(log,
			  "sampling %s every %d ns, not %llu: the kernel's timer goes no faster",
			  stream->name, SHORTEST_CLOCK_PERIOD, attr->sample_period);
		attr->sample_period = SHORTEST_CLOCK_PERIOD;
	}
}

/* The kernel's chain is taken even when we unwind: it can go on where the copy ends. */
static void ask_for_stacks(struct perf_event_attr *attr, const struct op_settings *settings)
{
	const uint64_t limit =
		(uint64_t)op_kernel_setting("perf_event_max_stack", PERF_MAX_STACK_DEPTH);
	const struct opimg_machine *machine = opimg_machine(opimg_native_machine());
	const uint32_t size = settings->stack_size ?: OP_DEFAULT_STACK_SIZE;

	attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
	/* The sample's own address, its callers, and one more to show that there were more. */
	attr->sample_max_stack = (uint16_t)OP_MIN(settings->callgraph + 2, limit);
	attr->exclude_callchain_kernel = attr->exclude_kernel;
	if (settings->unwind == OP_UNWIND_FP || !machine)
		return;
	attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr->sample_regs_user |= opimg_perf_mask(machine);
	attr->sample_stack_user = OP_MIN((size + 7) & ~7U, LARGEST_STACK_COPY);
}

static void ask_for_kernel_stacks(struct perf_event_attr *attr)
{
	const long long limit = op_kernel_setting("perf_event_max_stack", PERF_MAX_STACK_DEPTH);

	attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
	attr->sample_max_stack =
		(uint16_t)OP_MIN(attr->sample_max_stack ?: KERNEL_STACK_DEPTH, limit);
	attr->exclude_callchain_user = 1;
}

static int tell_of_no_kernel(struct opd_sampling *sampling, const struct opd_stream *asked,
			     bool is_needed, struct op_error *err)
{
	const struct op_perf_request request = {
		.name = asked->name,
		.attr = asked->attr,
		.pid = sampling->config->settings->pid,
	};

	if (is_needed)
		return op_perf_explain(&request, EACCES, err);
	op_perf_cause(&request, EACCES, err);
	if (!sampling->lacks_kernel)
		op_notice(sampling->config->log, "kernel samples are left out: %s", err->text);
	sampling->lacks_kernel = true;
	return 0;
}

static int open_stream(struct opd_sampling *sampling, struct opd_stream *stream, const char *pmu,
		       bool wants_stacks, bool needs_kernel, struct op_error *err)
{
	const struct op_settings *settings = sampling->config->settings;

	/* With a fixed period this field would make a software event sample every time. */
	stream->attr.sample_type |= PERF_SAMPLE_IP | (stream->attr.freq ? PERF_SAMPLE_PERIOD : 0);
	clamp_rate(sampling->config->log, stream);
	if (settings->callgraph && wants_stacks)
		ask_for_stacks(&stream->attr, settings);
	stream->may_shorten_copies = wants_stacks && !settings->stack_size;

	const struct opd_stream asked = *stream;
	int rc = opd_live_add(sampling->live, stream, pmu, err);

	if (rc == 0 && opd_hasty_period(&stream->attr) && !opd_sees_every_tick(&stream->attr))
		op_notice(sampling->config->log,
			  "above 10 kHz the timer can miss ticks unseen, so %s may be undercounted",
			  stream->name);
	if (rc < 0 || stream->attr.exclude_kernel == asked.attr.exclude_kernel)
		return rc;
	return tell_of_no_kernel(sampling, &asked, needs_kernel, err);
}

static int declare(struct opd_tally *tally, const struct op_event *event)
{
	const struct op_event_spec *spec = &event->spec;
	const struct opd_event_description description = {
		.name = spec->name,
		.mask = event->mask,
		.unit = event->unit,
		.description = event->description,
		.flags = (spec->is_rate ? OPDB_EVENT_RATE : 0U) |
			 (spec->kernel ? OPDB_EVENT_KERNEL : 0U) |
			 (spec->user ? OPDB_EVENT_USER : 0U),
		.period = spec->count,
	};

	return opd_tally_event(tally, &description);
}

/*
 * A precise sample's registers are, but for the pc, often those of the later interrupt, and a stack
 * copy cannot be unwound from that mixture. But some of a model's own events count only precisely.
 */
static bool wants_precision(const struct perf_event_attr *attr, const struct op_settings *settings)
{
	const bool is_generic =
		attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;

	return attr->precise_ip || !is_generic || !settings->callgraph ||
	       settings->unwind == OP_UNWIND_FP;
}

static int open_event(struct opd_sampling *sampling, struct op_event *event, struct op_error *err)
{
	struct op_event_spec *spec = &event->spec;

	if (!spec->count) {
		spec->count = event->default_count ?: sampling->config->default_hz;
		spec->is_rate = !event->default_count;
	}
	for (size_t i = 0; i < event->nr_encodings; i++) {
		/*
		 * It is described once we know what was granted, and will be the next in the set.
		 */
		struct opd_stream stream = {
			.name = spec->name,
			.attr = event->encodings[i].attr,
			.event = opdb_count_of(&sampling->tally->declared, OPDB_EVENTS),
		};

		if (opd_needs_counter(&stream.attr))
			stream.attr.read_format |= OPD_FORMAT_TIMES;
		if (opd_needs_counter(&stream.attr) &&
		    wants_precision(&stream.attr, sampling->config->settings)) {
			stream.needs_precision = stream.attr.precise_ip;
			stream.spare_precision =
				(uint8_t)(OP_MOST_PRECISE - stream.attr.precise_ip);
			stream.attr.precise_ip = OP_MOST_PRECISE;
		}
		/* Some count nanoseconds, and would otherwise take a sample for each. */
		if (stream.attr.type == PERF_TYPE_TRACEPOINT && spec->count == 1)
			stream.attr.sample_type |= PERF_SAMPLE_PERIOD;
		stream.attr.freq = spec->is_rate;
		stream.attr.sample_period = spec->count;
		if (open_stream(sampling, &stream, event->encodings[i].pmu, true,
				event->kernel_only, err) < 0)
			return op_failure(err->code);
		spec->count = stream.attr.sample_period;
		spec->kernel = !stream.attr.exclude_kernel;
	}
	return declare(sampling->tally, event) < 0 ? op_nomem(err) : 0;
}

int opd_sampling_open_events(struct opd_sampling *sampling, struct op_error *err)
{
	op_vec_each(event, &sampling->events)
		if (open_event(sampling, event, err) < 0)
			return op_failure(err->code);
	return 0;
}

static int open_source(struct opd_sampling *sampling, const struct opd_feature_source *source,
		       struct opd_stream *stream, struct op_error *err)
{
	const uint64_t stack_bits =
		PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	const bool is_whole_machine = source->flags & OPD_SOURCE_WHOLE_MACHINE;
	const bool wants_stacks = !is_whole_machine && !(source->flags & OPD_SOURCE_NO_STACKS);

	stream->name = source->name;
	stream->attr = source->attr;
	stream->event = OPDB_ALL;
	stream->is_exact = source->flags & OPD_SOURCE_EXACT;
	stream->is_busy = source->flags & OPD_SOURCE_BUSY;
	stream->is_whole_machine = is_whole_machine;
	stream->filter = *source->filter ? source->filter : NULL;
	if (is_whole_machine)
		stream->attr.sample_type &= ~stack_bits;
	else if ((source->flags & OPD_SOURCE_KERNEL_STACK) &&
		 !(wants_stacks && sampling->config->settings->callgraph))
		ask_for_kernel_stacks(&stream->attr);
	if (source->flags & OPD_SOURCE_DATA_MAPS)
		stream->attr.mmap_data = 1;
	if (*source->pmu && op_pmu_type(source->pmu, &stream->attr.type, err) < 0)
		return op_failure(err->code);
	return open_stream(sampling, stream, source->pmu, wants_stacks, false, err);
}

int opd_sampling_open_sources(struct opd_sampling *sampling, struct opd_feature *feature,
			      struct op_error *err)
{
	op_vec_each(source, &feature->sources) {
		struct opd_stream stream = { .feature = feature,
					     .source = (int)(source - feature->sources.at) };

		if ((op_pmu_lends_precision(source->pmu) &&
		     opd_live_give_up_precision(sampling->live, source->pmu, err) < 0) ||
		    open_source(sampling, source, &stream, err) < 0)
			return op_fail_within(err, "feature %s", feature->code->name);
	}
	return 0;
}

int opd_sampling_try_source(struct opd_sampling *sampling, const struct opd_feature_source *source,
			    struct op_error *err)
{
	struct opd_feature nobody = { 0 };
	struct opd_stream stream = { .feature = &nobody };
	const int rc = open_source(sampling, source, &stream, err);

	opd_live_remove(sampling->live, &nobody);
	return rc;
}

void opd_sampling_scale(struct opd_sampling *sampling)
{
	for (uint32_t event = 0; event < sampling->events.count; event++)
		opd_scale_to_turns(&sampling->turns[event], opd_live_times(sampling->live, event),
				   sampling->tally, event, sampling->config->log);
}
