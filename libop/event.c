#include "libop/event.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>

#include <opscope/text.h>

#include "libop/event_cpu.h"
#include "libop/event_kernel.h"
#include "libop/event_pfm.h"
#include "libop/event_sysfs.h"
#include "libop/event_table.h"
#include "libop/event_tracepoint.h"
#include "libop/perf_open.h"

/* What a source of events gives when it does not fail. */
enum {
	UNKNOWN,
	FOUND
};

struct lookup {
	struct op_event *event;
	const struct op_cpu_type *cpu; /* NULL for this one */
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

	/* A CPU's table knows better than the names that suit any CPU. */
	if (lookup->cpu) {
		op_vec_each(entry, &lookup->cpu->entries.list)
			if (!entry->pfm_pmu && offer(lookup, entry) == FOUND)
				return FOUND;
	}
	if ((!lookup->cpu && op_cpu_load_own_table(&entries, lookup->err) < 0) ||
	    op_event_tables_load(&entries, lookup->err) < 0)
		return op_failure(lookup->err->code);
	op_vec_each(entry, &entries.list)
		if (offer(lookup, entry) == FOUND)
			return FOUND;
	return UNKNOWN;
}

void op_event_describe(struct op_event *event, const char *description)
{
	op_copy_text(event->description, sizeof(event->description), description);
	op_copy_text(event->unit, sizeof(event->unit),
		     strcasestr(event->spec.name, "cycles") ? "cycles" : "events");
	op_copy_text(event->mask, sizeof(event->mask), "0");
	event->minimum = 1;
}

static bool has_mask(const struct op_event_spec *spec)
{
	uint64_t value;

	return spec->mask[0] && (!op_parse_uint(spec->mask, &value) || value);
}

static int refuse_mask(const struct op_event_spec *spec, struct op_error *err)
{
	return has_mask(spec) ? op_mask_refuse(spec->name, spec->mask, err) : 0;
}

/* As in r1a8: the whole of the core PMU's config, in hexadecimal. */
static int from_raw_code(struct lookup *lookup)
{
	struct op_event *event = lookup->event;
	const char *name = lookup->nearest.word;
	const char *digits = name + (op_starts_with(name, "r0x") ? 3 : 1);

	if (name[0] != 'r' || !digits[0] || digits[strspn(digits, "0123456789abcdefABCDEF")])
		return UNKNOWN;
	if (strlen(digits) > 16)
		return op_fail(lookup->err, ERANGE, "the raw code %s has more than 16 digits",
			       name);
	event->code = strtoull(digits, NULL, 16);
	op_event_describe(event, "A raw code of the core's PMU");
	op_kernel_encode(event, PERF_TYPE_RAW, event->code);
	return refuse_mask(&event->spec, lookup->err) ?: FOUND;
}

/* Each kind of core that has the event adds its encoding. */
static int from_cpu_model(struct lookup *lookup)
{
	OP_AUTO(op_entries_free) struct op_event_entries own = { 0 };
	const struct op_event_entries *entries = lookup->cpu ? &lookup->cpu->entries : &own;
	int found = lookup->cpu ? UNKNOWN : op_pfm_load(&own, lookup->err);

	if (found < 0)
		return found;
	op_vec_each(entry, &entries->list)
		found |= offer(lookup, entry);
	return found;
}

static int from_core_pmus(struct lookup *lookup)
{
	if (lookup->cpu || has_mask(&lookup->event->spec))
		return UNKNOWN;
	return op_sysfs_encode_named(lookup->event, lookup->err);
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

static int look_up(struct op_event *event, const char *name, const struct op_cpu_type *cpu,
		   struct op_features *features, struct op_error *err)
{
	/* The cheapest first: the last ones load libpfm4 and every plug-in. */
	static int (*const sources[])(struct lookup *) = {
		from_kernel,	from_tables,	from_loaded_features, from_raw_code,
		from_cpu_model, from_core_pmus, from_all_features,
	};
	struct lookup lookup = { event, cpu, features, .nearest.word = name, .err = err };
	int found = UNKNOWN;

	for (size_t i = 0; i < OP_COUNT_OF(sources) && found == UNKNOWN; i++)
		found = sources[i](&lookup);
	if (found == UNKNOWN)
		return lookup.refused ? op_failure(err->code) : fail_unknown(&lookup.nearest, err);
	if (found == FOUND && event->ext[0] && op_event_bind(event, features, err) < 0)
		return op_fail_within(err, "cannot use event %s", event->spec.name);
	return OP_MIN(found, 0);
}

static int look_up_terms(struct op_event *event, const struct op_cpu_type *cpu,
			 struct op_error *err)
{
	if (cpu)
		return op_fail(err, EINVAL, "only the machine itself knows the terms of %s",
			       event->spec.name);
	if (op_sysfs_encode(event, err) < 0)
		return op_fail_within(err, "cannot use event %s", event->spec.name);
	return refuse_mask(&event->spec, err);
}

/* Takes libpfm4's NAME:MASK:MODIFIER and perf's NAME.MASK apart. */
static int move_masks(struct op_event_spec *spec, struct op_error *err)
{
	char *first = strpbrk(spec->name, ":."), masks[2 * OP_EVENT_NAME_SIZE];

	if (!first)
		return 0;
	snprintf(masks, sizeof(masks), "%s%s%s", first + 1, has_mask(spec) ? "+" : "",
		 has_mask(spec) ? spec->mask : "");
	*first = '\0';
	for (char *colon = masks; (colon = strchr(colon, ':'));)
		*colon = '+';
	if (!op_copy_text(spec->mask, sizeof(spec->mask), masks))
		return op_fail(err, EINVAL, "the masks of %s have more than %d characters",
			       spec->name, OP_EVENT_NAME_SIZE - 1);
	return 0;
}

/* The kernel's groups of tracepoints are in lower case, and hardware events seldom are. */
static bool may_be_tracepoint(const struct op_event_spec *spec)
{
	uint64_t number;

	return spec->mask[0] && !op_parse_uint(spec->mask, &number) && !strchr(spec->mask, '+') &&
	       !isupper((unsigned char)spec->name[0]) && !op_kernel_event_find(spec->name);
}

/* A:B is a tracepoint if there is one, as timer:timer_start is, and otherwise A with the mask B. */
static int look_up_name(struct op_event *event, const struct op_cpu_type *cpu,
			struct op_features *features, struct op_error *err)
{
	const bool has_dot = strchr(event->spec.name, '.');
	struct op_error no_tracepoint;

	if (move_masks(&event->spec, err) < 0)
		return op_failure(err->code);

	const struct op_event_spec asked = event->spec;

	if (has_dot || !may_be_tracepoint(&asked))
		return look_up(event, asked.name, cpu, features, err);
	if (op_tracepoint_encode(event, asked.name, asked.mask, &no_tracepoint) == 0)
		return 0;

	int rc = look_up(event, asked.name, cpu, features, err);

	if (rc != -ENOENT || event->ext[0])
		return rc;
	*err = no_tracepoint;
	return op_fail_within(err, "cannot use %s:%s", asked.name, asked.mask);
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
	if (spec->precise && event->feature[0])
		return op_fail(err, EINVAL, "the feature %s sets the precision of %s; drop the :p",
			       event->feature, spec->name);
	for (size_t i = 0; i < event->nr_encodings; i++) {
		struct perf_event_attr *attr = &event->encodings[i].attr;

		attr->size = sizeof(*attr);
		attr->exclude_kernel = !spec->kernel;
		attr->exclude_hv = !spec->kernel;
		attr->exclude_user = !spec->user;
		while (attr->precise_ip < spec->precise)
			attr->precise_ip++;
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
	const int rc = look_up(&event, name, NULL, NULL, err) ?: apply_spec(&event, err);

	return rc ?: op_event_probe(&event, err);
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

/* Turns perf's EVENT/period=N/ into EVENT:N. A name that a PMU may have is left as it is. */
static int take_event_terms(struct op_event_spec *spec, struct op_error *err)
{
	char name[OP_EVENT_NAME_SIZE], path[PATH_MAX], *rest = name;
	uint64_t count;

	op_copy_text(name, sizeof(name), spec->name);
	strsep(&rest, "/");

	char *value = strsep(&rest, "/");

	if (!rest || rest[0] || op_pmu_file(path, name, "type"))
		return 0;

	const char *term = strsep(&value, "=");
	const bool is_rate = strcmp(term, "freq") == 0;

	if (!(is_rate || strcmp(term, "period") == 0) || !value || !op_parse_uint(value, &count) ||
	    !count || count > INT64_MAX)
		return !op_kernel_event_find(name)
			       ? 0
			       : op_fail(err, EINVAL,
					 "cannot use event %s: after an event's name, write "
					 "/period=N/ or /freq=N/, with N from 1 to 2^63-1",
					 spec->name);
	op_copy_text(spec->name, sizeof(spec->name), name);
	if (!spec->count) {
		spec->count = count;
		spec->is_rate = is_rate;
	}
	return 0;
}

static int resolve(struct op_event *event, struct op_event_spec spec, const struct op_cpu_type *cpu,
		   struct op_features *features, const struct op_log *log, struct op_error *err)
{
	const char *name = "cycles";
	int rc;

	if (take_event_terms(&spec, err) < 0)
		return op_failure(err->code);
	*event = (struct op_event){ .spec = spec };
	if (strchr(spec.name, '/'))
		rc = look_up_terms(event, cpu, err);
	else if (strcasecmp(spec.name, "default") != 0)
		rc = look_up_name(event, cpu, features, err);
	else if (cpu || (rc = choose_default(&name, log, err)) == 0)
		rc = look_up(event, name, cpu, features, err);
	return rc ?: apply_spec(event, err);
}

int op_event_resolve_on(struct op_event *event, const struct op_event_spec *spec,
			const struct op_cpu_type *cpu, struct op_features *features,
			struct op_error *err)
{
	return resolve(event, *spec, cpu, features, &(struct op_log){ 0 }, err);
}

int op_event_resolve(struct op_event *event, const struct op_event_spec *spec,
		     struct op_features *features, struct op_error *err)
{
	return op_event_resolve_on(event, spec, NULL, features, err);
}

int op_event_default(struct op_event *event, const struct op_log *log, struct op_error *err)
{
	struct op_event_spec spec = { "default", .kernel = true, .user = true };

	return resolve(event, spec, NULL, NULL, log, err);
}
