#include "libpp/groups.h"

#include <opscope/file.h>
#include <opscope/text.h>

#include "libop/cgroup_path.h"

#define NO_OWNER "[none]"
#define NO_CGROUPS                                                                                \
	"the session does not say which cgroups its samples are of; perf records that only with " \
	"--all-cgroups"

static const char *const key_names[PP_NR_GROUP_KEYS + 1] = {
	[PP_GROUP_APP] = "app",
	[PP_GROUP_CGROUP] = "cgroup",
	[PP_GROUP_CONTAINER] = "container",
	[PP_GROUP_POD] = "pod",
	[PP_GROUP_UNIT] = "unit",
	[PP_GROUP_HOST] = "host",
	[PP_GROUP_LABEL] = "label",
};

static const struct owner_tag {
	enum pp_tag tag;
	enum pp_group_key key;
} owner_tags[] = {
	{ PP_TAG_CGROUP, PP_GROUP_CGROUP },
	{ PP_TAG_CONTAINER, PP_GROUP_CONTAINER },
	{ PP_TAG_POD, PP_GROUP_POD },
	{ PP_TAG_UNIT, PP_GROUP_UNIT },
};

const char *pp_group_key_name(enum pp_group_key key)
{
	return key_names[key];
}

bool pp_groups_by(const struct pp_options *options, enum pp_group_key key)
{
	for (size_t i = 0; i < options->nr_group_keys; i++)
		if (options->group_keys[i] == key)
			return true;
	return false;
}

bool pp_groups_by_owner(const struct pp_options *options)
{
	for (size_t i = 0; i < OP_COUNT_OF(owner_tags); i++)
		if (pp_groups_by(options, owner_tags[i].key))
			return true;
	return false;
}

/* Gives the key that @word names. */
static int take_key(struct pp_options *options, const char *word, struct op_error *err)
{
	const bool has_label = op_starts_with(word, "label:");
	const int key =
		has_label ? PP_GROUP_LABEL : pp_choose("--group-by key", word, key_names, err);
	const char *label = has_label ? word + strlen("label:") : "";

	if (key != PP_GROUP_HOST && key != PP_GROUP_LABEL)
		return key;
	if (pp_groups_by(options, PP_GROUP_LABEL) ||
	    (key == PP_GROUP_LABEL && pp_groups_by(options, PP_GROUP_HOST)))
		return op_fail(err, EINVAL, "--group-by takes either host or one label");
	if (key == PP_GROUP_LABEL &&
	    (!*label || !op_copy_text(options->group_label, sizeof(options->group_label), label)))
		return op_fail(err, EINVAL,
			       "--group-by: write label:KEY, with up to %zu bytes of key",
			       sizeof(options->group_label) - 1);
	return key;
}

int pp_options_group_by(struct pp_options *options, const char *list, struct op_error *err)
{
	OP_AUTO(pp_list_free) struct pp_list words = { 0 };
	unsigned int seen = 0;

	if (pp_list_split(&words, list, err) < 0)
		return op_failure(err->code);
	if (!words.count)
		return pp_choose("--group-by key", "", key_names, err);
	options->nr_group_keys = 0;
	op_vec_each(word, &words) {
		const int key = take_key(options, *word, err);

		if (key < 0)
			return key;
		if (!(seen >> key & 1))
			options->group_keys[options->nr_group_keys++] = (enum pp_group_key)key;
		seen |= 1U << key;
	}
	return 0;
}

static const char *owner_name(enum pp_group_key key, const char *path,
			      const struct op_cgroup_owners *owners)
{
	if (!*path)
		return OPDB_UNKNOWN;
	if (key == PP_GROUP_CGROUP)
		return path;

	const char *name = key == PP_GROUP_CONTAINER ? owners->container
			   : key == PP_GROUP_POD     ? owners->pod
						     : owners->unit;

	return *name ? name : NO_OWNER;
}

static bool is_id(const char *name)
{
	return strlen(name) >= 32 && !name[strspn(name, "0123456789abcdef-")];
}

/* A cgroup holds those below it. A glob that does not begin with a slash may begin at any level. */
static bool is_within(const char *glob, const char *path)
{
	char part[PATH_MAX], wanted[PATH_MAX];

	op_copy_text(part, sizeof(part), path);
	op_copy_text(wanted, sizeof(wanted), glob);
	if (op_ends_with(wanted, "/"))
		wanted[strlen(wanted) - 1] = '\0';
	for (char *end = strchr(part, '\0'); end; end = strrchr(part, '/')) {
		*end = '\0';
		if (pp_glob_matches(wanted, part))
			return true;
		for (const char *slash = part; (slash = strchr(slash, '/')); slash++)
			if (pp_glob_matches(wanted, slash + 1))
				return true;
	}
	return false;
}

static bool names_owner(const char *glob, enum pp_group_key key, const char *name)
{
	char service[PATH_MAX];

	if (*name == '[')
		return strcmp(glob, name) == 0;
	if (key == PP_GROUP_CGROUP)
		return is_within(glob, name);
	if (pp_glob_matches(glob, name))
		return true;
	if (key != PP_GROUP_UNIT)
		return is_id(name) && op_starts_with(name, glob);
	return op_path(service, "%s.service", glob) == 0 && pp_glob_matches(service, name);
}

static bool tag_allows(const struct pp_spec *spec, const struct owner_tag *tag, const char *name)
{
	op_vec_each(glob, &spec->values[tag->tag])
		if (names_owner(*glob, tag->key, name))
			return true;
	return !pp_spec_has(spec, tag->tag);
}

bool pp_spec_has_owners(const struct pp_spec *spec)
{
	for (size_t i = 0; i < OP_COUNT_OF(owner_tags); i++)
		if (pp_spec_has(spec, owner_tags[i].tag))
			return true;
	return false;
}

bool pp_spec_allows_cgroup(const struct pp_spec *spec, const char *path)
{
	struct op_cgroup_owners owners;

	if (!pp_spec_has_owners(spec))
		return true;
	op_cgroup_owners(path, &owners);
	for (size_t i = 0; i < OP_COUNT_OF(owner_tags); i++)
		if (!tag_allows(spec, &owner_tags[i], owner_name(owner_tags[i].key, path, &owners)))
			return false;
	return true;
}

static size_t shown_size(enum pp_group_key key, const char *name)
{
	return key == PP_GROUP_CONTAINER && is_id(name) ? OP_SHORT_CONTAINER_ID : strlen(name);
}

/* The names for each key, with spaces between. Gives a string, or -ENOMEM. */
static int name_group(struct pp_selection *selection, uint32_t id)
{
	const struct opdb_context *context = opdb_context(selection->catalog, id);
	const char *origin = selection->origins ? pp_text(selection, selection->origins[id]) : "";
	const struct pp_options *options = selection->options;
	const char *app = pp_text(selection, context->app);
	const char *path = pp_text(selection, context->cgroup);
	OP_AUTO(op_buf_free) struct op_buf text = { 0 };
	struct op_cgroup_owners owners;

	if (strcmp(app, OPDB_IDLE) == 0)
		return (int)context->app;
	op_cgroup_owners(path, &owners);
	for (size_t i = 0; i < options->nr_group_keys; i++) {
		const enum pp_group_key key = options->group_keys[i];
		const char *name = key == PP_GROUP_APP ? pp_shown_path(options, app)
						       : owner_name(key, path, &owners);

		if (key == PP_GROUP_HOST || key == PP_GROUP_LABEL)
			name = *origin ? origin : NO_OWNER;
		op_put_bytes(&text, name,
			     options->long_names ? strlen(name) : shown_size(key, name));
		op_put_bytes(&text, i + 1 < options->nr_group_keys ? " " : "", 1);
	}
	return text.failed ? -ENOMEM
			   : op_pool_add(&selection->reader->catalog.strings, (char *)text.bytes);
}

static bool knows_cgroups(const struct pp_selection *selection)
{
	op_table_each(struct opdb_context, context, &selection->catalog->parts[OPDB_CONTEXTS])
		if (context->cgroup)
			return true;
	return !opdb_count_of(selection->catalog, OPDB_CONTEXTS);
}

int pp_groups_name(struct pp_selection *selection, struct op_error *err)
{
	const struct pp_options *options = selection->options;
	const uint32_t nr_contexts = opdb_count_of(selection->catalog, OPDB_CONTEXTS);

	if (!pp_is_grouped(options))
		return 0;
	if (pp_groups_by_owner(options) && !knows_cgroups(selection))
		return op_fail(err, ENOENT, NO_CGROUPS);
	selection->groups = calloc((size_t)nr_contexts + 1, sizeof(*selection->groups));
	if (!selection->groups)
		return op_nomem(err);
	for (uint32_t id = 0; id < nr_contexts; id++) {
		const int group = name_group(selection, id);

		if (group < 0)
			return op_nomem(err);
		selection->groups[id] = (uint32_t)group;
	}
	return 0;
}

static int check_tag(const struct pp_selection *selection, const struct owner_tag *tag,
		     struct op_error *err)
{
	const struct pp_spec *spec = &selection->options->spec;
	struct pp_mention held = { 0 };

	if (!pp_spec_has(spec, tag->tag))
		return 0;
	if (!knows_cgroups(selection))
		return op_fail(err, ENOENT, NO_CGROUPS);
	op_table_each(struct opdb_context, context, &selection->catalog->parts[OPDB_CONTEXTS]) {
		const char *path = pp_text(selection, context->cgroup);
		struct op_cgroup_owners owners;
		char shown[sizeof(held.text)];

		op_cgroup_owners(path, &owners);

		const char *name = owner_name(tag->key, path, &owners);

		if (tag_allows(spec, tag, name))
			return 0;
		op_copy_text(shown, OP_MIN(shown_size(tag->key, name) + 1, sizeof(shown)), name);
		pp_mention(&held, *name == '[' ? "" : shown);
	}
	return op_fail(err, ENOENT, "no %s matches '%s'; the session has %s", key_names[tag->key],
		       spec->values[tag->tag].at[0], *held.text ? held.text : "none");
}

int pp_groups_check(const struct pp_selection *selection, struct op_error *err)
{
	for (size_t i = 0; i < OP_COUNT_OF(owner_tags); i++)
		if (check_tag(selection, &owner_tags[i], err) < 0)
			return op_failure(err->code);
	return 0;
}
