#include "libop/event.h"

#include <inttypes.h>

#include "libop/event_kernel.h"
#include "libop/event_pfm.h"
#include "libop/event_table.h"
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
	bool refused;		   /* an event of that name does not take the mask; @err says so */
	struct op_error *err;
};

/* A name may stand in several places with other masks, so a refusal does not end the search. */
static int offer(struct lookup *lookup, const struct op_event_entry *entry)
{
	if (strcasecmp(entry->name, lookup->nearest.word) != 0) {
		op_nearest_offer(&lookup->nearest, entry->name);
		return UNKNOWN;
	}
	if (op_entry_encode(lookup->event, entry, lookup->err) == 0)
		return FOUND;
	lookup->refused = true;
	return UNKNOWN;
}

static int from_kernel(struct lookup *lookup)
{
	const struct op_kernel_event *known = op_kernel_event_find(lookup->nearest.word);

	if (known) {
		struct op_event_entry entry = op_kernel_event_entry(known);

		return op_entry_encode(lookup->event, &entry, lookup->err) ?: FOUND;
	}
	for (known = op_kernel_events; known->name; known++) {
		op_nearest_offer(&lookup->nearest, known->name);
		if (known->alias)
			op_nearest_offer(&lookup->nearest, known->alias);
	}
	return UNKNOWN;
}

static int from_tables(struct lookup *lookup)
{
	OP_AUTO(op_entries_free) struct op_event_entries entries = { 0 };

	if (op_event_tables_load(&entries, lookup->err) < 0)
		return op_failure(lookup->err->code);
	op_vec_each(entry, &entries.list)
		if (offer(lookup, entry) == FOUND)
			return FOUND;
	return UNKNOWN;
}

/* Each kind of core that has the event adds its encoding. */
static int from_libpfm(struct lookup *lookup)
{
	OP_AUTO(op_entries_free) struct op_event_entries entries = { 0 };
	int found = op_pfm_load(&entries, lookup->err);

	if (found < 0)
		return found;
	op_vec_each(entry, &entries.list)
		found |= offer(lookup, entry);
	return found;
}

static int from_loaded_features(struct lookup *lookup)
{
	struct opd_ext_event known;

	if (!lookup->features || lookup->refused)
		return UNKNOWN;
	op_vec_each(feature, &lookup->features->loaded) {
		for (unsigned int i = 0; op_feature_event(*feature, NULL, i, &known); i++) {
			struct op_event_entry entry = op_feature_entry(*feature, i, &known);

			if (offer(lookup, &entry) == FOUND)
				return FOUND;
		}
	}
	return UNKNOWN;
}

static int from_all_features(struct lookup *lookup)
{
	if (lookup->features)
		op_features_load_all(lookup->features, &(struct op_log){ 0 });
	return from_loaded_features(lookup);
}

int op_event_bind(struct op_event *event, struct op_features *features, struct op_error *err)
{
	const struct op_feature *feature;
	struct opd_ext_event known;

	if (op_entry_feature(features, event->ext, &feature, err) < 0)
		return op_failure(err->code);
	op_copy_text(event->feature, sizeof(event->feature), feature->name);
	for (event->counter = 0; op_feature_event(feature, NULL, event->counter, &known);
	     event->counter++) {
		if (strcasecmp(known.name, event->spec.name) == 0) {
			op_copy_text(event->spec.name, sizeof(event->spec.name), known.name);
			op_copy_text(event->unit, sizeof(event->unit), known.unit);
			return 0;
		}
	}
	return op_fail(err, ENOENT, "the feature %s has no event %s, though a table says so",
		       feature->name, event->spec.name);
}

static int fail_unknown(const struct op_nearest *nearest, struct op_error *err)
{
	if (nearest->best[0])
		return op_fail(err, ENOENT, "there is no event '%s'; did you mean '%s'?",
			       nearest->word, nearest->best);
	return op_fail(err, ENOENT, "there is no event '%s'; 'ophelp' lists the events",
		       nearest->word);
}

static int look_up(struct op_event *event, const char *name, struct op_features *features,
		   struct op_error *err)
{
	/* The cheapest first: the last two load libpfm4 and every plug-in. */
	static int (*const sources[])(struct lookup *) = {
		from_kernel, from_tables, from_loaded_features, from_libpfm, from_all_features,
	};
	struct lookup lookup = { event, features, .nearest.word = name, .err = err };
	int found = UNKNOWN;

	for (size_t i = 0; i < OP_COUNT_OF(sources) && found == UNKNOWN; i++)
		found = sources[i](&lookup);
	if (found == UNKNOWN)
		return lookup.refused ? op_failure(err->code) : fail_unknown(&lookup.nearest, err);
	if (found == FOUND && event->ext[0] && op_event_bind(event, features, err) < 0)
		return op_fail_within(err, "cannot use event %s", event->spec.name);
	return OP_MIN(found, 0);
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
	request.attr.sample_period = request.attr.sample_period ?: 1000000;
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

	return look_up(&event, name, NULL, err) ?: apply_spec(&event, err) ?: op_event_probe(&event, err);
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
