/* What opcontrol does: requests to the daemon, and the work that needs none. */
#include "utils/opcontrol.h"

#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "daemon/signals.h"
#include "daemon/target.h"
#include "libop/control.h"
#include "libop/install.h"
#include "utils/status.h"

#define EXIT_PATIENCE_MS 10000
#define DAEMONS_SETTINGS "the daemon's settings"
#define AUTO_REPLY OP_AUTO(op_control_reply_free) struct op_control_reply
#define AUTO_DIR OP_AUTO(opdb_dir_close) struct opdb_session_dir

static const struct opdb_session_dir closed_dir = { .fd = -1, .samples_fd = -1, .lock_fd = -1 };

/* What a call gives when there is nobody to answer it, as against an answer of ESRCH. */
#define NO_DAEMON 1

#define EDIT_CONFIG "change its --config file, and run 'opcontrol --reload'"

/* The collector that runs in the directory, if one does. */
struct daemon {
	bool is_running;
	unsigned int flags;
	pid_t pid;
	struct op_settings settings;
};

static void free_daemon(struct daemon *daemon)
{
	op_settings_free(&daemon->settings);
}

/* Shows the daemon's notices as our own. The error is set for NO_DAEMON too. */
static int call(struct opcontrol *control, const char *verb, const char *argument,
		struct op_control_reply *reply)
{
	struct cli *cli = &control->options.cli;
	int rc = op_control_call(control->dir, verb, argument, reply, &cli->err);
	struct op_lines lines = { .rest = reply->notices };

	for (const char *line; lines.rest && (line = op_next_line(&lines));)
		op_notice(&cli->log, "%s", line);
	return rc == -ESRCH && !reply->error.code ? NO_DAEMON : rc;
}

static int tell(struct opcontrol *control, const char *verb, const char *argument)
{
	AUTO_REPLY reply = { 0 };

	return call(control, verb, argument, &reply);
}

static int find_daemon(struct opcontrol *control, struct daemon *daemon)
{
	const struct op_log quiet = { 0 }; /* a newer daemon may have more settings */
	AUTO_REPLY reply = { 0 };
	int rc = call(control, "settings", "", &reply);

	if (rc != 0)
		return rc == NO_DAEMON ? 0 : rc;
	daemon->is_running = true;
	daemon->flags = reply.flags;
	/* A member of its group could end it, but not launch it again. */
	if (access(control->dir, W_OK) < 0)
		daemon->flags &= ~(unsigned int)OP_CONTROL_MANAGED;
	daemon->pid = reply.pid;
	return op_settings_parse(&daemon->settings, reply.output, DAEMONS_SETTINGS, &quiet,
				 &control->options.cli.err);
}

static int load_saved(struct opcontrol *control)
{
	struct cli *cli = &control->options.cli;

	return home_load_settings(&control->home, &control->settings, control->dir, &cli->log,
				  &cli->err);
}

static int apply_options(struct opcontrol *control)
{
	struct cli *cli = &control->options.cli;

	op_settings_merge(&control->settings, &control->options.settings);
	return op_settings_prepare(&control->settings, &cli->features, &cli->log, &cli->err);
}

static int save_settings(struct opcontrol *control)
{
	struct op_error *err = &control->options.cli.err;
	AUTO_DIR dir = closed_dir;

	return opdb_dir_open(&dir, control->dir, err)
		       ?: op_settings_save(&control->settings, dir.path, err);
}

static const char *option_of(const struct op_setting *row)
{
	return (row == OP_SETTING(pid_started) ? OP_SETTING(pid) : row)->option;
}

static void note_unapplied(struct opcontrol *control, const struct daemon *daemon)
{
	const struct op_setting *row = op_settings_differ(&control->settings, &daemon->settings);

	if (row && daemon->flags & OP_CONTROL_CONFIGURED)
		op_notice(&control->options.cli.log,
			  "the running daemon does not use the saved settings; " EDIT_CONFIG);
	else if (daemon->is_running && row)
		op_notice(&control->options.cli.log,
			  "the saved --%s is not the running daemon's; it applies after "
			  "'opcontrol --%s' and 'opcontrol --start'",
			  option_of(row), daemon->flags & OP_CONTROL_MANAGED ? "stop" : "shutdown");
}

static int check_cgroup(struct opcontrol *control)
{
	OP_AUTO(opd_target_close) struct opd_target target = { .cgroup_fd = -1 };

	return opd_target_open(&target, &control->settings, &control->options.cli.err);
}

int opcontrol_setup(struct opcontrol *control)
{
	OP_AUTO(free_daemon) struct daemon daemon = { 0 };
	int rc = find_daemon(control, &daemon);

	rc = rc ?: load_saved(control);
	rc = rc ?: apply_options(control);
	rc = rc ?: check_cgroup(control);
	rc = rc ?: save_settings(control);
	if (rc == 0)
		note_unapplied(control, &daemon);
	return rc;
}

/* The settings travel in a file of their own, so that only those that work are ever saved. */
static int write_settings(const struct op_settings *settings, struct op_error *err)
{
	OP_AUTO_FD int fd = memfd_create(OP_SETTINGS_FILE, 0);
	OP_AUTO_FREE char *text = NULL;
	int rc = op_settings_format(settings, &text, err);

	if (rc < 0)
		return rc;
	if (fd < 0 || op_write_all(fd, text, strlen(text)) < 0)
		return op_fail_errno(err, "cannot pass the settings to the daemon");
	return op_take_fd(&fd);
}

/* Gives its exit status: oprofiled has printed its own error. */
static int run_oprofiled(const char **argv, struct op_error *err)
{
	char path[PATH_MAX];
	int status = 0;
	pid_t pid = 0;

	signal(SIGCHLD, SIG_DFL);
	errno = -op_install_path(path, OP_DIR_BIN, argv[0])
			?: posix_spawn(&pid, path, NULL, NULL, (char *const *)argv, environ);
	if (errno)
		return op_fail_errno(err, "cannot run %s", path);
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	if (WIFSIGNALED(status))
		return op_fail(err, ECHILD, "%s died: %s", path, strsignal(WTERMSIG(status)));
	return WEXITSTATUS(status);
}

static int launch(struct opcontrol *control, const struct op_settings *settings, bool paused)
{
	struct op_error *err = &control->options.cli.err;
	OP_AUTO_FD int fd = write_settings(settings, err);
	char number[16];
	const char *argv[10] = { "oprofiled", "--session-dir", control->dir, "--settings-fd",
				 number };
	size_t count = 5;

	if (fd < 0)
		return fd;
	snprintf(number, sizeof(number), "%d", fd);
	if (paused)
		argv[count++] = "--paused";
	if (control->options.verbose) {
		argv[count++] = "--verbose";
		argv[count++] = control->options.verbose;
	}
	return run_oprofiled(argv, err);
}

/* The answer comes when everything is stored; the process goes a moment later. */
static int end_daemon(struct opcontrol *control)
{
	AUTO_REPLY reply = { 0 };
	struct op_error gone;
	int rc = call(control, "shutdown", "", &reply);

	if (rc == 0 && (reply.flags & OP_CONTROL_DAEMON) && reply.pid) {
		OP_AUTO_FD int process = opd_open_process(reply.pid, &gone);

		if (process >= 0)
			poll(&(struct pollfd){ .fd = process, .events = POLLIN }, 1,
			     EXIT_PATIENCE_MS);
	}
	return rc;
}

static int resume(struct opcontrol *control, const struct daemon *daemon, bool paused)
{
	const struct op_log *log = &control->options.cli.log;

	if (control->options.verbose)
		op_notice(log, "ignoring --verbose: it applies only when the daemon is launched");
	if (!paused && !(daemon->flags & OP_CONTROL_SAMPLING))
		return tell(control, "start", "") ? op_failure(control->options.cli.err.code) : 0;
	op_notice(log, "the daemon is already %s, pid %d",
		  daemon->flags & OP_CONTROL_SAMPLING ? "sampling" : "running", daemon->pid);
	return 0;
}

static int restart(struct opcontrol *control, const struct daemon *daemon,
		   const struct op_setting *changed, bool paused)
{
	struct cli *cli = &control->options.cli;

	if (daemon->flags & OP_CONTROL_CONFIGURED)
		return op_fail(&cli->err, EBUSY,
			       "pid %d is collecting with another --%s; " EDIT_CONFIG, daemon->pid,
			       option_of(changed));
	if (!(daemon->flags & OP_CONTROL_MANAGED))
		return op_fail(&cli->err, EBUSY,
			       "pid %d, which opcontrol did not launch, is collecting with another "
			       "--%s; run 'opcontrol --shutdown' first",
			       daemon->pid, option_of(changed));
	if (daemon->flags & OP_CONTROL_SAMPLING)
		return op_fail(&cli->err, EBUSY,
			       "the daemon is sampling with another --%s; run 'opcontrol --stop', "
			       "then this command again",
			       option_of(changed));
	op_notice(&cli->log, "restarting the daemon, as --%s has changed", option_of(changed));

	int rc = end_daemon(control);

	return rc < 0 ? rc : launch(control, &control->settings, paused);
}

/* A daemon that somebody else launched never read daemonrc, so its own settings stand. */
static int adopt_settings(struct opcontrol *control, const struct daemon *daemon)
{
	struct cli *cli = &control->options.cli;
	OP_AUTO_FREE char *text = NULL;

	return op_settings_format(&daemon->settings, &text, &cli->err)
		       ?: op_settings_parse(&control->settings, text, DAEMONS_SETTINGS, &cli->log,
					    &cli->err);
}

static int start(struct opcontrol *control, bool paused)
{
	OP_AUTO(free_daemon) struct daemon daemon = { 0 };
	int rc = find_daemon(control, &daemon);
	bool is_foreign = daemon.is_running && !(daemon.flags & OP_CONTROL_MANAGED);

	if (rc == 0)
		rc = is_foreign ? adopt_settings(control, &daemon) : load_saved(control);
	/* Its target may have ended since and left children, which is no reason to refuse. */
	if (rc == 0 && daemon.is_running && !control->options.settings.given &&
	    !op_settings_differ(&control->settings, &daemon.settings))
		return resume(control, &daemon, paused);
	rc = rc ?: apply_options(control);
	if (rc < 0)
		return rc;

	const struct op_setting *changed = op_settings_differ(&control->settings, &daemon.settings);

	if (!daemon.is_running)
		rc = launch(control, &control->settings, paused);
	else if (changed)
		rc = restart(control, &daemon, changed, paused);
	else
		rc = resume(control, &daemon, paused);
	if (rc != 0 || is_foreign)
		return rc;
	/* A full disk must not make a daemon that is running look as if it had failed. */
	if (save_settings(control) < 0)
		op_notice(&control->options.cli.log, "%s; they hold only until the daemon ends",
			  control->options.cli.err.text);
	return 0;
}

int opcontrol_start(struct opcontrol *control)
{
	return start(control, false);
}

int opcontrol_start_daemon(struct opcontrol *control)
{
	return start(control, true);
}

int opcontrol_request(struct opcontrol *control)
{
	int rc = tell(control, control->verb, control->argument);

	return rc == NO_DAEMON ? -ESRCH : rc;
}

/* --ext-path lets a daemon find a plug-in that it was not launched with. */
int opcontrol_attach(struct opcontrol *control)
{
	int rc = apply_options(control);

	if (rc == 0 && control->settings.ext_path)
		rc = tell(control, "ext-path", control->settings.ext_path);
	return rc < 0 ? rc : opcontrol_request(control);
}

/* To end what is not running is no failure. */
static int allow_no_daemon(struct opcontrol *control, int rc)
{
	if (rc != NO_DAEMON)
		return rc;
	op_notice(&control->options.cli.log, "no daemon is running in %s", control->dir);
	return 0;
}

int opcontrol_stop(struct opcontrol *control)
{
	return allow_no_daemon(control, tell(control, "stop", ""));
}

int opcontrol_shutdown(struct opcontrol *control)
{
	return allow_no_daemon(control, end_daemon(control));
}

static int lock_dir(struct opcontrol *control, struct opdb_session_dir *dir)
{
	struct op_error *err = &control->options.cli.err;

	return opdb_dir_open(dir, control->dir, err) ?: opdb_dir_lock(dir, err);
}

int opcontrol_reset(struct opcontrol *control)
{
	AUTO_DIR dir = closed_dir;
	int rc = tell(control, "reset", "");

	if (rc != NO_DAEMON)
		return rc;
	if (access(control->dir, F_OK) < 0)
		return 0;
	return lock_dir(control, &dir) ?: opdb_dir_reset(&dir, &control->options.cli.err);
}

int opcontrol_save(struct opcontrol *control)
{
	struct op_error *err = &control->options.cli.err;
	AUTO_DIR dir = closed_dir;
	int rc = tell(control, "save", control->argument);

	if (rc != NO_DAEMON)
		return rc;
	if (access(control->dir, F_OK) < 0)
		return op_fail(err, ENOENT, "%s has no samples to save; check --session-dir",
			       control->dir);
	return lock_dir(control, &dir) ?: opdb_dir_save(&dir, control->argument, err);
}

static void compare_with_saved(struct opcontrol *control)
{
	OP_AUTO(free_daemon) struct daemon daemon = { 0 };
	struct cli *cli = &control->options.cli;

	if (find_daemon(control, &daemon) < 0 || load_saved(control) < 0)
		op_notice(&cli->log, "%s", cli->err.text);
	else
		note_unapplied(control, &daemon);
}

int opcontrol_status(struct opcontrol *control)
{
	AUTO_REPLY reply = { 0 };
	char real[PATH_MAX];
	const char *format = control->format ?: "";
	int rc = call(control, "status", format, &reply);

	if (rc == 0) {
		struct op_lines lines = { .rest = reply.output };

		/* The daemon may be another user's. */
		for (const char *line; (line = op_next_line(&lines));) {
			op_put_printable(stdout, line);
			putchar('\n');
		}
		fflush(stdout);
		if ((reply.flags & OP_CONTROL_MANAGED) && access(control->dir, W_OK) == 0)
			compare_with_saved(control);
	} else if (rc == NO_DAEMON && (rc = load_saved(control)) == 0) {
		const struct status status = { .dir = realpath(control->dir, real) ?: control->dir,
					       .settings = &control->settings };

		rc = status_print(stdout, &status, format, &control->options.cli.err);
	}
	return rc;
}

/* The saved settings only add their plug-ins, and another user's cannot be read. */
static void read_saved_if_possible(struct opcontrol *control)
{
	if (load_saved(control) < 0)
		op_settings_free(&control->settings);
	op_settings_merge(&control->settings, &control->options.settings);
}

static int add_agents(struct op_environment *environment, struct cli *cli, char *names)
{
	const struct op_feature *feature;
	int rc = 0;

	if (!*names) {
		op_features_load_all(&cli->features, &cli->log);
		op_vec_each(each, &cli->features.loaded)
			rc = rc ?: op_environment_add(environment, *each, NULL, &cli->err);
		return rc;
	}
	while (rc == 0 && names) {
		rc = op_features_find(&cli->features, strsep(&names, ","), &feature, &cli->err);
		if (rc == 0 && !feature->agent.environment)
			rc = op_fail(&cli->err, EINVAL, "feature %s needs no agent; just attach it",
				     feature->name);
		rc = rc ?: op_environment_add(environment, feature, NULL, &cli->err);
	}
	return rc;
}

int opcontrol_print_env(struct opcontrol *control)
{
	OP_AUTO(op_environment_free) struct op_environment environment;
	struct cli *cli = &control->options.cli;

	op_environment_init(&environment, NULL, &cli->log);
	read_saved_if_possible(control);
	cli->features.path = control->settings.ext_path;
	if (add_agents(&environment, cli, control->argument) < 0 ||
	    op_environment_direct(&environment, control->dir, &cli->err) < 0)
		return op_failure(cli->err.code);
	op_vec_each(line, &environment.lines)
		puts(*line);
	return 0;
}

int opcontrol_list_events(struct opcontrol *control)
{
	struct op_error *err = &control->options.cli.err;
	const char *argv[] = { "ophelp", "--ext-path", NULL, NULL };
	char path[PATH_MAX];

	read_saved_if_possible(control);
	argv[2] = control->settings.ext_path;
	if (!argv[2])
		argv[1] = NULL;
	if (op_install_path(path, OP_DIR_BIN, argv[0]) == 0)
		execv(path, (char *const *)argv);
	return op_fail_errno(err, "cannot run %s", path);
}

int opcontrol_init(struct opcontrol *control)
{
	op_notice(&control->options.cli.log, "ignoring --init: there is no kernel module to load");
	return 0;
}
