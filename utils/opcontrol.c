/* opcontrol: sets up, starts and controls the daemon. This file reads the command line. */
#include "utils/opcontrol.h"

#include "libdb/session.h"

enum {
	/* Settings may accompany the first three. */
	OPT_SETUP = 1,
	OPT_START,
	OPT_START_DAEMON,
	OPT_DUMP,
	OPT_STOP,
	OPT_SHUTDOWN,
	OPT_RESET,
	OPT_SAVE,
	OPT_STATUS,
	OPT_ATTACH,
	OPT_DETACH,
	OPT_PRINT_ENV,
	OPT_LIST_EVENTS,
	OPT_INIT,
	OPT_DEINIT,
	OPT_RELOAD,
	OPT_FORMAT, /* no action */
};

static int (*const actions[])(struct opcontrol *control) = {
	[OPT_SETUP] = opcontrol_setup,
	[OPT_START] = opcontrol_start,
	[OPT_START_DAEMON] = opcontrol_start_daemon,
	[OPT_DUMP] = opcontrol_request,
	[OPT_STOP] = opcontrol_stop,
	[OPT_SHUTDOWN] = opcontrol_shutdown,
	[OPT_RESET] = opcontrol_reset,
	[OPT_SAVE] = opcontrol_save,
	[OPT_STATUS] = opcontrol_status,
	[OPT_ATTACH] = opcontrol_attach,
	[OPT_DETACH] = opcontrol_request,
	[OPT_PRINT_ENV] = opcontrol_print_env,
	[OPT_LIST_EVENTS] = opcontrol_list_events,
	[OPT_INIT] = opcontrol_init,
	[OPT_DEINIT] = opcontrol_shutdown,
	[OPT_RELOAD] = opcontrol_request,
};

#define OPTIONAL_STRING (POPT_ARG_STRING | POPT_ARGFLAG_OPTIONAL)

static const struct poptOption own_options[] = {
	{ "start", 's', POPT_ARG_NONE, NULL, OPT_START, "sample, launching the daemon if need be",
	  NULL },
	{ "start-daemon", 0, POPT_ARG_NONE, NULL, OPT_START_DAEMON,
	  "launch the daemon with sampling off", NULL },
	{ "dump", 'd', POPT_ARG_NONE, NULL, OPT_DUMP, "store every sample taken so far", NULL },
	{ "stop", 't', POPT_ARG_NONE, NULL, OPT_STOP, "store, and turn sampling off", NULL },
	{ "shutdown", 'h', POPT_ARG_NONE, NULL, OPT_SHUTDOWN, "store, and end the daemon", NULL },
	{ "reset", 0, POPT_ARG_NONE, NULL, OPT_RESET, "delete the current session", NULL },
	{ "save", 0, POPT_ARG_STRING, NULL, OPT_SAVE, "put the current session aside", "NAME" },
	{ "status", 0, POPT_ARG_NONE, NULL, OPT_STATUS, "show the state, settings and totals",
	  NULL },
	{ "format", 0, POPT_ARG_STRING, NULL, OPT_FORMAT, "of --status: text, json or prometheus",
	  "FORMAT" },
	{ "reload", 0, POPT_ARG_NONE, NULL, OPT_RELOAD, "have the daemon read its --config again",
	  NULL },
	{ "attach", 0, POPT_ARG_STRING, NULL, OPT_ATTACH, "start a feature in the running daemon",
	  "NAME[:ARGS]" },
	{ "detach", 0, POPT_ARG_STRING, NULL, OPT_DETACH, "suspend a feature", "NAME" },
	{ "print-env", 0, OPTIONAL_STRING, NULL, OPT_PRINT_ENV,
	  "print the variables that give a program dormant agents, of all features or these",
	  "NAME,..." },
	{ "list-events", 'l', POPT_ARG_NONE, NULL, OPT_LIST_EVENTS, "list the events", NULL },
	{ "setup", 0, POPT_ARG_NONE, NULL, OPT_SETUP, "only save the settings given", NULL },
	{ "init", 0, POPT_ARG_NONE | POPT_ARGFLAG_DOC_HIDDEN, NULL, OPT_INIT, NULL, NULL },
	{ "deinit", 0, POPT_ARG_NONE | POPT_ARGFLAG_DOC_HIDDEN, NULL, OPT_DEINIT, NULL, NULL },
	{ "session-dir", 0, POPT_ARG_STRING, NULL, COLLECT_SESSION_DIR,
	  "the daemon's folder (default for root " OPDB_SYSTEM_DIR ")", "DIR" },
	{ "event", 'e', POPT_ARG_STRING, NULL, COLLECT_SETTING(events), NULL, NULL },
	{ "separate", 'p', POPT_ARG_STRING, NULL, COLLECT_SEPARATE, COLLECT_SEPARATE_HELP, "LIST" },
	{ "callgraph", 'c', OPTIONAL_STRING, NULL, COLLECT_SETTING(callgraph), NULL, NULL },
	{ "image", 'i', POPT_ARG_STRING, NULL, COLLECT_SETTING(images), NULL, NULL },
	{ "verbose", 'V', OPTIONAL_STRING, NULL, COLLECT_VERBOSE,
	  "have the daemon log more on: all, sfile, arcs, samples, module, misc, ext", "LIST" },
	COLLECT_IGNORE("vmlinux", 0, POPT_ARG_STRING, OBSOLETE_VMLINUX),
	COLLECT_IGNORE("no-vmlinux", 0, POPT_ARG_NONE, OBSOLETE_VMLINUX),
	COLLECT_IGNORE("kernel-range", 0, POPT_ARG_STRING, OBSOLETE_VMLINUX),
	COLLECT_IGNORE("buffer-size", 0, POPT_ARG_STRING, OBSOLETE_BUFFER),
	COLLECT_IGNORE("buffer-watershed", 0, POPT_ARG_STRING, OBSOLETE_BUFFER),
	COLLECT_IGNORE("note-table-size", 0, POPT_ARG_STRING, OBSOLETE_BUFFER),
	COLLECT_IGNORE("xen", 0, POPT_ARG_STRING, OBSOLETE_XEN),
	COLLECT_IGNORE("active-domains", 0, POPT_ARG_STRING, OBSOLETE_XEN),
	COLLECT_IGNORE("s390hwsampbufsize", 0, POPT_ARG_STRING, OBSOLETE_S390),
	POPT_TABLEEND,
};

static int handle_option(struct collect_options *options, int val, const char *argument)
{
	struct opcontrol *control = op_container_of(options, struct opcontrol, options);

	if (val == OPT_FORMAT) {
		free(control->format);
		return (control->format = strdup(argument)) ? 0 : op_nomem(&options->cli.err);
	}
	control->has_setup |= val == OPT_SETUP;
	/* --setup is only a marker beside an action that saves the settings anyway. */
	if (val == OPT_SETUP && control->action && control->action <= OPT_START_DAEMON)
		return 0;
	if (control->action && !(control->action == OPT_SETUP && val <= OPT_START_DAEMON))
		return op_fail(&options->cli.err, EINVAL,
			       "--%s cannot be combined with --%s; run opcontrol once for each",
			       cli_option_name(own_options, val), control->verb);
	control->action = val;
	control->verb = cli_option_name(own_options, val);
	free(control->argument);
	control->argument = strdup(argument ?: "");
	return control->argument ? 0 : op_nomem(&options->cli.err);
}

static const struct collect_command description = {
	.name = "opcontrol",
	.synopsis = "[ACTION] [SETTING...]",
	.options = own_options,
	.handle = handle_option,
};

/* The first setting given that the action has no use for, or NULL. Any can take --ext-path. */
static const struct op_setting *needless_setting(const struct opcontrol *control)
{
	if (control->action <= OPT_START_DAEMON)
		return NULL;
	for (const struct op_setting *row = op_setting_table; row->key; row++)
		if (row->option && row != OP_SETTING(ext_path) &&
		    op_settings_given(&control->options.settings, row))
			return row;
	return NULL;
}

static bool saves_settings(const struct opcontrol *control)
{
	if (control->action > OPT_SETUP)
		return control->action <= OPT_START_DAEMON;
	return control->options.settings.given || control->options.session_dir;
}

/*
 * OProfile would not start until it was told of a vmlinux, so its scripts show themselves by such
 * an option, or by the daemonrc that they left. Others get no memory unless they ask for it.
 */
static bool is_to_remember(const struct opcontrol *control)
{
	const struct collect_options *options = &control->options;

	if (control->action > OPT_START_DAEMON)
		return false;
	return home_is_in_use(&control->home) || options->has_obsolete || control->has_setup ||
	       (!control->action && !options->settings.given);
}

static int run(struct opcontrol *control, char *default_dir)
{
	const struct collect_options *options = &control->options;
	const struct op_setting *needless = needless_setting(control);
	const struct op_log *log = &options->cli.log;
	struct op_error *err = &control->options.cli.err;

	if (control->format && control->action != OPT_STATUS)
		return op_fail(err, EINVAL, "--format is for --status; give the two together");
	if (needless)
		return op_fail(err, EINVAL,
			       "--%s is a setting, which --%s does not take; give it alone or with "
			       "--start",
			       options->system_wide ? "system-wide" : needless->option,
			       control->verb);
	if (control->action <= OPT_SETUP && !saves_settings(control) && !options->has_obsolete)
		return op_fail(err, EINVAL, "give %sa setting; see 'opcontrol --help'",
			       control->action ? "--setup " : "an action or ");
	if (options->verbose && control->action != OPT_START && control->action != OPT_START_DAEMON)
		op_notice(log, "ignoring --verbose: it applies only when the daemon is launched");
	home_read(&control->home);
	if (!options->session_dir && home_choose_dir(&control->home, default_dir, log, err) < 0)
		return op_failure(err->code);
	control->dir = options->session_dir ?: default_dir;

	const bool saves = saves_settings(control);
	const bool remembers = is_to_remember(control);
	const int rc = saves || control->action > OPT_START_DAEMON
			       ? actions[control->action ?: OPT_SETUP](control)
			       : 0;

	if (rc == 0 && remembers &&
	    home_remember(&control->home, control->dir, saves && !options->session_dir, log, err) <
		    0 &&
	    options->session_dir)
		op_notice(log, "cannot remember --session-dir: %s; give it with each call",
			  err->text);
	return rc;
}

int main(int argc, const char **argv)
{
	struct opcontrol control = { 0 };
	char default_dir[PATH_MAX];
	int rc = collect_options_parse(&control.options, &description, argc, argv);

	if (rc == 0 && !control.options.done)
		rc = run(&control, default_dir);
	rc = collect_options_close(&control.options, rc);
	op_settings_free(&control.settings);
	free(control.argument);
	free(control.format);
	return rc;
}
