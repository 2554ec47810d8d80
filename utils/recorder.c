#include "utils/recorder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "utils/progress.h"
#include "utils/status.h"

/* What a verb returns when its answer will come later. */
#define LATER 1

static struct recorder *recorder_of(const struct opd_call *call)
{
	return op_container_of(call->server, struct recorder, server);
}

static int start(struct recorder *recorder, struct op_error *err)
{
	int rc = opd_collector_start(recorder->collector, err);

	if (rc == 0)
		recorder->server.flags |= OP_CONTROL_SAMPLING;
	return rc;
}

static void action_done(struct opd_request *action, const struct op_error *err)
{
	opd_server_answer(op_container_of(action, struct opd_call, action), err);
}

static int submit(struct opd_call *call, enum opd_action action)
{
	call->action = (struct opd_request){ .action = action,
					     .name = call->request.argument,
					     .done = action_done };
	opd_collector_submit(recorder_of(call)->collector, &call->action);
	return LATER;
}

static int serve_settings(struct opd_call *call, struct op_error *err)
{
	OP_AUTO_FREE char *text = NULL;
	int rc = op_settings_format(recorder_of(call)->config.settings, &text, err);

	if (rc == 0)
		fputs(text, call->output);
	return rc;
}

static int serve_status(struct opd_call *call, struct op_error *err)
{
	struct recorder *recorder = recorder_of(call);
	struct status status = { .dir = recorder->dir.path, .settings = recorder->config.settings };

	status_measure(&status, recorder->collector, &recorder->dir);
	return status_print(call->output, &status, call->request.argument, err);
}

static int serve_reload(struct opd_call *call, struct op_error *err)
{
	struct recorder *recorder = recorder_of(call);

	if (!recorder->reload)
		return op_fail(err, ENOTSUP,
			       "there is no file to reload; start oprofiled with --config=FILE");
	return recorder->reload(recorder, err);
}

static int serve_start(struct opd_call *call, struct op_error *err)
{
	return start(recorder_of(call), err);
}

static int serve_stop(struct opd_call *call, struct op_error *err)
{
	(void)err;
	opd_collector_stop(recorder_of(call)->collector);
	call->server->flags &= ~(unsigned int)OP_CONTROL_SAMPLING;
	return submit(call, OPD_DUMP);
}

/* Plug-ins are looked for there first, until the next such request. */
static int serve_ext_path(struct opd_call *call, struct op_error *err)
{
	struct recorder *recorder = recorder_of(call);
	char *path;

	if (call->is_members)
		return op_fail(
			err, EPERM,
			"only the daemon's owner may give it plug-ins; leave out --ext-path");
	if (asprintf(&path, "%s:%s", call->request.argument,
		     recorder->config.settings->ext_path ?: "") < 0)
		return op_nomem(err);
	free(recorder->ext_path);
	recorder->config.features->path = recorder->ext_path = path;
	return 0;
}

static bool is_built_in(const struct op_features *features, const char *name)
{
	for (size_t i = 0; features->builtins && features->builtins[i]; i++)
		if (strcmp(features->builtins[i]->name, name) == 0)
			return true;
	return false;
}

/* A plug-in's arguments may name files to write, or code to run. A built-in feature's never do. */
static int serve_attach(struct opd_call *call, struct op_error *err)
{
	char name[OP_FEATURE_NAME_SIZE];
	const char *args;

	if (op_feature_split(call->request.argument, name, &args, err) < 0)
		return op_failure(err->code);
	if (call->is_members && !is_built_in(recorder_of(call)->config.features, name))
		return op_fail(err, EPERM,
			       "%s is no built-in feature; ask the daemon's owner to attach it",
			       name);
	return opd_collector_attach(recorder_of(call)->collector, call->request.argument, err);
}

static int serve_detach(struct opd_call *call, struct op_error *err)
{
	return opd_collector_detach(recorder_of(call)->collector, call->request.argument, err);
}

static int serve_shutdown(struct opd_call *call, struct op_error *err)
{
	(void)err;
	recorder_of(call)->loop.quit = true;
	return LATER;
}

static const struct verb {
	const char *name;
	int (*serve)(struct opd_call *call, struct op_error *err); /* NULL to submit the action */
	enum opd_action action;
} verbs[] = {
	{ "settings", .serve = serve_settings }, { "status", .serve = serve_status },
	{ "start", .serve = serve_start },	 { "stop", .serve = serve_stop },
	{ "ext-path", .serve = serve_ext_path }, { "attach", .serve = serve_attach },
	{ "detach", .serve = serve_detach },	 { "dump", .action = OPD_DUMP },
	{ "reset", .action = OPD_RESET },	 { "save", .action = OPD_SAVE },
	{ "shutdown", .serve = serve_shutdown }, { "reload", .serve = serve_reload },
};

static bool is_worth_logging(const struct verb *verb, const char *argument)
{
	if (verb->serve)
		return verb->serve != serve_settings && verb->serve != serve_status;
	return verb->action != OPD_DUMP || strcmp(argument, OP_CONTROL_ROUTINE) != 0;
}

static int dispatch(struct opd_call *call, struct op_error *err)
{
	for (const struct verb *verb = verbs; verb < verbs + OP_COUNT_OF(verbs); verb++) {
		if (strcmp(verb->name, call->request.verb) != 0)
			continue;
		if (is_worth_logging(verb, call->request.argument))
			op_log_detail(&(struct op_log){ .file = call->server->log->file },
				      "request: %s%s%s", verb->name,
				      *call->request.argument ? " " : "", call->request.argument);
		return verb->serve ? verb->serve(call, err) : submit(call, verb->action);
	}
	return op_fail(err, ENOTSUP, "the running daemon is too old to know '%s'; restart it",
		       call->request.verb);
}

static void handle(struct opd_call *call)
{
	struct op_error err;
	int rc = dispatch(call, &err);

	if (rc != LATER)
		opd_server_answer(call, rc < 0 ? &err : NULL);
}

/* Whoever can write to the directory can put files of their own in the place of ours. */
static int find_group(const struct opdb_session_dir *dir, const char *name, gid_t *group,
		      struct op_error *err)
{
	struct stat st;

	*group = OP_NO_GROUP;
	if (!name)
		return 0;
	if (fstat(dir->fd, &st) < 0 || st.st_uid != geteuid() || (st.st_mode & 022))
		return op_fail(err, EPERM,
			       "others can change %s, so it cannot be shared with a group; run "
			       "chmod go-w on it, or choose another --session-dir",
			       dir->path);
	return op_join_group(name, group, err);
}

/* It changes the files that are there. Later ones take after their folders. */
static int share(struct recorder *recorder, struct op_error *err)
{
	const struct opdb_session_dir *dir = &recorder->dir;
	const gid_t group = recorder->server.group = recorder->group;
	struct stat st;

	if (group == OP_NO_GROUP && op_shared_with(dir->samples_fd) == OP_NO_GROUP)
		return 0;
	/* A directory that anybody may enter stays so. */
	if (op_share_tree(dir->samples_fd, group) < 0 || fstat(dir->fd, &st) < 0 ||
	    (!(st.st_mode & S_IXOTH) && op_share(dir->fd, group) < 0))
		return op_fail_errno(err, "cannot set the group of the files in %s", dir->path);
	return op_control_share(dir->fd, dir->path, group, err);
}

/* An empty ./oprofile_data would hide the daemon's directory from the report tools. */
static void remove_if_empty(const struct opdb_session_dir *dir)
{
	if (unlinkat(dir->fd, "samples", AT_REMOVEDIR) == 0 && unlinkat(dir->fd, "lock", 0) == 0)
		rmdir(dir->path);
}

static void leave_nothing(struct op_last_will *will)
{
	const struct recorder *recorder = op_container_of(will, struct recorder, will);

	if (recorder->cli->log.clear_line)
		progress_erase();
	if (recorder->config.dir != &recorder->dir)
		opdb_draft_remove(&recorder->dir);
	if (recorder->is_new_dir)
		remove_if_empty(&recorder->dir);
}

int recorder_open(struct recorder *recorder, struct cli *cli, const struct op_settings *settings,
		  const char *dir)
{
	bool is_new = access(dir, F_OK) < 0;

	*recorder = (struct recorder){
		.cli = cli,
		.loop.fd = -1,
		.config = { .settings = settings,
			    .features = &cli->features,
			    .dir = &recorder->dir,
			    .log = &cli->log },
		.server.handle = handle,
	};
	if (opdb_dir_open(&recorder->dir, dir, &cli->err) < 0 ||
	    opdb_dir_lock(&recorder->dir, &cli->err) < 0)
		return op_failure(cli->err.code);
	recorder->is_new_dir = is_new;
	op_last_will_add(&recorder->will, leave_nothing);
	return opd_loop_open(&recorder->loop, &cli->err)
		       ?: find_group(&recorder->dir, settings->group, &recorder->group, &cli->err);
}

int recorder_open_collector(struct recorder *recorder)
{
	const struct opd_config *config = &recorder->config;
	struct op_error *err = &recorder->cli->err, cause;
	int rc = opd_collector_open(&recorder->collector, config, &recorder->loop, err);

	if (rc != -EACCES || config->offline || config->settings->pid || geteuid() == 0)
		return rc;
	cause = *err;
	return op_fail(err, EACCES, "%s; or name a process of your own with --pid", cause.text);
}

int recorder_serve(struct recorder *recorder, unsigned int flags)
{
	recorder->server.flags |= flags;
	return opd_server_open(&recorder->server, &recorder->dir, &recorder->loop,
			       &recorder->cli->log, &recorder->cli->err)
		       ?: share(recorder, &recorder->cli->err);
}

int recorder_start(struct recorder *recorder)
{
	op_shortage_is_survived();
	return start(recorder, &recorder->cli->err);
}

int recorder_change(struct recorder *recorder, const struct op_settings *settings,
		    struct op_error *err)
{
	struct opd_config config = recorder->config;
	struct opd_collector *next;
	struct op_error cause;
	gid_t group;

	config.settings = settings;
	config.predecessor = recorder->collector;
	opd_collector_totals(recorder->collector, &recorder->totals); /* to know of every child */
	if (find_group(&recorder->dir, settings->group, &group, err) < 0 ||
	    opd_collector_open(&next, &config, &recorder->loop, err) < 0)
		return op_failure(err->code);
	if (opd_collector_hand_over(recorder->collector, next, err) < 0) {
		opd_collector_free(next);
		return op_failure(err->code);
	}
	opd_collector_free(recorder->collector);
	recorder->collector = next;
	recorder->config.settings = settings;
	recorder->group = group;
	if (share(recorder, &cause) < 0)
		op_notice(config.log, "%s", cause.text);
	return 0;
}

static void release(struct recorder *recorder, const struct op_error *answer)
{
	op_last_will_drop(&recorder->will);
	opd_server_stop_listening(&recorder->server);
	if (recorder->collector)
		opd_collector_free(op_take(&recorder->collector));
	if (recorder->is_new_dir)
		remove_if_empty(&recorder->dir);
	recorder->is_new_dir = false;
	opdb_dir_close(&recorder->dir);
	recorder->server.flags &= ~(unsigned int)OP_CONTROL_SAMPLING;
	opd_server_close(&recorder->server, answer);
}

int recorder_finish(struct recorder *recorder)
{
	struct op_error *err = &recorder->cli->err;

	opd_server_stop_listening(&recorder->server);

	int rc = opd_collector_finish(recorder->collector, err);

	opd_collector_totals(recorder->collector, &recorder->totals);
	recorder->size = opdb_dir_size(&recorder->dir);
	recorder->is_new_dir = false;
	release(recorder, rc < 0 ? err : NULL);
	return rc;
}

void recorder_close(struct recorder *recorder)
{
	if (!recorder->cli)
		return;
	release(recorder, &recorder->cli->err);
	opd_loop_close(&recorder->loop);
	recorder->config.features->path = recorder->config.settings->ext_path;
	free(recorder->ext_path);
}
