#include "libop/event.h"

#include <inttypes.h>

#include "libop/event_kernel.h"
#include "libop/perf_open.h"
#include "libop/text.h"

/* What a source of events gives when it does not fail. */
enum {
	UNKNOWN,
	FOUND
};

struct lookup {
	struct op_event *event;
	struct op_features *features;
	struct op_nearest nearest; /* its word is the name being looked for */
};

void op_event_describe(struct op_event *event, const char *name, const char *unit,
		       const char *description)
{
	op_copy_text(event->spec.name, sizeof(event->spec.name), name);
	op_copy_text(event->unit, sizeof(event->unit), unit);
	op_copy_text(event->description, sizeof(event->description), description);
	op_copy_text(event->mask, sizeof(event->mask), "0");
	event->minimum = 1;
}

/* OProfile writes "no mask" as 0. */
static bool has_mask(const struct op_event_spec *spec)
{
	uint64_t value;

	return spec->mask[0] && !(op_parse_uint(spec->mask, &value) && value == 0);
}

static int from_kernel(struct lookup *lookup, struct op_error *err)
{
	const struct op_kernel_event *known = op_kernel_event_find(lookup->nearest.word);

	if (!known) {
		for (known = op_kernel_events; known->name; known++) {
			op_nearest_offer(&lookup->nearest, known->name);
			op_nearest_offer(&lookup->nearest, known->alias ?: known->name);
		}
		return UNKNOWN;
	}
	if (has_mask(&lookup->event->spec))
		return op_fail(err, EINVAL, "event %s has no unit masks; write 0 in place of '%s'",
			       known->name, lookup->event->spec.mask);
	op_kernel_event_encode(lookup->event, known);
	return FOUND;
}

static int from_feature(struct lookup *lookup, const struct op_feature *feature)
{
	struct op_event *event = lookup->event;
	struct opd_ext_event known;

	for (unsigned int counter = 0; op_feature_event(feature, NULL, counter, &known);
	     counter++) {
		if (strcasecmp(known.name, lookup->nearest.word) != 0) {
			op_nearest_offer(&lookup->nearest, known.name);
			continue;
		}
		op_event_describe(event, known.name, known.unit, known.description);
		op_copy_text(event->feature, sizeof(event->feature), feature->name);
		op_copy_text(event->ext, sizeof(event->ext), feature->name);
		op_copy_text(event->mask, sizeof(event->mask),
			     event->spec.mask[0] ? event->spec.mask : "0");
		event->code = counter;
		return FOUND;
	}
	return UNKNOWN;
}

static int from_features(struct lookup *lookup)
{
	if (!lookup->features)
		return UNKNOWN;
	op_vec_each(feature, &lookup->features->loaded)
		if (from_feature(lookup, *feature) == FOUND)
			return FOUND;
	return UNKNOWN;
}

static int from_any_feature(struct lookup *lookup)
{
	if (lookup->features)
		op_features_load_all(lookup->features, &(struct op_log){ 0 });
	return from_features(lookup);
}

static int look_up(struct op_event *event, const char *name, struct op_features *features,
		   struct op_error *err)
{
	struct lookup lookup = { event, features, .nearest.word = name };
	int found = from_kernel(&lookup, err) ?: from_features(&lookup) ?: from_any_feature(&lookup);

	if (found != UNKNOWN)
		return found;
	if (lookup.nearest.best[0])
		return op_fail(err, ENOENT, "there is no event '%s'; did you mean '%s'?", name,
			       lookup.nearest.best);
	return op_fail(err, ENOENT, "there is no event '%s'; 'ophelp' lists the events", name);
}

/* Checks the spec's count and flags against the event, and puts the flags in its encodings. */
static int apply_spec(struct op_event *event, struct op_error *err)
{
	const struct op_event_spec *spec = &event->spec;

	if (spec->count && !spec->is_rate && spec->count < event->minimum)
		return op_fail(err, EINVAL,
			       "the count %" PRIu64 " is below the minimum of %" PRIu64
			       " %s for %s; for that many samples a second, write %s:%" PRIu64 "hz",
			       spec->count, event->minimum, event->unit, spec->name, spec->name,
			       spec->count);
	if (event->kernel_only && !spec->kernel)
		return op_fail(err, EINVAL, "%s happen in the kernel only; set KERNEL to 1",
			       spec->name);
	for (size_t i = 0; i < event->nr_encodings; i++) {
		struct perf_event_attr *attr = &event->encodings[i].attr;

		attr->size = sizeof(*attr);
		attr->exclude_kernel = !spec->kernel;
		attr->exclude_hv = !spec->kernel;
		attr->exclude_user = !spec->user;
	}
	return 0;
}

static int probe_encoding(const struct op_encoding *encoding, struct op_error *err)
{
	struct op_perf_request request = { .attr = encoding->attr, .cpu = -1 };
	struct op_cpuset cpus;

	if (encoding->pmu[0]) {
		if (op_pmu_cpus(encoding->pmu, &cpus, err) < 0)
			return op_failure(err->code);
		if (!op_cpuset_count(&cpus))
			return 0; /* every core of this kind is offline */
		request.cpu = (int)op_cpuset_next(&cpus, 0);
	}
	/* Some PMUs count but cannot interrupt, which only a period brings out. */
	request.attr.sample_period = 1000000;
	request.attr.disabled = true;

	OP_AUTO_FD int fd = op_perf_open(&request);

	return fd < 0 ? op_perf_cause(&request, fd, err) : 0;
}

int op_event_probe(const struct op_event *event, struct op_error *err)
{
	for (size_t i = 0; i < event->nr_encodings; i++)
		if (probe_encoding(&event->encodings[i], err) < 0)
			return op_failure(err->code);
	return 0;
}

/* User space alone is tried, as that tells what the machine has and needs no privilege. */
static int probe_kernel_event(const char *name, struct op_error *err)
{
	struct op_event event = { .spec.user = true };

	op_kernel_event_encode(&event, op_kernel_event_find(name));
	return apply_spec(&event, err) ?: op_event_probe(&event, err);
}

static int choose_default(const char **name, const struct op_log *log, struct op_error *err)
{
	struct op_core_pmus cores;

	*name = "cycles";
	if (probe_kernel_event(*name, err) == 0)
		return 0;
	*name = "cpu-clock";
	if (probe_kernel_event(*name, err) < 0)
		return op_fail_within(err, "cannot open event %s", *name);
	op_pmu_find_cores(&cores);
	op_notice(log, "%s; falling back to cpu-clock",
		  cores.count ? "the hardware counters here cannot sample cycles"
			      : "this machine has no hardware counters");
	return 0;
}

static int resolve(struct op_event *event, struct op_event_spec spec, struct op_features *features,
		   const struct op_log *log, struct op_error *err)
{
	const char *name = spec.name;

	*event = (struct op_event){ .spec = spec };
	if ((strcasecmp(name, "default") == 0 && choose_default(&name, log, err) < 0) ||
	    look_up(event, name, features, err) < 0)
		return op_failure(err->code);
	return apply_spec(event, err);
}

int op_event_resolve(struct op_event *event, const struct op_event_spec *spec,
		     struct op_features *features, struct op_error *err)
{
	return resolve(event, *spec, features, &(struct op_log){ 0 }, err);
}

int op_event_default(struct op_event *event, const struct op_log *log, struct op_error *err)
{
	struct op_event_spec spec = { "default", .kernel = true, .user = true };

	return resolve(event, spec, NULL, log, err);
}
