/* operf: profiles a command, a process, a cgroup or the whole system, in the foreground. */
#include "daemon/launch.h"
#include "utils/collect_options.h"
#include "utils/progress.h"
#include "utils/recorder.h"
#include "utils/status.h"

#define DEFAULT_HZ 997
#define PROGRESS_NS (250 * OP_MSEC)

struct operf {
	struct collect_options options;
	bool append, is_transient;
	struct opd_command command;
	bool cannot_run; /* the failure is the command's, and so is the exit status */
	struct recorder recorder;
	struct opd_signals signals;
	struct opd_watch end; /* of the command, or else of the process */
	bool has_ended;
	struct opd_timer progress;
	uint64_t started;
};

enum {
	OPT_APPEND = 1,
	OPT_TRANSIENT,
};

static const struct poptOption own_options[] = {
	{ "events", 'e', POPT_ARG_STRING, NULL, COLLECT_SETTING(events), NULL, NULL },
	{ "event", 0, POPT_ARG_STRING | POPT_ARGFLAG_DOC_HIDDEN, NULL, COLLECT_SETTING(events),
	  NULL, NULL },
	{ "callgraph", 'g', POPT_ARG_NONE, NULL, COLLECT_SETTING(callgraph), NULL, NULL },
	{ "session-dir", 'd', POPT_ARG_STRING, NULL, COLLECT_SESSION_DIR,
	  "keep the samples here (default ./" OPDB_LOCAL_DIR ")", "DIR" },
	{ "append", 'a', POPT_ARG_NONE, NULL, OPT_APPEND,
	  "add to the current session instead of making it the previous one", NULL },
	{ "pid", 'p', POPT_ARG_STRING, NULL, COLLECT_SETTING(pid), NULL, NULL },
	{ "system-wide", 's', POPT_ARG_NONE, NULL, COLLECT_SYSTEM_WIDE, "profile every process",
	  NULL },
	{ "separate-thread", 't', POPT_ARG_NONE, NULL, COLLECT_SETTING(separate_thread), NULL,
	  NULL },
	{ "separate-cpu", 'c', POPT_ARG_NONE, NULL, COLLECT_SETTING(separate_cpu), NULL, NULL },
	/* For optop, whose session is gone when it ends: keep within this size, and say little. */
	{ "transient", 0, POPT_ARG_STRING | POPT_ARGFLAG_DOC_HIDDEN, NULL, OPT_TRANSIENT, NULL,
	  NULL },
	{ "help", 'h', POPT_ARG_NONE, NULL, COLLECT_HELP, "print this help", NULL },
	{ "usage", 'u', POPT_ARG_NONE, NULL, COLLECT_USAGE, "print the options in brief", NULL },
	COLLECT_IGNORE("vmlinux", 'k', POPT_ARG_STRING, OBSOLETE_VMLINUX),
	COLLECT_IGNORE("lazy-conversion", 'l', POPT_ARG_NONE, OBSOLETE_LAZY),
	POPT_TABLEEND,
};

static const struct cli_foreign foreign_options[] = {
	{ "freq", 'F', "the rate is part of the event; write -e default:999hz" },
	{ "count", 0, "the count is part of the event; write -e default:1000000" },
	{ "output", 'o', "a profile is a folder; name it with --session-dir" },
	{ "call-graph", 0, "write -g, or --unwind=fp for frame pointers alone" },
	{ "all-cpus", 0, "write --system-wide" },
	{ 0 },
};

static int handle_option(struct collect_options *options, int val, const char *argument)
{
	struct operf *operf = op_container_of(options, struct operf, options);

	operf->append |= val == OPT_APPEND;
	operf->is_transient |= val == OPT_TRANSIENT;
	return val == OPT_TRANSIENT
		       ? collect_options_set(options, OP_SETTING(max_size_kb), argument)
		       : 0;
}

static const struct collect_command description = {
	.name = "operf",
	.synopsis = "[OPTION...] (COMMAND [ARG...] | --pid=PID | --cgroup=PATH | --system-wide)",
	.options = own_options,
	.foreign = foreign_options,
	.handle = handle_option,
	.runs_command = true,
};

static void on_signal(struct opd_signals *signals, const struct signalfd_siginfo *info)
{
	struct operf *operf = op_container_of(signals, struct operf, signals);

	if (opd_command_take_signal(&operf->command, info))
		operf->recorder.loop.quit = true;
}

static void on_end(struct opd_watch *watch, uint32_t events)
{
	struct operf *operf = op_container_of(watch, struct operf, end);

	(void)events;
	operf->has_ended = operf->recorder.loop.quit = true;
}

static void on_progress(struct opd_timer *timer)
{
	struct operf *operf = op_container_of(timer, struct operf, progress);
	char counts[STATUS_TOTALS_SIZE], text[STATUS_TOTALS_SIZE + 64];
	struct opd_totals totals;

	opd_collector_totals(operf->recorder.collector, &totals);
	snprintf(text, sizeof(text), "%9s[operf: %.1f s, %s]", totals.sampling ? "" : "paused ",
		 (double)(op_now() - operf->started) / OP_SEC,
		 status_format_totals(counts, &totals));
	operf->options.cli.log.clear_line |= progress_show(text);
}

static int watch_process(struct operf *operf, pid_t pid, struct op_error *err)
{
	operf->end = (struct opd_watch){ opd_open_process(pid, err), on_end };
	if (operf->end.fd < 0)
		return operf->end.fd;
	return opd_loop_watch(&operf->recorder.loop, &operf->end, EPOLLIN, err);
}

static int open_watches(struct operf *operf, struct op_error *err)
{
	static const int numbers[] = { SIGINT,	SIGTERM, SIGHUP,  SIGQUIT,
				       SIGUSR1, SIGUSR2, SIGALRM, 0 };
	struct opd_loop *loop = &operf->recorder.loop;
	pid_t pid = operf->command.pid ?: operf->options.settings.pid;
	int rc = opd_signals_open(&operf->signals, loop, numbers, on_signal, err);

	if (rc == 0 && pid)
		rc = watch_process(operf, pid, err);
	if (rc == 0 && !operf->is_transient && progress_is_wanted())
		rc = opd_timer_open(&operf->progress, loop, on_progress, err);
	return rc;
}

static int give_agents(struct operf *operf, struct cli *cli)
{
	OP_AUTO(op_environment_free) struct op_environment environment;
	char path[PATH_MAX];

	op_environment_init(&environment, opd_command_file(&operf->command, path), &cli->log);

	int rc = opd_collector_environment(operf->recorder.collector, &environment, &cli->err);

	op_vec_each(line, &environment.lines)
		rc = rc ?: opd_command_set(&operf->command, *line, &cli->err);
	return rc;
}

/* Gets everything ready, while the session is as it was and the command has not run. */
static int prepare(struct operf *operf)
{
	struct collect_options *options = &operf->options;
	struct op_settings *settings = &options->settings;
	struct recorder *recorder = &operf->recorder;
	struct cli *cli = &options->cli;
	bool has_target = options->system_wide || settings->pid || settings->cgroup;
	int rc = 0;

	if (!has_target && !options->operands)
		return op_fail(
			&cli->err, EINVAL,
			"nothing to profile; give a command, --pid, --cgroup or --system-wide");
	if (options->operands)
		rc = opd_command_hold(&operf->command, options->operands, &cli->err);
	opd_ignore_write_signals();
	if (!has_target)
		settings->pid = operf->command.pid;
	rc = rc ?: op_settings_prepare(settings, &cli->features, &cli->log, &cli->err);
	rc = rc ?: recorder_open(recorder, cli, settings, options->session_dir ?: OPDB_LOCAL_DIR);
	if (rc == 0 && !operf->append)
		rc = opdb_dir_check_rotate(&recorder->dir, &cli->err);
	recorder->config.default_hz = DEFAULT_HZ;
	recorder->config.from_exec = !has_target;
	rc = rc ?: open_watches(operf, &cli->err);
	rc = rc ?: recorder_open_collector(recorder);
	if (rc == 0 && operf->command.pid)
		rc = give_agents(operf, cli);
	/* Some file systems hold no sockets, and a profile can do without. */
	if (rc == 0 && recorder_serve(recorder, 0) < 0)
		op_notice(&cli->log, "%s; opcontrol cannot reach this run", cli->err.text);
	return rc;
}

/* The collector stores nothing until its loop runs, so the session can wait for the exec. */
static int begin(struct operf *operf)
{
	struct cli *cli = &operf->options.cli;
	int rc = recorder_start(&operf->recorder);

	if (rc == 0 && operf->command.pid) {
		rc = opd_command_release(&operf->command, &cli->err);
		operf->cannot_run = rc < 0;
	}
	if (rc < 0)
		return rc;
	/* The command is running by now, and its samples are better kept here than nowhere. */
	if (!operf->append && opdb_dir_rotate(&operf->recorder.dir, &cli->err) < 0)
		op_notice(&cli->log, "%s; adding to the current session", cli->err.text);
	if (!operf->command.pid && !operf->is_transient)
		op_notice(&cli->log, "profiling; press Ctrl-C or run 'kill -INT %d' to end",
			  getpid());
	operf->started = op_now();
	if (operf->progress.watch.fd >= 0)
		opd_timer_set(&operf->progress, PROGRESS_NS, PROGRESS_NS);
	return 0;
}

static int record(struct operf *operf)
{
	struct recorder *recorder = &operf->recorder;
	struct cli *cli = &operf->options.cli;
	int rc = opd_loop_run(&recorder->loop, &cli->err);

	opd_timer_close(&operf->progress, &recorder->loop);
	if (cli->log.clear_line)
		progress_erase();
	cli->log.clear_line = false;
	rc = recorder_finish(recorder) ?: rc;
	if (rc == 0 && !operf->is_transient)
		status_summarise(&cli->log, operf->options.session_dir, &recorder->totals,
				 recorder->size);

	/* opcontrol --shutdown ends the profile. The command goes on, and gets its signals. */
	struct op_error ignored;

	while (operf->command.pid && !operf->has_ended)
		if (opd_loop_run(&recorder->loop, &ignored) < 0)
			break;
	return rc;
}

int main(int argc, const char **argv)
{
	struct operf operf = { .signals.watch.fd = -1, .end.fd = -1, .progress.watch.fd = -1 };
	int rc = collect_options_parse(&operf.options, &description, argc, argv);
	bool has_begun = false, has_run = false;

	if (rc == 0 && !operf.options.done) {
		rc = prepare(&operf) ?: begin(&operf);
		has_begun = rc == 0;
		has_run = has_begun || operf.cannot_run;
		rc = rc ?: record(&operf);
	}
	opd_timer_close(&operf.progress, &operf.recorder.loop);
	opd_signals_close(&operf.signals, &operf.recorder.loop);
	/* What features say of a run that never began would only hide the reason. */
	if (!has_begun)
		operf.options.cli.log.terminal = NULL;
	recorder_close(&operf.recorder);
	operf.options.cli.log.terminal = stderr;
	op_close(&operf.end.fd);

	int wait_status = opd_command_wait(&operf.command);
	int status = collect_options_close(&operf.options, rc);

	return has_run && wait_status ? opd_exit_like(wait_status) : status;
}
