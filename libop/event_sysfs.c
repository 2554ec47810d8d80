/*
 * A PMU's format/TERM says where a value goes: "config:0-7,32-35" puts its low eight bits first and
 * the next four at 32. Its events/NAME is a list of terms, "event=0xcd,umask=0x1,ldlat=?", in which
 * a question mark leaves the value to the user. A term without a value is 1.
 */
#include "libop/event_sysfs.h"

#include <limits.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libop/event_kernel.h"

struct encoder {
	struct op_event *event;
	struct op_encoding encoding;
	const char *given; /* the user's terms */
	struct op_error *err;
};

/* Finds @name, in any case, in a PMU's @folder and reads it. If it is absent, offers the others. */
static bool read_entry(const char *pmu, const char *folder, struct op_nearest *name,
		       char line[OP_EVENT_SPEC_SIZE])
{
	char path[PATH_MAX];
	OP_AUTO_DIR DIR *dir = op_pmu_file(path, pmu, folder) ? opendir(path) : NULL;

	/* Those with a dot, such as NAME.unit, are notes on another. */
	for (const char *entry; dir && (entry = op_next_name(dir));) {
		char file[PATH_MAX];

		if (strchr(entry, '.'))
			continue;
		if (strcasecmp(entry, name->word) == 0)
			return op_path(file, "%s/%s", path, entry) == 0 &&
			       op_read_line(file, line, OP_EVENT_SPEC_SIZE) == 0;
		op_nearest_offer(name, entry);
	}
	return false;
}

static __u64 *find_config(struct perf_event_attr *attr, const char *name)
{
	if (strcmp(name, "config") == 0)
		return &attr->config;
	if (strcmp(name, "config1") == 0)
		return &attr->config1;
	return strcmp(name, "config2") == 0 ? &attr->config2 : NULL;
}

static int place_bits(struct encoder *encoder, const char *term, char *format, uint64_t value)
{
	__u64 *config = find_config(&encoder->encoding.attr, strsep(&format, ":"));
	unsigned int width = 0;

	for (char *range; config && (range = strsep(&format, ","));) {
		const char *first = strsep(&range, "-");
		uint64_t bit, last;

		if (!op_parse_uint(first, &bit) || !op_parse_uint(range ?: first, &last) ||
		    bit > last || last > 63) {
			config = NULL;
			break;
		}
		for (; bit <= last; bit++, width++, value >>= 1)
			*config = (*config & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
	}
	if (!config || !width)
		return op_fail(encoder->err, ENOTSUP,
			       "sysfs does not put '%s' in bits of config, config1 or config2",
			       term);
	if (value)
		return op_fail(encoder->err, ERANGE, "the value of '%s' may have at most %u bit%s",
			       term, width, width == 1 ? "" : "s");
	return 0;
}

static bool has_term(const char *terms, const char *name)
{
	for (const char *at = terms; (at = strcasestr(at, name)); at++)
		if ((at == terms || at[-1] == ',' || at[-1] == ' ') && at[strlen(name)] == '=')
			return true;
	return false;
}

static int set_count(struct encoder *encoder, const char *term, uint64_t value)
{
	struct op_event_spec *spec = &encoder->event->spec;

	if (!value || value > INT64_MAX)
		return op_fail(encoder->err, EINVAL, "'%s' must be from 1 to 2^63-1", term);
	if (!spec->count) {
		spec->count = value;
		spec->is_rate = strcmp(term, "freq") == 0;
	}
	return 0;
}

static int set_term(struct encoder *encoder, struct op_nearest *name, const char *text)
{
	const char *term = name->word, *pmu = encoder->encoding.pmu;
	__u64 *config = find_config(&encoder->encoding.attr, term);
	char format[OP_EVENT_SPEC_SIZE];
	uint64_t value;

	if (strcmp(text, "?") == 0 && has_term(encoder->given, term))
		return 0;
	if (!op_parse_uint(text, &value))
		return op_fail(encoder->err, EINVAL, "it needs a number for '%s', as in %s=1", term,
			       term);
	if (read_entry(pmu, "format", name, format))
		return place_bits(encoder, term, format, value);
	if (strcmp(term, "period") == 0 || strcmp(term, "freq") == 0)
		return set_count(encoder, term, value);
	if (config) {
		*config = value;
		return 0;
	}
	if (name->best[0])
		return op_fail(encoder->err, ENOENT,
			       "%s has no term or event '%s'; did you mean '%s'?", pmu, term,
			       name->best);
	return op_fail(encoder->err, ENOENT,
		       "%s has no term or event '%s'; see its folders format and events in sysfs",
		       pmu, term);
}

/* As in cpu_atom/cycles/, which is the generic event on one kind of core. */
static bool set_generic(struct op_encoding *encoding, const char *name)
{
	const struct op_kernel_event *known = op_kernel_event_find(name);
	struct op_event generic;
	struct op_core_pmus cores;

	if (!known || known->type == PERF_TYPE_SOFTWARE)
		return false;
	op_pmu_find_cores(&cores);
	op_kernel_encode(&generic, known->type, known->config);
	for (size_t i = 0; i < OP_MIN(cores.count, generic.nr_encodings); i++) {
		if (strcmp(cores.at[i].name, encoding->pmu) == 0) {
			encoding->attr = generic.encodings[i].attr;
			return true;
		}
	}
	return false;
}

static int set_terms(struct encoder *encoder, char *terms, bool may_name_events)
{
	for (char *value; (value = strsep(&terms, ","));) {
		struct op_nearest name = { .word = op_trim(strsep(&value, "=")) };
		const bool may_be_event = may_name_events && !value;
		char named[OP_EVENT_SPEC_SIZE];
		int rc = 0;

		if (!name.word[0] && !value)
			continue;
		if (may_be_event && read_entry(encoder->encoding.pmu, "events", &name, named))
			rc = set_terms(encoder, named, false);
		else if (!may_be_event || !set_generic(&encoder->encoding, name.word))
			rc = set_term(encoder, &name, value ? op_trim(value) : "1");
		if (rc < 0)
			return rc;
	}
	return 0;
}

static int add_encoding(struct op_event *event, const char *pmu, const char *terms,
			struct op_error *err)
{
	struct encoder encoder = { event, .given = terms, .err = err };
	char copy[OP_EVENT_NAME_SIZE];

	op_copy_text(encoder.encoding.pmu, sizeof(encoder.encoding.pmu), pmu);
	op_copy_text(copy, sizeof(copy), terms);
	if (op_pmu_type(pmu, &encoder.encoding.attr.type, err) < 0 ||
	    set_terms(&encoder, copy, true) < 0)
		return op_failure(err->code);
	op_event_describe(event, "An event in its PMU's own terms");
	event->code = encoder.encoding.attr.config;
	event->encodings[event->nr_encodings++] = encoder.encoding;
	return 0;
}

int op_sysfs_encode(struct op_event *event, struct op_error *err)
{
	char name[OP_EVENT_NAME_SIZE], *rest = name;
	struct op_core_pmus cores;

	op_copy_text(name, sizeof(name), event->spec.name);

	const char *pmu = strsep(&rest, "/"), *terms = strsep(&rest, "/");

	if (!rest || rest[0])
		return op_fail(err, EINVAL, "write PMU/TERM=VALUE,.../, with both slashes");
	op_pmu_find_cores(&cores);
	if (strcmp(pmu, "cpu") != 0 || !cores.count)
		return add_encoding(event, pmu, terms, err);
	for (size_t i = 0; i < cores.count; i++) {
		int rc = add_encoding(event, cores.at[i].name, terms, err);

		if (rc < 0 && rc != -ENOENT)
			return rc;
	}
	return event->nr_encodings ? 0 : -ENOENT;
}

int op_sysfs_encode_named(struct op_event *event, struct op_error *err)
{
	struct op_nearest name = { .word = event->spec.name };
	char terms[OP_EVENT_SPEC_SIZE];
	struct op_core_pmus cores;

	op_pmu_find_cores(&cores);
	for (size_t i = 0; i < cores.count; i++)
		if (read_entry(cores.at[i].name, "events", &name, terms) &&
		    add_encoding(event, cores.at[i].name, name.word, err) < 0)
			return op_failure(err->code);
	return event->nr_encodings > 0;
}
