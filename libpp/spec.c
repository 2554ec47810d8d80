#include "libpp/spec.h"

#include <fnmatch.h>
#include <limits.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libop/moment.h"
#include "libpp/archive_open.h"
#include "libpp/event_names.h"

static const char *const tag_names[PP_NR_TAGS] = {
	[PP_TAG_ARCHIVE] = "archive:",
	[PP_TAG_SESSION] = "session:",
	[PP_TAG_SESSION_EXCLUDE] = "session-exclude:",
	[PP_TAG_IMAGE] = "image:",
	[PP_TAG_LIB_IMAGE] = "lib-image:",
	[PP_TAG_IMAGE_EXCLUDE] = "image-exclude:",
	[PP_TAG_EVENT] = "event:",
	[PP_TAG_COUNT] = "count:",
	[PP_TAG_UNIT_MASK] = "unit-mask:",
	[PP_TAG_TGID] = "tgid:",
	[PP_TAG_TID] = "tid:",
	[PP_TAG_CPU] = "cpu:",
	[PP_TAG_SINCE] = "since:",
	[PP_TAG_UNTIL] = "until:",
	[PP_TAG_CGROUP] = "cgroup:",
	[PP_TAG_CONTAINER] = "container:",
	[PP_TAG_POD] = "pod:",
	[PP_TAG_UNIT] = "unit:",
	[PP_TAG_HOST] = "host:",
	[PP_TAG_LABEL] = "label:",
};

const char *pp_tag_name(size_t tag)
{
	return tag_names[tag] ?: "";
}

/* "1000000" or "997hz". */
static bool parse_count(const char *text, uint64_t *period, bool *is_rate)
{
	char digits[32];
	size_t size = strlen(text);

	if (!op_copy_text(digits, sizeof(digits), text))
		return false;
	*is_rate = size > 2 && strcasecmp(text + size - 2, "hz") == 0;
	if (*is_rate)
		digits[size - 2] = '\0';
	return op_parse_uint(digits, period);
}

/* Adds the path that the profiled machine knew @folder/@name by, if it is a file. */
static int add_real_path(struct pp_spec *spec, enum pp_tag tag, const char *folder,
			 const char *name, struct op_error *err)
{
	char path[PATH_MAX], real[PATH_MAX], root[PATH_MAX];

	if (op_path(path, "%s/%s", folder, name) < 0 || !realpath(path, real))
		return 0;

	size_t skip = spec->root && realpath(spec->root, root) ? strlen(root) : 0;

	if (skip && (strncmp(real, root, skip) != 0 || real[skip] != '/'))
		skip = 0;
	return pp_list_add(&spec->values[tag], real + skip, err);
}

/* Sessions hold real paths, so "./a.out" and "/usr/bin/python3" also stand for theirs. */
static int add_real_paths(struct pp_spec *spec, enum pp_tag tag, const char *name,
			  struct op_error *err)
{
	if (name[0] == '/' && spec->root && add_real_path(spec, tag, spec->root, name, err) < 0)
		return op_failure(err->code);
	if (strchr(name, '/'))
		return add_real_path(spec, tag, name[0] == '/' ? "" : ".", name, err);
	op_vec_each(folder, &spec->image_path)
		if (add_real_path(spec, tag, *folder, name, err) < 0)
			return op_failure(err->code);
	return 0;
}

static int add_value(struct pp_spec *spec, enum pp_tag tag, const char *value, struct op_error *err)
{
	uint64_t number;
	bool is_rate;

	switch (tag) {
	case PP_TAG_TGID:
	case PP_TAG_TID:
	case PP_TAG_CPU:
		if (strcasecmp(value, "all") != 0 &&
		    (!op_parse_uint(value, &number) || number >= UINT32_MAX))
			return op_fail(err, EINVAL, "%s takes numbers or 'all', not '%s'",
				       tag_names[tag], value);
		break;
	case PP_TAG_COUNT:
		if (!parse_count(value, &number, &is_rate))
			return op_fail(err, EINVAL,
				       "count: takes numbers or rates such as 997hz, not '%s'",
				       value);
		break;
	case PP_TAG_IMAGE:
	case PP_TAG_LIB_IMAGE:
	case PP_TAG_IMAGE_EXCLUDE:
	case PP_TAG_BARE:
		if (add_real_paths(spec, tag, value, err) < 0)
			return op_failure(err->code);
		break;
	default:
		break;
	}
	return pp_list_add(&spec->values[tag], value, err);
}

int pp_spec_add_time(struct pp_spec *spec, enum pp_tag tag, const char *text, struct op_error *err)
{
	uint64_t moment;

	if (op_parse_moment(text, op_clock(CLOCK_REALTIME), OP_EARLIER, &moment, err) < 0)
		return op_fail_within(err, "%s", tag == PP_TAG_SINCE ? "since" : "until");
	return pp_list_add(&spec->values[tag], text, err);
}

/* Gives the tag of *word, and moves *word past it. */
static int take_tag(const char **word, struct op_error *err)
{
	size_t size = strcspn(*word, ":/*?[.");
	char name[64];

	if ((*word)[size] != ':')
		return PP_TAG_BARE;
	op_copy_text(name, OP_MIN(size + 2, sizeof(name)), *word);
	*word += size + 1;
	if (strcasecmp(name, "pid:") == 0)
		return PP_TAG_TGID;
	return pp_choose("tag", name, tag_names, err);
}

static int add_archive(struct pp_spec *spec, const char *path, struct op_error *err)
{
	char folder[PATH_MAX];

	return pp_archive_open(folder, &spec->unpacked, path, err)
		       ?: add_value(spec, PP_TAG_ARCHIVE, folder, err);
}

int pp_spec_add(struct pp_spec *spec, const char *word, struct op_error *err)
{
	OP_AUTO(pp_list_free) struct pp_list values = { 0 };
	const char *rest = word;
	int tag = take_tag(&rest, err);

	if (tag < 0)
		return op_fail_within(err, "%s", word);
	if (strcmp(word, "{") == 0 || strcmp(word, "{}") == 0)
		return op_fail(err, ENOTSUP,
			       "profiles cannot be compared here, since lines and addresses move "
			       "between builds; use 'opreport -l { OLD } { NEW }'");
	if (tag == PP_TAG_SINCE || tag == PP_TAG_UNTIL)
		return pp_spec_add_time(spec, (enum pp_tag)tag, rest, err);
	if (tag == PP_TAG_ARCHIVE && pp_spec_has(spec, PP_TAG_ARCHIVE))
		return op_fail(err, EINVAL, "%s: give one archive at a time", word);
	if (tag == PP_TAG_ARCHIVE && *rest)
		return add_archive(spec, rest, err);
	if ((tag == PP_TAG_EVENT ? pp_split_events : pp_list_split)(&values, rest, err) < 0)
		return op_failure(err->code);
	if (!values.count)
		return op_fail(err, EINVAL, "'%s' has no value; write TAG:VALUE or an image's name",
			       word);
	op_vec_each(value, &values)
		if (add_value(spec, (enum pp_tag)tag, *value, err) < 0)
			return op_failure(err->code);
	return 0;
}

void pp_spec_free(struct pp_spec *spec)
{
	for (size_t tag = 0; tag < PP_NR_TAGS; tag++)
		pp_list_free(&spec->values[tag]);
	pp_list_free(&spec->image_path);
	pp_scratch_free(op_take(&spec->unpacked));
}

bool pp_glob_matches(const char *glob, const char *name)
{
	if (strcmp(glob, name) == 0)
		return true;
	/* "[kernel]" is a name, not a choice of one letter. */
	if (glob[0] == '[' && strchr(glob, ']') == glob + strlen(glob) - 1)
		return false;
	return fnmatch(glob, name, 0) == 0;
}

bool pp_glob_matches_path(const char *glob, const char *path)
{
	return pp_glob_matches(glob, strchr(glob, '/') ? path : op_basename(path));
}

bool pp_spec_names(const struct pp_spec *spec, enum pp_tag tag, const char *path)
{
	op_vec_each(glob, &spec->values[tag])
		if (pp_glob_matches_path(*glob, path))
			return true;
	return false;
}

bool pp_spec_allows_path(const struct pp_spec *spec, enum pp_tag tag, const char *path)
{
	return !pp_spec_has(spec, tag) || pp_spec_names(spec, tag, path);
}

bool pp_spec_allows_id(const struct pp_spec *spec, enum pp_tag tag, uint64_t id)
{
	op_vec_each(value, &spec->values[tag]) {
		uint64_t wanted;

		/* What is not a number is "all". */
		if (!op_parse_uint(*value, &wanted) || wanted == id)
			return true;
	}
	return !pp_spec_has(spec, tag);
}

bool pp_same_mask(const char *a, const char *b)
{
	uint64_t x = 0, y = 0;

	if ((!*a || op_parse_uint(a, &x)) && (!*b || op_parse_uint(b, &y)))
		return x == y;
	return strcasecmp(a, b) == 0;
}

static bool allows_mask(const struct pp_list *values, const char *mask)
{
	op_vec_each(value, values)
		if (pp_same_mask(*value, mask))
			return true;
	return !values->count;
}

static bool allows_count(const struct pp_list *values, uint64_t period, bool is_rate)
{
	op_vec_each(value, values) {
		uint64_t wanted;
		bool rate_wanted;

		if (parse_count(*value, &wanted, &rate_wanted) && wanted == period &&
		    rate_wanted == is_rate)
			return true;
	}
	return !values->count;
}

bool pp_spec_allows_setting(const struct pp_spec *spec, const char *mask, uint64_t period,
			    bool is_rate)
{
	return allows_mask(&spec->values[PP_TAG_UNIT_MASK], mask) &&
	       allows_count(&spec->values[PP_TAG_COUNT], period, is_rate);
}
