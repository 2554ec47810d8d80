#include "utils/top/options.h"

#include <opscope/text.h>

#include "libdb/session.h"
#include "libop/control.h"
#include "libop/moment.h"

#define OWN_SESSION_SIZE "64M"
#define SHORTEST (100 * OP_MSEC)
#define LONGEST (3600 * OP_SEC)

enum {
	OPT_SHOW = 0x100,
	OPT_FILTER,
	OPT_LIMIT,
	OPT_CGROUP,
	OPT_UNWIND,
	OPT_STACK_SIZE,
	OPT_BUFFER,
	OPT_BUDGET,
	OPT_EXT_PATH,
	OPT_MAX_SIZE,
};

static const struct poptOption table[] = {
	VALUE("session-dir", 'd', "DIR", "watch the daemon, or the operf, that runs here"),
	VALUE("pid", 'p', "PID", "profile a process, its threads and its future children"),
	LONG("cgroup", OPT_CGROUP, "PATH", "profile the processes of a control group"),
	FLAG("system-wide", 's', "profile every process"),
	VALUE("events", 'e', "SPEC", "sample NAME[:COUNT[:MASK[:KERNEL[:USER]]]]; repeatable"),
	{ "event", 0, POPT_ARG_STRING | POPT_ARGFLAG_DOC_HIDDEN, NULL, 'e', NULL, NULL },
	FLAG("callgraph", 'g', "record call stacks, for the lists of callers"),
	LONG("unwind", OPT_UNWIND, "dwarf|fp", "find stacks by unwind rules or by frame pointers"),
	LONG("stack-size", OPT_STACK_SIZE, "BYTES", "copy this much of the stack to unwind it"),
	LONG("cpu-buffer-size", OPT_BUFFER, "N", "make room for N samples in each CPU's buffer"),
	LONG("cpu-budget", OPT_BUDGET, "PERCENT", "keep the collector within this of one CPU"),
	VALUE("ext-feature", 'x', "NAME[:ARGS]", "run an extended feature; repeatable"),
	LONG("ext-path", OPT_EXT_PATH, "PATHS", "look for plug-ins in these folders too"),
	LONG("max-size", OPT_MAX_SIZE, "SIZE",
	     "keep the temporary session within this (default " OWN_SESSION_SIZE ")"),
	VALUE("window", 'w', "TIME", "show this much of the past (default 10s)"),
	VALUE("interval", 'i', "TIME", "refresh this often (default 1s)"),
	FLAG("symbols", 'l', "begin with all symbols, not with applications"),
	LONG("show", OPT_SHOW, "EVENT", "begin with this event"),
	LONG("filter", OPT_FILTER, "TEXT", "begin with the rows that contain this"),
	FLAG("batch", 'b', "print plain frames, and read no keys"),
	VALUE("frames", 'n', "N", "print N plain frames and end"),
	LONG("limit", OPT_LIMIT, "N", "print N rows of each list in a frame (default 20)"),
	FLAG("version", 'v', "print the version"),
	FLAG("help", 'h', "print this help"),
	POPT_TABLEEND,
};

static const struct cli_foreign foreign_options[] = {
	{ "freq", 'F', "the rate is part of the event; write -e default:999hz" },
	{ "call-graph", 0, "write -g, or --unwind=fp for frame pointers alone" },
	{ "all-cpus", 'a', "write --system-wide" },
	{ "delay", 0, "write --interval" },
	{ "stdio", 0, "write --batch" },
	{ 0 },
};

static int take_time(uint64_t *time, int val, const char *text, struct op_error *err)
{
	char seconds[64];

	snprintf(seconds, sizeof(seconds), "%ss", text);
	if ((op_parse_length(text, time) || op_parse_length(seconds, time)) && *time >= SHORTEST &&
	    *time <= LONGEST)
		return 0;
	return op_fail(err, EINVAL, "--%s: '%s' is not a time from 100ms to 1h, such as 2s",
		       cli_option_name(table, val), text);
}

static int take_count(uint64_t *count, int val, const char *text, struct op_error *err)
{
	if (op_parse_uint(text, count) && *count)
		return 0;
	return op_fail(err, EINVAL, "--%s: '%s' is not a whole number above 0",
		       cli_option_name(table, val), text);
}

static int take_text(char *to, size_t size, int val, const char *text, struct op_error *err)
{
	if (*text && op_copy_text(to, size, text))
		return 0;
	return op_fail(err, EINVAL, "--%s needs a text of 1 to %zu bytes",
		       cli_option_name(table, val), size - 1);
}

/* operf checks these itself. */
static int pass_on(struct top_options *options, int val, const char *argument)
{
	struct op_error *err = &options->cli.err;
	char name[32];

	options->operf_option = cli_option_name(table, val);
	if (val == 'p' || val == OPT_CGROUP)
		snprintf(options->target, sizeof(options->target), "%s %s",
			 cli_option_name(table, val), argument);
	if (val == 's')
		strcpy(options->target, "the whole system");
	snprintf(name, sizeof(name), "--%s",
		 val == OPT_MAX_SIZE ? "transient" : cli_option_name(table, val));
	return pp_list_add(&options->operf, name, err)
		       ?: (argument ? pp_list_add(&options->operf, argument, err) : 0);
}

static int take(struct top_options *options, int val, const char *argument)
{
	struct op_error *err = &options->cli.err;

	options->done = val == 'v' || val == 'h';
	options->batch |= val == 'b' || val == 'n';
	switch (val) {
	case 'd':
		return take_text(options->dir, sizeof(options->dir), val, argument, err);
	case OPT_SHOW:
		return take_text(options->event, sizeof(options->event), val, argument, err);
	case OPT_FILTER:
		return take_text(options->filter, sizeof(options->filter), val, argument, err);
	case 'w':
		return take_time(&options->window, val, argument, err);
	case 'i':
		return take_time(&options->interval, val, argument, err);
	case 'n':
		return take_count(&options->frames, val, argument, err);
	case OPT_LIMIT:
		return take_count(&options->limit, val, argument, err);
	case 'l':
		options->symbols = true;
		return 0;
	case 'b':
		return 0;
	case 'v':
		cli_print_version(&options->cli);
		return 0;
	case 'h':
		poptPrintHelp(options->cli.popt, stdout, 0);
		return 0;
	default:
		return pass_on(options, val, argument);
	}
}

static int take_command(struct top_options *options, const char **words)
{
	const bool is_target = !*options->target;
	int rc = pp_list_add(&options->operf, "--", &options->cli.err);

	for (; rc == 0 && *words; words++) {
		const size_t size = strlen(options->target);

		if (is_target)
			snprintf(options->target + size, sizeof(options->target) - size, "%s%s",
				 size ? " " : "", *words);
		rc = pp_list_add(&options->operf, *words, &options->cli.err);
	}
	return rc;
}

static int try_daemon(const char *dir, struct op_error *err)
{
	OP_AUTO_FD int fd = op_control_connect(dir, err);

	return OP_MIN(fd, 0);
}

/* The user's own, or else the system's. */
static int find_daemon(char *dir, struct op_error *err)
{
	if (opdb_daemon_dir(dir, err) == 0 && try_daemon(dir, err) == 0)
		return 0;
	op_copy_text(dir, PATH_MAX, OPDB_SYSTEM_DIR);
	if (try_daemon(dir, err) == 0)
		return 0;
	return op_fail(err, ESRCH,
		       "no daemon is running that you may watch; give a command, --pid, --cgroup "
		       "or --system-wide, or run 'opcontrol --start'");
}

static int choose_source(struct top_options *options)
{
	struct op_error *err = &options->cli.err;
	const char **command = poptGetArgs(options->cli.popt);

	if (command && take_command(options, command) < 0)
		return op_failure(err->code);
	if (*options->dir && (command || *options->target))
		return op_fail(err, EINVAL,
			       "--session-dir names a daemon to watch, which has its own target; "
			       "to keep a session, run operf");
	if (command || *options->target)
		return 0;
	if (options->operf_option)
		return op_fail(err, EINVAL,
			       "--%s needs a command, --pid, --cgroup or --system-wide; a daemon "
			       "is set up with opcontrol",
			       options->operf_option);
	if ((*options->dir ? try_daemon(options->dir, err) : find_daemon(options->dir, err)) < 0)
		return op_failure(err->code);
	snprintf(options->target, sizeof(options->target), "daemon in %s", options->dir);
	return 0;
}

int top_options_parse(struct top_options *options, int argc, const char **argv)
{
	struct cli *cli = &options->cli;

	*options = (struct top_options){ .window = 10 * OP_SEC, .interval = OP_SEC, .limit = 20 };
	cli_open(cli, "optop", argc, argv, table,
		 "[OPTION...] [COMMAND [ARG...] | --pid=PID | --cgroup=PATH | --system-wide]",
		 POPT_CONTEXT_POSIXMEHARDER);
	cli->foreign = foreign_options;

	int rc = pp_list_add(&options->operf, "--transient=" OWN_SESSION_SIZE, &cli->err);

	while (rc == 0 && !options->done) {
		OP_AUTO_FREE char *argument = NULL;
		const int val = cli_next_option(cli, table, &argument);

		if (val <= 0)
			return val ?: choose_source(options);
		rc = take(options, val, argument);
	}
	return rc;
}

int top_options_close(struct top_options *options, int result)
{
	pp_list_free(&options->operf);
	return cli_close(&options->cli, result);
}
