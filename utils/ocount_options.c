/* ocount's command line. */
#include "utils/ocount.h"

#include <inttypes.h>

#include <opscope/text.h>

#define INTERVAL_STEP_MS 100
#define LONGEST_INTERVAL_MS (UINT64_C(365) * 24 * 3600 * 1000)

enum {
	OPT_SESSION_DIR = 1
};

static const struct poptOption table[] = {
	FLAG("system-wide", 's', "count on every CPU"),
	VALUE("cpu-list", 'C', "CPUS", "count on these CPUs, such as 0,2-5"),
	VALUE("process-list", 'p', "PIDS",
	      "count these processes, their threads and their future children"),
	VALUE("thread-list", 'r', "TIDS", "count these threads alone"),
	VALUE("events", 'e', "SPECS", "count these events: NAME[:MASK[:KERNEL[:USER]]],..."),
	{ "event", 0, POPT_ARG_STRING | POPT_ARGFLAG_DOC_HIDDEN, NULL, 'e', NULL, NULL },
	FLAG("separate-cpu", 'c', "give each CPU its own rows"),
	FLAG("separate-thread", 't', "give each thread its own rows"),
	VALUE("time-interval", 'i', "MS[:N]",
	      "print the counts of every MS milliseconds, and end after N of them"),
	FLAG("brief-format", 'b', "print comma-separated values"),
	VALUE("output-file", 'f', "FILE", "write the counts here, not to standard output"),
	LONG("session-dir", OPT_SESSION_DIR, "DIR", "has no effect, as no session is kept"),
	FLAG("verbose", 'V', "say how each event is opened"),
	FLAG("version", 'v', "print the version"),
	FLAG("help", 'h', "print this help"),
	FLAG("usage", 'u', "print the options in brief"),
	POPT_TABLEEND,
};

static const struct cli_foreign foreign_options[] = {
	{ "all-cpus", 'a', "write --system-wide" },
	{ "pid", 0, "write --process-list" },
	{ "tid", 0, "write --thread-list" },
	{ "output", 'o', "write --output-file" },
	{ "interval-print", 'I', "write --time-interval" },
	{ "field-separator", 'x', "write --brief-format" },
	{ 0 },
};

static int fail_two_targets(struct op_error *err)
{
	return op_fail(err, EINVAL,
		       "give only one of a command, --system-wide, --cpu-list, --process-list and "
		       "--thread-list; to count for a set time, add --time-interval=MS:1");
}

static int add_id(struct opd_pids *ids, pid_t id, struct op_error *err)
{
	op_vec_each(known, ids)
		if (*known == id)
			return 0;
	return op_vec_push(ids, id) < 0 ? op_nomem(err) : 0;
}

/* All that are online if @list is NULL. */
static int add_cpus(struct opd_pids *ids, const char *list, struct op_error *err)
{
	struct op_cpuset cpus;

	if ((list ? op_cpuset_parse(&cpus, list, err) : op_cpuset_online(&cpus, err)) < 0)
		return op_failure(err->code);
	op_cpuset_each(cpu, &cpus)
		if (add_id(ids, (pid_t)cpu, err) < 0)
			return op_failure(err->code);
	return 0;
}

/* White space parts them too, as pidof and pgrep print it. */
static int add_tasks(struct opd_pids *ids, char *list, struct op_error *err)
{
	uint64_t id;

	for (const char *word; (word = strsep(&list, ", \t\r\n"));) {
		if (!*word)
			continue;
		if (*word == '0' || !op_parse_uint(word, &id) || id > INT32_MAX)
			return op_fail(err, EINVAL,
				       "'%s' is no process or thread id; write a list such as "
				       "1234,1240",
				       word);
		if (add_id(ids, (pid_t)id, err) < 0)
			return op_failure(err->code);
	}
	return 0;
}

static int take_target(struct ocount_options *options, int letter, char *list)
{
	struct opd_count_target *target = &options->target;
	struct op_error *err = &options->cli.err;
	const bool are_cpus = letter == 's' || letter == 'C';

	if (options->target_option && options->target_option != letter)
		return fail_two_targets(err);
	options->target_option = letter;
	if (are_cpus)
		target->kind = OPD_COUNT_CPUS;
	else
		target->kind = letter == 'p' ? OPD_COUNT_PROCESSES : OPD_COUNT_THREADS;

	int rc = are_cpus ? add_cpus(&target->ids, list, err) : add_tasks(&target->ids, list, err);

	if (rc == 0 && !target->ids.count)
		return op_fail(err, EINVAL, "the list of -%c is empty; name what to count", letter);
	return rc;
}

static int take_interval(struct ocount_options *options, char *rest)
{
	const char *length = strsep(&rest, ":");
	uint64_t ms;

	options->nr_intervals = 0;
	if (!op_parse_uint(length, &ms) || !ms || ms > LONGEST_INTERVAL_MS ||
	    (rest && (!op_parse_uint(rest, &options->nr_intervals) || !options->nr_intervals)))
		return op_fail(&options->cli.err, EINVAL,
			       "bad interval '%s%s%s'; write milliseconds, up to a year's, and "
			       "perhaps how many intervals, as in 1000 or 500:10",
			       length, rest ? ":" : "", rest ?: "");

	const uint64_t steps = (ms + INTERVAL_STEP_MS / 2) / INTERVAL_STEP_MS;
	const uint64_t rounded = (steps ?: 1) * INTERVAL_STEP_MS;

	if (rounded != ms)
		op_notice(&options->cli.log, "the interval is rounded to %" PRIu64 " ms", rounded);
	options->interval = rounded * OP_MSEC;
	return 0;
}

static void print_about(const struct cli *cli, int letter)
{
	if (letter == 'v')
		cli_print_version(cli);
	else if (letter == 'h')
		poptPrintHelp(cli->popt, stdout, 0);
	else
		poptPrintUsage(cli->popt, stdout, 0);
}

static int take(struct ocount_options *options, int val, char **argument)
{
	struct cli *cli = &options->cli;

	switch (val) {
	case 's':
	case 'C':
	case 'p':
	case 'r':
		return take_target(options, val, *argument);
	case 'e':
		return opd_count_events_add(&options->events, *argument, &cli->features, &cli->err);
	case 'i':
		return take_interval(options, *argument);
	case 'f':
		free(options->output_file);
		options->output_file = op_take(argument);
		return 0;
	case 'V':
		cli->log.topics |= OP_TOPIC_MISC;
		return 0;
	case 'v':
	case 'h':
	case 'u':
		print_about(cli, val);
		options->done = true;
		return 0;
	default:
		options->separate_cpu |= val == 'c';
		options->separate_thread |= val == 't';
		options->brief |= val == 'b';
		return 0;
	}
}

static int check(const struct ocount_options *options, struct op_error *err)
{
	const bool of_cpus = options->target.kind == OPD_COUNT_CPUS;

	if (options->command && options->target_option)
		return fail_two_targets(err);
	if (!options->command && !options->target_option)
		return op_fail(err, EINVAL,
			       "nothing to count; give a command, --system-wide, --cpu-list, "
			       "--process-list or --thread-list");
	if (options->separate_cpu && !of_cpus)
		return op_fail(err, EINVAL, "--separate-cpu needs --system-wide or --cpu-list");
	if (options->separate_thread && (of_cpus || options->command))
		return op_fail(err, EINVAL,
			       "--separate-thread needs --process-list or --thread-list");
	return 0;
}

int ocount_options_parse(struct ocount_options *options, int argc, const char **argv)
{
	struct cli *cli = &options->cli;

	cli_open(cli, "ocount", argc, argv, table,
		 "[OPTION...] (COMMAND [ARG...] | -s | -C CPUS | -p PIDS | -r TIDS)",
		 POPT_CONTEXT_POSIXMEHARDER);
	cli->foreign = foreign_options;
	while (!options->done) {
		OP_AUTO_FREE char *argument = NULL;
		const int val = cli_next_option(cli, table, &argument);

		if (val == 0) {
			options->command = poptGetArgs(cli->popt);
			return check(options, &cli->err);
		}
		if (val < 0 || take(options, val, &argument) < 0)
			return op_failure(cli->err.code);
	}
	return 0;
}

int ocount_options_close(struct ocount_options *options, int result)
{
	op_vec_free(&options->target.ids);
	free(options->output_file);
	return cli_close(&options->cli, result);
}
