#include "utils/recorder.h"

#include <fcntl.h>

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

	(void)err;
	status_print(call->output, recorder->dir.path, recorder->config.settings,
		     recorder->collector, opdb_dir_size(&recorder->dir));
	return 0;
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

	if (asprintf(&path, "%s:%s", call->request.argument,
		     recorder->config.settings->ext_path ?: "") < 0)
		return op_nomem(err);
	free(recorder->ext_path);
	recorder->config.features->path = recorder->ext_path = path;
	return 0;
}

static int serve_attach(struct opd_call *call, struct op_error *err)
{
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
	{ "shutdown", .serve = serve_shutdown },
};

static int dispatch(struct opd_call *call, struct op_error *err)
{
	for (const struct verb *verb = verbs; verb < verbs + OP_COUNT_OF(verbs); verb++) {
		if (strcmp(verb->name, call->request.verb) != 0)
			continue;
		if (verb->serve != serve_settings && verb->serve != serve_status)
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
	return opd_loop_open(&recorder->loop, &cli->err);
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
			       &recorder->cli->log, &recorder->cli->err);
}

int recorder_start(struct recorder *recorder)
{
	return start(recorder, &recorder->cli->err);
}

/* An empty ./oprofile_data would hide the daemon's directory from the report tools. */
static void remove_if_empty(const struct opdb_session_dir *dir)
{
	if (unlinkat(dir->fd, "samples", AT_REMOVEDIR) == 0 && unlinkat(dir->fd, "lock", 0) == 0)
		rmdir(dir->path);
}

static void release(struct recorder *recorder, const struct op_error *answer)
{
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
