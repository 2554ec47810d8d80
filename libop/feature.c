#include "libop/feature.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libop/install.h"

#define MAX_TABLE_SIZE 4096
#define MAX_FEATURE_EVENTS 4096

int op_adopt(void *ours, size_t size, const void *theirs, const char *what, struct op_error *err)
{
	memset(ours, 0, size);
	if (!theirs)
		return 0;

	size_t their_size = *(const size_t *)theirs;

	if (their_size <= sizeof(size_t) || their_size > MAX_TABLE_SIZE ||
	    their_size % sizeof(size_t))
		return op_fail(err, EINVAL, "its %s has size %zu; set .size to the struct's sizeof",
			       what, their_size);
	for (size_t i = size; i < their_size; i++)
		if (((const unsigned char *)theirs)[i])
			return op_fail(err, ENOTSUP, "its %s needs an opscope newer than %s", what,
				       PACKAGE_VERSION);
	memcpy(ours, theirs, OP_MIN(size, their_size));
	return 0;
}

#define adopt(ours, theirs, what, err) op_adopt(ours, sizeof(*(ours)), theirs, what, err)

static bool is_feature_name(const char *name, size_t size)
{
	return size && size < OP_FEATURE_NAME_SIZE &&
	       strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") >= size;
}

int op_feature_split(const char *spec, char name[OP_FEATURE_NAME_SIZE], const char **args,
		     struct op_error *err)
{
	size_t size = strcspn(spec, ":");

	if (!size || size >= OP_FEATURE_NAME_SIZE)
		return op_fail(err, EINVAL,
			       "'%s' names no feature; write NAME[:ARGS], with a name from "
			       "'oprofiled --list-ext-opt'",
			       spec);
	op_copy_text(name, size + 1, spec);
	for (char *at = name; *at; at++)
		if (*at >= 'A' && *at <= 'Z')
			*at += 'a' - 'A';
	*args = spec + size + (spec[size] == ':');
	return 0;
}

bool op_feature_event(const struct op_feature *feature, void *state, unsigned int counter,
		      struct opd_ext_event *event)
{
	struct op_error ignored;

	if (!feature->sfile.find_counter_event || counter >= MAX_FEATURE_EVENTS ||
	    adopt(event, feature->sfile.find_counter_event(state, counter), "event", &ignored) <
		    0 ||
	    !event->name)
		return false;
	event->unit = event->unit ?: "events";
	event->description = event->description ?: "";
	return true;
}

static int adopt_formats(struct op_feature *feature, struct op_error *err)
{
	const struct opd_ext_format *const *theirs = feature->handlers.ext_formats;

	for (; theirs && *theirs; theirs++) {
		struct opd_ext_format format;

		if (adopt(&format, *theirs, "format", err) < 0)
			return op_failure(err->code);
		if (!format.name || !format.write)
			return op_fail(err, EINVAL, "one of its formats has no name or no handler");
		format.description = format.description ?: "";
		if (op_vec_push(&feature->formats, format) < 0)
			return op_nomem(err);
	}
	return 0;
}

static int adopt_tables(struct op_feature *feature, const struct opd_ext_options *theirs,
			struct op_error *err)
{
	const struct opd_ext_handlers *handlers = &feature->handlers;
	struct opd_ext_options options;

	if (adopt(&options, theirs, "opd_ext_options", err) < 0 ||
	    adopt(&feature->handlers, options.handlers, "opd_ext_handlers", err) < 0 ||
	    adopt(&feature->sfile, handlers->ext_sfile, "ext_sfile table", err) < 0 ||
	    adopt(&feature->trans, handlers->ext_trans, "ext_trans table", err) < 0 ||
	    adopt(&feature->import, handlers->ext_import, "ext_import table", err) < 0 ||
	    adopt(&feature->agent, handlers->ext_agent, "ext_agent table", err) < 0)
		return op_failure(err->code);
	if (!options.name || strcmp(options.name, feature->name) != 0)
		return op_fail(err, EINVAL, "it calls itself '%s'; the file must be named to match",
			       options.name ?: "");
	if (!handlers->ext_init)
		return op_fail(err, EINVAL, "it has no ext_init handler");
	feature->description = options.description ?: "";
	feature->joint = options.joint;

	for (size_t i = 0; handlers->ext_views && handlers->ext_views[i]; i++) {
		struct opd_ext_view view;

		if (adopt(&view, handlers->ext_views[i], "view", err) < 0)
			return op_failure(err->code);
		if (!view.name || !view.run)
			return op_fail(err, EINVAL, "one of its views has no name or no handler");
		view.description = view.description ?: "";
		if (op_vec_push(&feature->views, view) < 0)
			return op_nomem(err);
	}
	return adopt_formats(feature, err);
}

static void drop_feature(struct op_feature **feature)
{
	if (!*feature)
		return;
	if ((*feature)->library)
		dlclose((*feature)->library);
	op_vec_free(&(*feature)->views);
	op_vec_free(&(*feature)->formats);
	free(*feature);
}

/* Where a feature can be had from: a built-in table, or else a file. */
struct candidate {
	char name[OP_FEATURE_NAME_SIZE];
	const struct opd_ext_options *builtin;
	const char *file;
};

static const struct op_feature *find_loaded(const struct op_features *features, const char *name)
{
	op_vec_each(feature, &features->loaded)
		if (strcmp((*feature)->name, name) == 0)
			return *feature;
	return NULL;
}

static int open_plugin(struct op_feature *feature, const char *file, struct op_error *err)
{
	struct stat st;

	if (stat(file, &st) < 0)
		return op_fail(err, errno, "%s", strerror(errno));
	if (!S_ISREG(st.st_mode))
		return op_fail(err, EINVAL, "it is not a regular file");
	if (st.st_mode & S_IWOTH)
		return op_fail(err, EPERM, "anyone may change it; run chmod o-w on it");
	feature->library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
	if (!feature->library)
		return op_fail(err, ENOEXEC, "%s", dlerror());

	const struct opd_ext_options *options = dlsym(feature->library, "opd_ext_feature");

	if (!options)
		return op_fail(err, ENOEXEC, "it does not define opd_ext_feature");
	return adopt_tables(feature, options, err);
}

static int load(struct op_features *features, const struct candidate *candidate,
		struct op_error *err)
{
	OP_AUTO(drop_feature) struct op_feature *feature = calloc(1, sizeof(*feature));

	if (!feature || op_vec_reserve(&features->loaded, 1) < 0)
		return op_nomem(err);
	op_copy_text(feature->name, sizeof(feature->name), candidate->name);

	int rc = candidate->builtin ? adopt_tables(feature, candidate->builtin, err)
				    : open_plugin(feature, candidate->file, err);

	if (rc < 0)
		return op_fail_within(err, "cannot load %s", candidate->file ?: candidate->name);
	features->loaded.at[features->loaded.count++] = op_take(&feature);
	return 0;
}

/* A walk over the candidates, which ends when visit returns true. */
struct search {
	bool (*visit)(struct search *search, const struct candidate *candidate);
	struct op_features *features;
	const struct op_log *log;
	struct op_nearest nearest;
	struct op_error *err;
	int result;
};

static bool visit_file(struct search *search, const char *file)
{
	struct candidate candidate = { .file = file };
	const char *name = op_basename(file);

	if (!op_ends_with(name, ".so") || !is_feature_name(name, strlen(name) - 3))
		return false;
	op_copy_text(candidate.name, strlen(name) - 2, name);
	return search->visit(search, &candidate);
}

static bool visit_place(struct search *search, const char *place)
{
	OP_AUTO_DIR DIR *dir = op_open_dir(AT_FDCWD, place);
	char file[PATH_MAX];

	/* dlopen would look for a name without a slash in the system's folders. */
	if (!dir)
		return op_path(file, "%s%s", strchr(place, '/') ? "" : "./", place) == 0 &&
		       visit_file(search, file);
	for (const char *name; (name = op_next_name(dir));)
		if (op_path(file, "%s/%s", place, name) == 0 && visit_file(search, file))
			return true;
	return false;
}

static bool visit_list(struct search *search, const char *list)
{
	while (list && *list) {
		size_t size = strcspn(list, ":,");
		char place[PATH_MAX];

		if (size && op_path(place, "%.*s", (int)size, list) == 0 &&
		    visit_place(search, place))
			return true;
		list += size + (list[size] != '\0');
	}
	return false;
}

static bool walk(struct search *search)
{
	const struct op_features *features = search->features;
	char installed[PATH_MAX];

	for (size_t i = 0; features->builtins && features->builtins[i]; i++) {
		struct candidate candidate = { .builtin = features->builtins[i] };

		op_copy_text(candidate.name, sizeof(candidate.name), candidate.builtin->name);
		if (search->visit(search, &candidate))
			return true;
	}
	return visit_list(search, features->path) ||
	       visit_list(search, secure_getenv("OPSCOPE_EXT_PATH")) ||
	       (op_install_path(installed, OP_DIR_LIB, "ext") == 0 &&
		visit_place(search, installed));
}

static bool load_if_wanted(struct search *search, const struct candidate *candidate)
{
	op_nearest_offer(&search->nearest, candidate->name);
	if (strcmp(candidate->name, search->nearest.word) != 0)
		return false;
	search->result = load(search->features, candidate, search->err);
	return true;
}

int op_features_find(struct op_features *features, const char *name,
		     const struct op_feature **feature, struct op_error *err)
{
	struct search search = { load_if_wanted, features, .nearest.word = name, .err = err };

	if (!find_loaded(features, name))
		walk(&search);
	*feature = find_loaded(features, name);
	if (*feature)
		return 0;
	if (search.result < 0)
		return search.result;
	if (search.nearest.best[0])
		return op_fail(err, ENOENT, "there is no feature '%s'; did you mean '%s'?", name,
			       search.nearest.best);
	return op_fail(err, ENOENT,
		       "there is no feature '%s'; see 'oprofiled --list-ext-opt', or give the "
		       "plug-in's folder with --ext-path",
		       name);
}

static bool load_any(struct search *search, const struct candidate *candidate)
{
	struct op_error err;

	if (!find_loaded(search->features, candidate->name) &&
	    load(search->features, candidate, &err) < 0)
		op_notice(search->log, "%s", err.text);
	return false;
}

static int by_name(const void *a, const void *b)
{
	return strcmp((*(struct op_feature *const *)a)->name,
		      (*(struct op_feature *const *)b)->name);
}

void op_features_load_all(struct op_features *features, const struct op_log *log)
{
	walk(&(struct search){ load_any, features, .log = log });
	op_vec_sort(&features->loaded, by_name);
}

void op_features_free(struct op_features *features)
{
	op_vec_each(feature, &features->loaded)
		drop_feature(feature);
	op_vec_free(&features->loaded);
}
