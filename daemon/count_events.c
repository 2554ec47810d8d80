#include "daemon/count_events.h"

#include "libop/perf_open.h"

static int add(struct opd_count_events *events, const char *text, struct op_features *features,
	       struct op_error *err)
{
	struct op_event *event = &events->at[events->count];
	struct op_event_spec spec;

	if (events->count == OP_MAX_EVENTS)
		return op_fail(err, E2BIG, "at most %d events can be counted at once; give fewer",
			       OP_MAX_EVENTS);
	if (op_event_parse_uncounted(&spec, text, err) < 0 ||
	    op_event_resolve(event, &spec, features, err) < 0)
		return op_failure(err->code);
	if (!event->nr_encodings)
		return op_fail(err, EINVAL,
			       "%s is derived from samples by the feature %s, and has no counter; "
			       "use operf",
			       event->spec.name, event->feature);
	events->count++;
	return 0;
}

int opd_count_events_add(struct opd_count_events *events, const char *list,
			 struct op_features *features, struct op_error *err)
{
	do {
		const size_t size = op_event_list_span(list);
		OP_AUTO_FREE char *text = strndup(list, size);

		if (!text)
			return op_nomem(err);
		if (add(events, text, features, err) < 0)
			return op_failure(err->code);
		list += size;
	} while (*list++);
	return 0;
}

/* Whether this process may count an event in itself. It takes less of a PMU than sampling does. */
static int probe(uint32_t type, uint64_t config, bool with_kernel, struct op_error *err)
{
	struct op_perf_request request = {
		.attr = { .type = type,
			  .config = config,
			  .disabled = true,
			  .exclude_kernel = !with_kernel,
			  .exclude_hv = !with_kernel },
		.cpu = -1,
	};
	OP_AUTO_FD int fd = op_perf_open(&request);

	return fd < 0 ? op_perf_cause(&request, fd, err) : 0;
}

static int add_default(struct opd_count_events *events, bool of_cpus, bool with_kernel,
		       struct op_error *err)
{
	if (probe(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, false, err) == 0)
		return add(events, "cycles", NULL, err);
	events->lacks_cycles = true;

	int rc = add(events, of_cpus ? "cpu-clock" : "task-clock", NULL, err);

	rc = rc ?: add(events, "page-faults", NULL, err);
	if (rc == 0 && with_kernel)
		rc = opd_count_events_add(events, "context-switches,cpu-migrations", NULL, err);
	return rc;
}

/* An event that would have nothing left stays as it is, to be refused when it is opened. */
static void leave_kernel_out(struct opd_count_events *events)
{
	op_vec_each(event, events) {
		if (!event->spec.kernel || !event->spec.user || event->kernel_only)
			continue;
		events->lacks_kernel = true;
		for (size_t i = 0; i < event->nr_encodings; i++) {
			event->encodings[i].attr.exclude_kernel = true;
			event->encodings[i].attr.exclude_hv = true;
		}
	}
}

int opd_count_events_settle(struct opd_count_events *events, bool of_cpus, struct op_error *err)
{
	const int rc =
		probe(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, true, &events->kernel_refusal);
	const bool with_kernel = rc != -EACCES && rc != -EPERM;

	if (!events->count && add_default(events, of_cpus, with_kernel, err) < 0)
		return op_failure(err->code);
	if (!with_kernel)
		leave_kernel_out(events);
	return 0;
}

void opd_count_events_tell(const struct opd_count_events *events, const struct op_log *log)
{
	struct op_core_pmus cores;

	if (events->lacks_cycles) {
		op_pmu_find_cores(&cores);
		op_notice(log, "%s; counting software events instead",
			  cores.count ? "the hardware counters here cannot count cycles"
				      : "this machine has no hardware counters");
	}
	if (events->lacks_kernel)
		op_notice(log, "events in the kernel are left out: %s",
			  events->kernel_refusal.text);
}

const char *opd_count_label(char text[OP_EVENT_SPEC_SIZE], const struct op_event_spec *spec)
{
	if (!spec->kernel || !spec->user)
		snprintf(text, OP_EVENT_SPEC_SIZE, "%s:%s:%d:%d", spec->name, spec->mask,
			 spec->kernel, spec->user);
	else
		snprintf(text, OP_EVENT_SPEC_SIZE, "%s%s%s", spec->name, spec->mask[0] ? ":" : "",
			 spec->mask);
	return text;
}
