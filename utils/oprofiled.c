/* oprofiled: the collector as a daemon. */
#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "daemon/detach.h"
#include "daemon/signals.h"
#include "utils/collect_options.h"
#include "utils/importer.h"
#include "utils/service.h"
#include "utils/status.h"

#define LOG_NAME "oprofiled.log"
#define MAX_LOG_SIZE (8 << 20)
#define LOG_CHECK_PERIOD (5 * OP_SEC)
#define MAX_SETTINGS_SIZE (1 << 20)

struct oprofiled {
	struct collect_options options;
	bool foreground, paused;
	bool managed; /* opcontrol launched us, and has checked the settings */
	int launcher;
	FILE *terminal; /* a copy of standard error, while we are detaching */
	char *replay, *config;
	struct importer importer;
	struct recorder recorder;
	struct service service;
	struct opd_signals signals;
	struct opd_timer log_check;
};

enum {
	OPT_EVENTS = 1,
	OPT_FOREGROUND,
	OPT_PAUSED,
	OPT_SETTINGS_FD,
	OPT_ALWAYS_ON,
	OPT_REPLAY,
	OPT_CONFIG,
};

#define HIDDEN_STRING (POPT_ARG_STRING | POPT_ARGFLAG_DOC_HIDDEN)

static const struct poptOption own_options[] = {
	{ "session-dir", 0, POPT_ARG_STRING, NULL, COLLECT_SESSION_DIR,
	  "keep the samples here (default for root " OPDB_SYSTEM_DIR ")", "DIR" },
	{ "config", 0, POPT_ARG_STRING, NULL, OPT_CONFIG,
	  "read settings from this file, and again on SIGHUP", "FILE" },
	{ "foreground", 0, POPT_ARG_NONE, NULL, OPT_FOREGROUND,
	  "do not detach, and log to standard error too", NULL },
	{ "paused", 0, POPT_ARG_NONE, NULL, OPT_PAUSED, "do not sample until opcontrol --start",
	  NULL },
	{ "events", 'e', POPT_ARG_STRING, NULL, OPT_EVENTS,
	  "sample NAME[:COUNT[:MASK[:KERNEL[:USER]]]], or OProfile's seven fields", "LIST" },
	{ "replay", 0, POPT_ARG_STRING, NULL, OPT_REPLAY,
	  "take samples from a perf.data instead of the kernel, and end", "FILE" },
	IMPORT_OPTIONS,
	{ "event", 0, HIDDEN_STRING, NULL, OPT_EVENTS, NULL, NULL },
	{ "settings-fd", 0, HIDDEN_STRING, NULL, OPT_SETTINGS_FD, NULL, NULL },
	{ "separate-lib", 0, HIDDEN_STRING | POPT_ARGFLAG_OPTIONAL, NULL, OPT_ALWAYS_ON, NULL,
	  NULL },
	{ "separate-kernel", 0, HIDDEN_STRING | POPT_ARGFLAG_OPTIONAL, NULL, OPT_ALWAYS_ON, NULL,
	  NULL },
	COLLECT_IGNORE("vmlinux", 'k', POPT_ARG_STRING, OBSOLETE_VMLINUX),
	COLLECT_IGNORE("no-vmlinux", 0, POPT_ARG_NONE, OBSOLETE_VMLINUX),
	COLLECT_IGNORE("kernel-range", 'r', POPT_ARG_STRING, OBSOLETE_VMLINUX),
	COLLECT_IGNORE("xen-image", 0, POPT_ARG_STRING, OBSOLETE_XEN),
	COLLECT_IGNORE("xen-range", 0, POPT_ARG_STRING, OBSOLETE_XEN),
	POPT_TABLEEND,
};

/* Cuts the code and the counter out of NAME:CODE:COUNTER:COUNT:MASK:KERNEL:USER. */
static void shorten_seven_fields(char *spec)
{
	char *colons[6], *at = spec;

	for (size_t i = 0; i < OP_COUNT_OF(colons); i++) {
		colons[i] = strchr(at, ':');
		if (!colons[i])
			return;
		at = colons[i] + 1;
	}
	/* libpfm4's masks make as many fields, but those begin with a name. */
	if (isdigit((unsigned char)colons[0][1]) && !strchr(at, ':'))
		memmove(colons[0], colons[2], strlen(colons[2]) + 1);
}

static int take_events(struct collect_options *options, const char *list)
{
	int rc = collect_options_set(options, OP_SETTING(events), list);

	op_vec_each(spec, &options->settings.events)
		shorten_seven_fields(*spec);
	return rc;
}

static int take_settings(struct oprofiled *daemon, const char *number)
{
	struct cli *cli = &daemon->options.cli;
	OP_AUTO_FREE char *text = NULL;
	char path[64];

	snprintf(path, sizeof(path), "/proc/self/fd/%s", number);
	daemon->managed = true;
	return op_read_text_file(AT_FDCWD, path, MAX_SETTINGS_SIZE, &text, &cli->err)
		       ?: op_settings_parse(&daemon->options.settings, text, OP_SETTINGS_FILE,
					    &cli->log, &cli->err);
}

static int handle_option(struct collect_options *options, int val, const char *argument)
{
	struct oprofiled *daemon = op_container_of(options, struct oprofiled, options);

	daemon->foreground |= val == OPT_FOREGROUND;
	daemon->paused |= val == OPT_PAUSED;
	if (val == OPT_ALWAYS_ON && argument && strcmp(argument, "0") == 0)
		op_notice(&options->cli.log, COLLECT_ALWAYS_APART);
	if (val == OPT_REPLAY && daemon->replay)
		return op_fail(&options->cli.err, EINVAL,
			       "--replay takes one file; opimport takes several");
	if (val == OPT_REPLAY)
		return (daemon->replay = strdup(argument)) ? 0 : op_nomem(&options->cli.err);
	if (val == OPT_CONFIG) {
		free(daemon->config);
		return (daemon->config = strdup(argument)) ? 0 : op_nomem(&options->cli.err);
	}
	if (val >= IMPORT_ROOT)
		return importer_take_option(&daemon->importer, &options->cli, val, argument);
	if (val == OPT_EVENTS)
		return take_events(options, argument);
	return val == OPT_SETTINGS_FD ? take_settings(daemon, argument) : 0;
}

static const struct collect_command description = {
	.name = "oprofiled",
	.synopsis = "[OPTION...]",
	.options = own_options,
	.handle = handle_option,
};

/* The stream stays the same when the file is opened again, since another thread writes to it. */
static int open_log(struct oprofiled *daemon, struct op_error *err)
{
	const struct opdb_session_dir *dir = &daemon->recorder.dir;
	struct op_log *log = &daemon->options.cli.log;
	OP_AUTO_FD int fd = op_open_log_at(dir->samples_fd, LOG_NAME, err);

	if (fd < 0)
		return op_fail_within(err, "cannot open %s/samples/%s", dir->path, LOG_NAME);
	if (log->file && dup3(fd, fileno(log->file), O_CLOEXEC) < 0)
		return op_fail_errno(err, "cannot open %s/samples/%s", dir->path, LOG_NAME);
	/* What a plug-in or the C library prints belongs in the log too. */
	if (daemon->terminal)
		dup2(fd, STDERR_FILENO);
	if (!log->file) {
		log->file = fdopen(fd, "a");
		if (!log->file)
			return op_nomem(err);
		op_take_fd(&fd);
	}
	return 0;
}

/* Any user can add lines, by running files that we refuse. Those of --verbose were asked for. */
static void on_log_check(struct opd_timer *timer)
{
	struct oprofiled *daemon = op_container_of(timer, struct oprofiled, log_check);
	const struct op_log *log = &daemon->options.cli.log;
	const int folder = daemon->recorder.dir.samples_fd;
	struct op_error ignored;
	struct stat st;

	if (log->topics || fstat(fileno(log->file), &st) < 0 || st.st_size <= MAX_LOG_SIZE)
		return;
	renameat(folder, LOG_NAME, folder, LOG_NAME ".old");
	open_log(daemon, &ignored);
}

static int watch_log(struct oprofiled *daemon, struct op_error *err)
{
	if (opd_timer_open(&daemon->log_check, &daemon->recorder.loop, on_log_check, err) < 0)
		return op_failure(err->code);
	opd_timer_set(&daemon->log_check, 1, LOG_CHECK_PERIOD);
	return 0;
}

static void on_signal(struct opd_signals *signals, const struct signalfd_siginfo *info)
{
	struct oprofiled *daemon = op_container_of(signals, struct oprofiled, signals);
	struct op_error err;

	if (info->ssi_signo == SIGTERM || info->ssi_signo == SIGINT)
		daemon->recorder.loop.quit = true;
	if (info->ssi_signo == SIGHUP && open_log(daemon, &err) < 0)
		op_notice(&daemon->options.cli.log, "%s; keeping the old log", err.text);
	if (info->ssi_signo == SIGHUP && daemon->config)
		service_reload(&daemon->service, &err); /* it logs its own failure */
}

static int reload(struct recorder *recorder, struct op_error *err)
{
	return service_reload(&op_container_of(recorder, struct oprofiled, recorder)->service, err);
}

/* Notices reach the launcher through a stream of their own, which leaves standard error free. */
static int copy_terminal(struct oprofiled *daemon)
{
	struct cli *cli = &daemon->options.cli;
	OP_AUTO_FD int fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);

	daemon->terminal = fd < 0 ? NULL : fdopen(fd, "w");
	if (!daemon->terminal)
		return op_fail_errno(&cli->err, "cannot detach");
	op_take_fd(&fd);
	cli->log.terminal = daemon->terminal;
	return 0;
}

static int get_ready(struct oprofiled *daemon, const char *dir)
{
	/* OProfile's scripts may send the last two, which must not kill us. */
	static const int numbers[] = { SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, 0 };
	struct op_settings *settings = daemon->service.settings;
	struct recorder *recorder = &daemon->recorder;
	struct cli *cli = &daemon->options.cli;
	int rc = daemon->foreground ? 0 : copy_terminal(daemon);

	opd_ignore_write_signals();
	cli->features.path = settings->ext_path;
	if (rc == 0 && !daemon->managed)
		rc = op_settings_prepare(settings, &cli->features, &cli->log, &cli->err);
	rc = rc ?: recorder_open(recorder, cli, settings, dir);
	rc = rc ?: open_log(daemon, &cli->err) ?: watch_log(daemon, &cli->err);
	rc = rc
		     ?: opd_signals_open(&daemon->signals, &recorder->loop, numbers, on_signal,
					 &cli->err);
	recorder->config.default_hz = OP_DAEMON_HZ;
	recorder->reload = daemon->config ? reload : NULL;
	recorder->config.is_daemon = true;
	rc = rc ?: recorder_open_collector(recorder);
	rc = rc
		     ?: recorder_serve(recorder,
				       OP_CONTROL_DAEMON |
					       (daemon->managed ? OP_CONTROL_MANAGED : 0) |
					       (daemon->config ? OP_CONTROL_CONFIGURED : 0));
	if (rc == 0 && !daemon->paused)
		rc = recorder_start(recorder);
	/* What opcontrol has inherited is meant for whoever ran it. */
	if (daemon->managed)
		unsetenv("NOTIFY_SOCKET");
	return rc ?: service_begin(&daemon->service, &cli->err);
}

static int run(struct oprofiled *daemon, const char *dir)
{
	struct recorder *recorder = &daemon->recorder;
	struct cli *cli = &daemon->options.cli;
	char counts[STATUS_TOTALS_SIZE];

	op_shortage_is_fatal(cli->log.program); /* we may have been forked */
	daemon->service = (struct service){ .recorder = recorder,
					    .cli = cli,
					    .options = &daemon->options.settings };

	int rc = service_configure(&daemon->service, daemon->config, &cli->err)
			 ?: get_ready(daemon, dir);

	if (rc < 0)
		return rc;
	op_shortage_is_survived();
	if (!daemon->foreground)
		opd_detach_finish(&daemon->launcher, daemon->terminal);
	op_log_detail(&cli->log, "%s started, pid %d%s", PACKAGE_STRING, getpid(),
		      daemon->paused ? ", paused" : "");
	rc = opd_loop_run(&recorder->loop, &cli->err);
	service_end(&daemon->service);
	rc = recorder_finish(recorder) ?: rc;
	op_log_detail(&cli->log, "ended after %s", status_format_totals(counts, &recorder->totals));
	return rc;
}

/* Like a daemon that is started again, it adds to the current session. */
static int replay(struct oprofiled *daemon, const char *dir)
{
	const struct op_settings *settings = &daemon->options.settings;

	if (settings->events.count || settings->pid || settings->cgroup || daemon->config)
		return op_fail(
			&daemon->options.cli.err, EINVAL,
			"a recording has its own events and target; give --replay without them");
	daemon->importer.append = true;
	return importer_run(&daemon->importer, &daemon->options,
			    (const char *const[]){ daemon->replay, NULL }, dir);
}

/* OProfile passed over an image that it could not find. With a full path, one gets a notice. */
static int anchor_images(struct op_strings *images, struct op_error *err)
{
	char here[PATH_MAX], path[PATH_MAX];

	op_vec_each(image, images) {
		if (strchr("/[", **image) || strcasecmp(*image, OP_SETTING(images)->none) == 0 ||
		    access(*image, F_OK) == 0 || !getcwd(here, sizeof(here)) ||
		    op_path(path, "%s/%s", here, *image) < 0 || strchr(path, ','))
			continue;

		char *copy = strdup(path);

		if (!copy)
			return op_nomem(err);
		free(*image);
		*image = copy;
	}
	return 0;
}

/* An empty --events was OProfile's timer mode, unless a feature brought the events. */
static int follow_oprofile(struct collect_options *options)
{
	struct op_settings *settings = &options->settings;

	if (op_settings_given(settings, OP_SETTING(events)) && !settings->events.count &&
	    !settings->features.count &&
	    collect_options_set(options, OP_SETTING(events), "TIMER") < 0)
		return op_failure(options->cli.err.code);
	return anchor_images(&settings->images, &options->cli.err);
}

static int launch(struct oprofiled *daemon)
{
	struct op_error *err = &daemon->options.cli.err;
	const char *dir = daemon->options.session_dir;
	char default_dir[PATH_MAX];
	int rc = dir ? 0 : opdb_daemon_dir(default_dir, err);

	if (rc == 0 && daemon->replay)
		return replay(daemon, dir ?: default_dir);
	if (rc == 0 && !daemon->managed)
		rc = follow_oprofile(&daemon->options);
	if (rc == 0 && !daemon->foreground) {
		rc = opd_detach_begin(&daemon->launcher, err);
		if (daemon->launcher < 0)
			return rc;
	}
	return rc ?: run(daemon, dir ?: default_dir);
}

int main(int argc, const char **argv)
{
	struct oprofiled daemon = { .launcher = -1,
				    .signals.watch.fd = -1,
				    .log_check.watch.fd = -1 };
	int rc = collect_options_parse(&daemon.options, &description, argc, argv);

	if (rc == 0 && !daemon.options.done)
		rc = launch(&daemon);
	opd_signals_close(&daemon.signals, &daemon.recorder.loop);
	opd_timer_close(&daemon.log_check, &daemon.recorder.loop);
	recorder_close(&daemon.recorder);
	importer_free(&daemon.importer);
	free(daemon.replay);
	free(daemon.config);

	int status = collect_options_close(&daemon.options, rc);

	service_free(&daemon.service);
	op_drop_file(&daemon.options.cli.log.file);
	op_drop_file(&daemon.terminal);
	return status;
}
