/* Checking settings against this machine, before they are saved or used. */
#include "libop/settings.h"

#include <fcntl.h>
#include <limits.h>

#include <opscope/buf.h>
#include <opscope/file.h>
#include <opscope/text.h>

#include "libop/event_trial.h"

#define STARTED_SIZE 96
#define STAT_STARTTIME 22 /* its field in /proc/PID/stat */

static int replace(char **text, const char *with, struct op_error *err)
{
	char *copy = strdup(with);

	if (!copy)
		return op_nomem(err);
	free(*text);
	*text = copy;
	return 0;
}

static int read_proc(pid_t pid, const char *name, char **text, struct op_error *err)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	if (op_read_file(AT_FDCWD, path, 1 << 20, text, err) >= 0)
		return 0;
	if (err->code == ENOENT || err->code == ESRCH)
		return op_fail(err, ESRCH,
			       "there is no process %d; check the number given to --pid", pid);
	return op_failure(err->code);
}

/* "TICKS@BOOT": a service can start on the same tick, with the same pid, in every boot. */
static int read_started(pid_t pid, char started[STARTED_SIZE], struct op_error *err)
{
	OP_AUTO_FREE char *stat = NULL;
	char boot[40] = "";
	int rc = read_proc(pid, "stat", &stat, err);

	if (rc < 0)
		return rc;

	/* The second field is the command's name, which may hold anything. */
	const char *at = strrchr(stat, ')');

	for (int field = 2; at && field < STAT_STARTTIME; field++)
		at = strchr(at + 1, ' ');
	if (!at)
		return op_fail(err, EPROTO, "/proc/%d/stat has no start time", pid);
	op_read_line("/proc/sys/kernel/random/boot_id", boot, sizeof(boot));
	snprintf(started, STARTED_SIZE, "%llu@%s", strtoull(at, NULL, 10), boot);
	return 0;
}

bool op_settings_pid_exists(const struct op_settings *settings)
{
	char started[STARTED_SIZE];
	struct op_error err;

	return read_started(settings->pid, started, &err) == 0 &&
	       (!settings->pid_started || strcasecmp(started, settings->pid_started) == 0);
}

static int refuse_thread(pid_t pid, struct op_error *err)
{
	OP_AUTO_FREE char *status = NULL;
	int rc = read_proc(pid, "status", &status, err);
	const char *line = rc < 0 ? NULL : strstr(status, "\nTgid:");
	long process = line ? strtol(line + strlen("\nTgid:"), NULL, 10) : pid;

	if (process != pid)
		return op_fail(err, EINVAL, "%d is a thread of process %ld; give --pid=%ld", pid,
			       process, process);
	return rc;
}

static int prepare_pid(struct op_settings *settings, struct op_error *err)
{
	char started[STARTED_SIZE];

	if (settings->pid_started && !op_settings_pid_exists(settings))
		return op_fail(err, ESRCH,
			       "process %d, which the saved settings name, has ended; choose a "
			       "target with --pid, --cgroup or --system-wide",
			       settings->pid);

	int rc = refuse_thread(settings->pid, err);

	rc = rc ?: read_started(settings->pid, started, err);
	return rc ?: replace(&settings->pid_started, started, err);
}

/* A folder of a cgroup file system gets its real path. Other names are the collector's to find. */
static int prepare_cgroup(char **cgroup, struct op_error *err)
{
	char path[PATH_MAX];

	if (op_path(path, "%s/cgroup.procs", *cgroup) < 0 || access(path, F_OK) < 0 ||
	    !realpath(*cgroup, path))
		return 0;
	return replace(cgroup, path, err);
}

static int prepare_target(struct op_settings *settings, struct op_error *err)
{
	if (settings->pid && settings->cgroup)
		return op_fail(err, EINVAL,
			       "both a process and a cgroup are named; give --pid or --cgroup");
	if (settings->pid)
		return prepare_pid(settings, err);
	op_settings_clear(settings, OP_SETTING(pid_started));
	return settings->cgroup ? prepare_cgroup(&settings->cgroup, err) : 0;
}

static int prepare_ext_path(char **ext_path, struct op_error *err)
{
	OP_AUTO_FREE char *places = strdup(*ext_path), *result = NULL;
	char real[PATH_MAX], *longer;

	if (!places)
		return op_nomem(err);
	for (char *rest = places, *place; (place = strsep(&rest, ":,"));) {
		if (!*place)
			continue;
		if (!realpath(place, real))
			return op_fail_errno(err, "cannot use %s, which --ext-path names", place);
		if (strpbrk(real, ":,"))
			return op_fail(err, EINVAL,
				       "cannot look for plug-ins in %s, as ':' and ',' part the "
				       "folders of --ext-path; move them elsewhere",
				       real);
		if (asprintf(&longer, "%s%s%s", result ?: "", result ? ":" : "", real) < 0)
			return op_nomem(err);
		free(result);
		result = longer;
	}
	free(*ext_path);
	*ext_path = op_take(&result);
	return 0;
}

static int prepare_image(char **image, const struct op_log *log, struct op_error *err)
{
	char real[PATH_MAX];

	if (**image == '[') /* [kernel], [vdso] and the like */
		return 0;
	if (realpath(*image, real)) {
		if (strchr(real, ','))
			return op_fail(err, EINVAL,
				       "cannot filter on %s, as commas part the names of --image; "
				       "select it when reporting instead",
				       real);
		return replace(image, real, err);
	}
	if (**image != '/')
		return op_fail(err, errno, "cannot find the image %s: %s; give --image its path",
			       *image, strerror(errno));
	/* It may be installed later, or lie in a container. */
	op_notice(log, "the image filter names %s, which is not there now", *image);
	return 0;
}

static int prepare_event(char **text, struct op_event *event, struct op_features *features,
			 struct op_error *err)
{
	char shortest[OP_EVENT_SPEC_SIZE];
	struct op_event_spec spec;

	if (op_event_parse(&spec, *text, err) < 0 ||
	    op_event_resolve(event, &spec, features, err) < 0)
		return op_failure(err->code);
	return replace(text, op_event_format(shortest, &spec), err);
}

int op_settings_join_args(const struct op_strings *specs, const struct op_feature *code,
			  struct op_buf *args, struct op_error *err)
{
	size_t count = 0;

	op_vec_each(spec, specs) {
		char name[OP_FEATURE_NAME_SIZE];
		const char *more;

		if (op_feature_split(*spec, name, &more, err) < 0 || strcmp(name, code->name) != 0)
			continue;
		if (count++ && !code->joint)
			return op_fail(err, EINVAL, "feature %s is given twice; give it once",
				       name);
		if (count > 1 && (args->size || *more))
			op_put_bytes(args, code->joint, strlen(code->joint));
		op_put_bytes(args, more, strlen(more));
	}
	op_put_bytes(args, "", 1);
	return args->failed ? op_nomem(err) : 0;
}

static int check_feature(const char *spec, const struct op_settings *settings,
			 const struct op_event *events, struct op_features *features,
			 struct op_error *err)
{
	OP_AUTO(op_buf_free) struct op_buf args = { 0 };
	const struct op_feature *feature;
	char name[OP_FEATURE_NAME_SIZE];
	const char *own;

	if (op_feature_split(spec, name, &own, err) < 0 ||
	    op_features_find(features, name, &feature, err) < 0 ||
	    op_settings_join_args(&settings->features, feature, &args, err) < 0)
		return op_failure(err->code);
	return op_feature_check(feature, (const char *)args.bytes, events, settings->events.count,
				err);
}

/* A feature is in use if it is named, or if one of its events is. */
static int prepare_sources(struct op_settings *settings, struct op_features *features,
			   struct op_error *err)
{
	const size_t nr_events = settings->events.count;
	OP_AUTO_FREE struct op_event *events = calloc(nr_events + 1, sizeof(*events));
	int rc = 0;

	if (!events)
		return op_nomem(err);
	for (size_t i = 0; rc == 0 && i < nr_events; i++)
		rc = prepare_event(&settings->events.at[i], &events[i], features, err);
	op_vec_each(spec, &settings->features)
		rc = rc ?: check_feature(*spec, settings, events, features, err);
	for (size_t i = 0; rc == 0 && i < nr_events; i++)
		if (*events[i].feature)
			rc = check_feature(events[i].feature, settings, events, features, err);
	return rc;
}

static void drop_none_words(struct op_settings *settings)
{
	for (const struct op_setting *row = op_setting_table; row->key; row++) {
		const struct op_strings *list = op_setting_member(row, settings);

		if (row->none && list->count == 1 && strcasecmp(list->at[0], row->none) == 0)
			op_settings_clear(settings, row);
	}
}

int op_settings_prepare(struct op_settings *settings, struct op_features *features,
			const struct op_log *log, struct op_error *err)
{
	int rc = prepare_target(settings, err);

	drop_none_words(settings);
	if (rc == 0 && settings->ext_path)
		rc = prepare_ext_path(&settings->ext_path, err);
	features->path = settings->ext_path;
	rc = rc < 0 ? rc : prepare_sources(settings, features, err);
	op_vec_each(image, &settings->images)
		rc = rc < 0 ? rc : prepare_image(image, log, err);
	return rc;
}
