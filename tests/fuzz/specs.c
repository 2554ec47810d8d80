/* One-line texts. Each line of an input is the name of a kind, a space, and such a text. */
#include <opscope/text.h>

#include "ext/builtin.h"
#include "libfleet/glob.h"
#include "libop/amount.h"
#include "libop/cgroup_path.h"
#include "libop/event_trial.h"
#include "libop/moment.h"
#include "libpp/demangle.h"
#include "libpp/spec.h"
#include "tests/fuzz/fuzz.h"

#define NOW (UINT64_C(1715908200) * OP_SEC)

static bool are_alike(const struct op_event_spec *a, const struct op_event_spec *b)
{
	return strcmp(a->name, b->name) == 0 && strcmp(a->mask, b->mask) == 0 &&
	       a->count == b->count && a->is_rate == b->is_rate && a->kernel == b->kernel &&
	       a->user == b->user && a->precise == b->precise;
}

/* Settings keep an event in the form that op_event_format() gives it. */
static void read_event(const char *text)
{
	struct op_event_spec spec, again;
	char written[OP_EVENT_SPEC_SIZE];
	struct op_error err;

	fuzz_assert(op_event_list_span(text) <= strlen(text));
	op_event_parse_uncounted(&spec, text, &err);
	if (op_event_parse(&spec, text, &err) == 0)
		fuzz_assert(op_event_parse(&again, op_event_format(written, &spec), &err) == 0 &&
			    are_alike(&spec, &again));
}

static void resolve_event(const char *text)
{
	OP_AUTO(op_features_free) struct op_features features = { .builtins = ext_opt_table };
	struct op_event_spec spec;
	struct op_event event;
	struct op_error err;

	if (op_event_parse(&spec, text, &err) == 0)
		op_event_resolve(&event, &spec, &features, &err);
}

static void read_feature(const char *text)
{
	OP_AUTO(op_features_free) struct op_features features = { .builtins = ext_opt_table };
	const struct op_feature *feature;
	char name[OP_FEATURE_NAME_SIZE];
	struct op_error err;
	const char *args;

	if (op_feature_split(text, name, &args, &err) == 0 &&
	    op_features_find(&features, name, &feature, &err) == 0)
		op_feature_check(feature, args, NULL, 0, &err);
}

static void read_time(const char *text)
{
	char written[OP_MOMENT_TEXT];
	uint64_t moment, again;
	struct op_error err;

	if (op_parse_length(text, &moment))
		op_format_length(written, moment);
	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
	op_parse_moment(text, NOW, OP_LATER, &moment, &err);
	if (op_parse_moment(text, NOW, OP_EARLIER, &moment, &err) < 0)
		return;
	op_format_iso_moment(written, moment);
	fuzz_assert(op_parse_moment(written, NOW, OP_EARLIER, &again, &err) == 0 &&
		    again == moment - moment % OP_MSEC);
}

static void read_profile(const char *text)
{
	OP_AUTO(pp_spec_free) struct pp_spec spec = { 0 };
	struct op_error err;

	/* That would open whatever file the input names. The options target has archives. */
	if (strcasestr(text, pp_tag_name(PP_TAG_ARCHIVE)) || pp_spec_add(&spec, text, &err) < 0)
		return;
	for (enum pp_tag tag = 0; tag < PP_NR_TAGS; tag++) {
		pp_spec_allows_path(&spec, tag, "/usr/lib/libc.so.6");
		pp_spec_allows_id(&spec, tag, 1);
	}
	pp_spec_allows_setting(&spec, "0x1", 997, true);
}

static void read_cpus(const char *text)
{
	struct op_cpuset set;
	struct op_error err;

	op_cpuset_parse(&set, text, &err);
}

static void read_amount(const char *text)
{
	unsigned int amount;
	struct op_error err;

	op_amount_parse(&amount, &op_space, text, &err);
	op_amount_parse(&amount, &op_age, text, &err);
}

static void read_cgroup(const char *text)
{
	struct op_cgroup_owners owners;

	op_cgroup_owners(text, &owners);
}

static void read_glob(const char *text)
{
	OP_AUTO(op_buf_free) struct op_buf sql = { 0 };

	fleet_sql_glob(&sql, "host", text);
	fleet_sql_path_glob(&sql, "image", text);
}

static void read_symbol(const char *text)
{
	OP_AUTO(pp_demangler_free) struct pp_demangler demangler = { 0 };
	const char *name = pp_demangle(&demangler, PP_DEMANGLE_SMART, text);

	fuzz_assert(name == text || strlen(name) < PP_MAX_DEMANGLED);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct {
		const char *name;
		void (*read)(const char *text);
	} kinds[] = {
		{ "event ", read_event },     { "resolve ", resolve_event },
		{ "feature ", read_feature }, { "time ", read_time },
		{ "profile ", read_profile }, { "cpus ", read_cpus },
		{ "amount ", read_amount },   { "cgroup ", read_cgroup },
		{ "glob ", read_glob },	      { "symbol ", read_symbol },
	};
	OP_AUTO_FREE char *text = fuzz_text(data, size);
	struct op_lines lines = { .rest = text };

	for (const char *line; (line = op_next_line(&lines));) {
		for (size_t i = 0; i < OP_COUNT_OF(kinds); i++) {
			if (!op_starts_with(line, kinds[i].name))
				continue;

			/* Alone, so that the sanitizer sees a read past either end. */
			OP_AUTO_FREE char *spec = strdup(line + strlen(kinds[i].name));

			kinds[i].read(spec);
		}
	}
	return 0;
}
