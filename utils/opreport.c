/* opreport: shows where a session's samples fell. */
#include "libfleet/credentials.h"
#include "libpp/fleet.h"
#include "libpp/groups.h"
#include "libpp/output.h"
#include "libpp/report.h"
#include "libpp/sides.h"
#include "libpp/terminal.h"
#include "utils/report_cli.h"

enum {
	OPT_GROUP_BY = OPT_OWN,
	OPT_FLEET,
	OPT_DATABASE,
	OPT_CREDENTIALS,
	OPT_CA_FILE,
	OPT_FORMAT,
	OPT_VIEW,
	OPT_EXT_PATH,
	OPT_BOTTOM_UP,
	OPT_DEPTH,
	OPT_FOCUS,
	OPT_IGNORE,
	OPT_INLINES,
	OPT_RATIO,
	OPT_LIMIT,
	OPT_CHANGES,
	OPT_PER,
	OPT_NO_SOURCE,
};

static const struct poptOption option_table[] = {
	FLAG("symbols", 'l', "a row for each symbol, not each image"),
	FLAG("callgraph", 'c', "each symbol's callers and callees"),
	FLAG("details", 'd', "a row for each address too"),
	FLAG("debug-info", 'g', "show source files and lines"),
	LONG_FLAG("inlines", OPT_INLINES, "show inlined functions as frames"),
	LONG("view", OPT_VIEW, "NAME[:ARGS]",
	     "tree, a feature's report or a table; 'help' lists them"),
	LONG_FLAG("bottom-up", OPT_BOTTOM_UP, "start the tree at the sampled functions"),
	LONG("depth", OPT_DEPTH, "LEVELS", "end the tree this far below its roots"),
	LONG("focus", OPT_FOCUS, "GLOBS", "only stacks with such a symbol or image"),
	LONG("ignore", OPT_IGNORE, "GLOBS", "no stacks with such a symbol or image"),
	LONG("since", OPT_SINCE, "TIME", "from then on: 10m, 03:10, yesterday, 2024-05-17T03:10"),
	LONG("until", OPT_UNTIL, "TIME", "up to then"),
	LONG("group-by", OPT_GROUP_BY, "LIST",
	     "app, cgroup, container, pod, unit; host, label:KEY"),
	LONG("ratio", OPT_RATIO, "A/B",
	     "divide event A by event B; 'all' or 'none' of the usual ones"),
	LONG_FLAG("changes", OPT_CHANGES, "with { OLD } { NEW }: mark changes, and sort by them"),
	LONG("per", OPT_PER, "UNIT", "with { OLD } { NEW }: compare weights per run or second"),
	LONG("format", OPT_FORMAT, "FORMAT",
	     "text, json, csv, html, svg, folded or a feature's; 'help' lists them"),
	FLAG("xml", 'X', "OProfile's XML; the same as --format=xml"),
	LONG_FLAG("no-source", OPT_NO_SOURCE, "leave source code out of an HTML report"),
	VALUE("output-file", 'o', "FILE", "write here, in the format that its suffix names"),
	VALUE("threshold", 't', "PERCENT", "hide smaller rows"),
	VALUE("sort", 's', "LIST",
	      "sample, image, app-name, symbol, debug, vma; or a view's columns"),
	LONG("limit", OPT_LIMIT, "ROWS", "show only the first rows"),
	FLAG("reverse-sort", 'r', "reverse the order"),
	VALUE("merge", 'm', "LIST", "cpu, tid, tgid, lib, unitmask, all"),
	FLAG("exclude-dependent", 'x', "leave out applications' library and kernel samples"),
	VALUE("include-symbols", 'i', "LIST", "only these symbols"),
	VALUE("exclude-symbols", 'e', "LIST", "all but these symbols"),
	VALUE("demangle", 'D', "MODE", "none, normal or smart"),
	FLAG("show-address", 'w', "show each symbol's address"),
	FLAG("accumulated", 'a', "show running totals"),
	FLAG("long-filenames", 'f', "show full paths"),
	FLAG("no-header", 'n', "leave out the preamble and titles"),
	FLAG("global-percent", '%', "nested percentages are of the whole"),
	LONG("session-dir", OPT_SESSION_DIR, "DIR", "default ./oprofile_data, else the daemon's"),
	LONG("fleet", OPT_FLEET, "URL", "report on the hosts that push to this ClickHouse"),
	LONG("database", OPT_DATABASE, "NAME", "the fleet's database (default: opscope)"),
	LONG("credentials", OPT_CREDENTIALS, "FILE", "a file with the fleet's user and password"),
	LONG("ca-file", OPT_CA_FILE, "FILE", "the certificates to trust for the fleet's HTTPS"),
	VALUE("image-path", 'p', "LIST", "more folders in which to find binaries"),
	VALUE("root", 'R', "DIR", "the profiled machine's root, for the same"),
	LONG("ext-path", OPT_EXT_PATH, "PATH", "where else to look for plug-ins"),
	VALUE("verbose", 'V', "LIST", "all, sfile, stats, debug"),
	FLAG("version", 'v', "show the version"),
	POPT_AUTOHELP POPT_TABLEEND
};

static const struct cli_foreign foreign_options[] = {
	{ "input", 0, "reports read a folder, not a file; name it with --session-dir" },
	{ "stdio", 0, "reports always go to standard output; leave it out" },
	{ 0 },
};

struct request {
	struct report_cli line;
	struct pp_options options;
	struct pp_fleet fleet;
	bool xml;
};

static bool *flag_of(struct request *request, int option)
{
	struct pp_options *options = &request->options;

	switch (option) {
	case 'l':
		return &options->by_symbol;
	case 'c':
		return &options->callgraph;
	case 'd':
		return &options->details;
	case 'g':
		return &options->debug_info;
	case OPT_INLINES:
		return &options->inlines;
	case OPT_BOTTOM_UP:
		return &options->bottom_up;
	case OPT_NO_SOURCE:
		return &options->no_source;
	case OPT_CHANGES:
		return &options->changes;
	case 'X':
		return &request->xml;
	case 'r':
		return &options->reverse;
	case 'x':
		return &options->spec.own_code_only;
	case 'w':
		return &options->show_address;
	case 'a':
		return &options->accumulated;
	case 'f':
		return &options->long_names;
	case 'n':
		return &options->no_header;
	default:
		return &options->global_percent;
	}
}

static const char **text_of(struct request *request, int option)
{
	switch (option) {
	case OPT_VIEW:
		return &request->options.view;
	case OPT_PER:
		return &request->options.per;
	case OPT_FORMAT:
		return &request->options.format;
	case OPT_FLEET:
		return &request->fleet.address.url;
	case OPT_DATABASE:
		return &request->fleet.address.database;
	case OPT_CREDENTIALS:
		return &request->fleet.address.credentials;
	case OPT_CA_FILE:
		return &request->fleet.address.ca_file;
	case OPT_EXT_PATH:
		return &request->line.cli.features.path;
	default:
		return &request->options.output;
	}
}

/* An unset shell variable must not pass for a filter. */
static int take_patterns(struct pp_list *list, const char *option, const char *value,
			 struct op_error *err)
{
	const size_t before = list->count;

	if (pp_list_split(list, value, err) < 0)
		return op_failure(err->code);
	if (list->count == before)
		return op_fail(err, EINVAL, "%s: the value is empty; name a symbol or an image",
			       option);
	return 0;
}

static int take_value(struct request *request, int option, const char *value)
{
	struct pp_options *options = &request->options;
	struct op_error *err = &request->line.cli.err;

	switch (option) {
	case 't':
		return pp_options_threshold(options, value, err);
	case 's':
		return pp_list_split(&options->sort_columns, value, err);
	case OPT_LIMIT:
		return pp_options_limit(options, value, err);
	case OPT_GROUP_BY:
		return pp_options_group_by(options, value, err);
	case 'm':
		return pp_options_merge(options, value, err);
	case 'D':
		return pp_options_demangle(options, value, err);
	case 'i':
		return pp_list_split(&options->include_symbols, value, err);
	case 'e':
		return pp_list_split(&options->exclude_symbols, value, err);
	case OPT_RATIO:
		return pp_list_add(&options->ratios, value, err);
	case OPT_DEPTH:
		return pp_options_depth(options, value, err);
	case OPT_FOCUS:
		return take_patterns(&options->focus, "--focus", value, err);
	case OPT_IGNORE:
		return take_patterns(&options->ignore, "--ignore", value, err);
	default:
		return report_cli_keep(&request->line, text_of(request, option), value);
	}
}

/* Only the whole command line tells whether --sort names keys or a view's columns. */
static int settle_sort(struct pp_options *options, struct op_error *err)
{
	if (options->view || pp_compares(options))
		return 0;
	op_vec_each(word, &options->sort_columns)
		if (pp_options_sort(options, *word, err) < 0)
			return op_failure(err->code);
	return 0;
}

static int settle_format(struct request *request)
{
	struct pp_options *options = &request->options;

	if (!options->format)
		options->format = request->xml ? "xml" : pp_format_of_path(options->output);
	else if (request->xml && strcasecmp(options->format, "xml") != 0)
		return op_fail(&request->line.cli.err, EINVAL,
			       "--xml and --format=%s are different formats; choose one",
			       options->format);
	return 0;
}

static int take(struct report_cli *line, int option, const char *value)
{
	struct request *request = op_container_of(line, struct request, line);

	if (value)
		return take_value(request, option, value);
	*flag_of(request, option) = true;
	return 0;
}

static int parse(struct request *request)
{
	struct cli *cli = &request->line.cli;

	if (report_cli_options(&request->line, option_table, &request->options.spec, take) < 0 ||
	    settle_format(request) < 0)
		return op_failure(cli->err.code);
	request->options.by_symbol |= request->options.callgraph || request->options.details;
	request->options.show_address |= request->options.details;
	for (const char *word; (word = poptGetArg(cli->popt));)
		if (pp_options_word(&request->options, word, &cli->err) < 0)
			return op_failure(cli->err.code);
	return settle_sort(&request->options, &cli->err)
		       ?: pp_fleet_open(&request->fleet, &request->options, &cli->err);
}

static int report(struct request *request)
{
	struct cli *cli = &request->line.cli;

	pp_find_screen(&request->options, stdout);

	FILE *out = pp_screen_open(&request->options, stdout);

	if (!out)
		return op_nomem(&cli->err);

	const int rc = pp_report(&request->options, &cli->features, out, &cli->log, &cli->err);

	return pp_screen_close(out, stdout, rc, &cli->err);
}

int main(int argc, const char **argv)
{
	struct request request = { .options.command = argv };
	struct cli *cli = &request.line.cli;

	cli_open(cli, "opreport", argc, argv, option_table, "[OPTION...] [PROFILE-SPEC...]", 0);
	cli->foreign = foreign_options;

	int rc = fleet_refuse_secrets(argv, &cli->err) ?: parse(&request);

	if (rc == 0 && request.line.version)
		cli_print_version(cli);
	else if (rc == 0)
		rc = report(&request);
	pp_fleet_free(&request.fleet);
	pp_options_free(&request.options);
	return report_cli_close(&request.line, rc);
}
