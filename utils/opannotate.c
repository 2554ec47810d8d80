/* opannotate: shows a session's samples beside the source lines and instructions they fell on. */
#include "libpp/annotate.h"
#include "libpp/terminal.h"
#include "utils/cli.h"

enum {
	OPT_SESSION_DIR = 256,
	OPT_SINCE,
	OPT_UNTIL,
	OPT_INCLUDE_FILE,
	OPT_EXCLUDE_FILE,
	OPT_OBJDUMP_PARAMS,
};

static const struct poptOption option_table[] = {
	FLAG("source", 's', "show source files"),
	FLAG("assembly", 'a', "show instructions; with -s, or with neither, among their source"),
	LONG("since", OPT_SINCE, "TIME", "from then on: 10m, 03:10, yesterday, 2024-05-17T03:10"),
	LONG("until", OPT_UNTIL, "TIME", "up to then"),
	VALUE("threshold", 't', "PERCENT", "hide smaller files, or with -a functions"),
	VALUE("include-symbols", 'i', "LIST", "only these symbols"),
	VALUE("exclude-symbols", 'e', "LIST", "all but these symbols"),
	LONG("include-file", OPT_INCLUDE_FILE, "GLOBS", "only these source files"),
	LONG("exclude-file", OPT_EXCLUDE_FILE, "GLOBS", "all but these source files"),
	FLAG("exclude-dependent", 'x', "leave out applications' library and kernel samples"),
	VALUE("merge", 'm', "LIST", "cpu, tid, tgid, unitmask, all"),
	VALUE("demangle", 'D', "MODE", "none, normal or smart"),
	VALUE("output-dir", 'o', "DIR", "write a file here for each source"),
	VALUE("search-dirs", 'd', "LIST", "folders with the sources"),
	VALUE("base-dirs", 'b', "LIST", "the folders that those stand for"),
	LONG("objdump-params", OPT_OBJDUMP_PARAMS, "WORDS", "-M OPTIONS, -l, --show-raw-insn"),
	LONG("session-dir", OPT_SESSION_DIR, "DIR", "default ./oprofile_data, else the daemon's"),
	VALUE("image-path", 'p', "LIST", "folders with binaries and debug files"),
	VALUE("root", 'R', "DIR", "the profiled machine's root, for the same"),
	VALUE("verbose", 'V', "LIST", "all, sfile, stats, debug"),
	FLAG("version", 'v', "show the version"),
	POPT_AUTOHELP POPT_TABLEEND
};

static const struct cli_foreign foreign_options[] = {
	{ "disassembler-style", 'M', "write --objdump-params='-M intel'" },
	{ "symbol", 0, "name functions with --include-symbols" },
	{ "vmlinux", 'k', "name the folder that has vmlinux with --image-path" },
	{ "input", 0, "reports read a folder, not a file; name it with --session-dir" },
	{ "stdio", 0, "reports always go to standard output; leave it out" },
	{ 0 },
};

struct request {
	struct cli cli;
	struct pp_annotate_options options;
	struct pp_list arguments; /* which the options borrow */
	bool version;
};

static bool *flag_of(struct request *request, int option)
{
	switch (option) {
	case 's':
		return &request->options.source;
	case 'a':
		return &request->options.assembly;
	case 'x':
		return &request->options.report.spec.own_code_only;
	default:
		return &request->version;
	}
}

static struct pp_list *list_of(struct pp_annotate_options *options, int option)
{
	switch (option) {
	case 'i':
		return &options->report.include_symbols;
	case 'e':
		return &options->report.exclude_symbols;
	case 'p':
		return &options->report.spec.image_path;
	case 'd':
		return &options->search_dirs;
	case 'b':
		return &options->base_dirs;
	case OPT_INCLUDE_FILE:
		return &options->include_files;
	default:
		return &options->exclude_files;
	}
}

static int keep(struct request *request, const char **text, const char *value)
{
	if (!*value)
		return op_fail(&request->cli.err, EINVAL,
			       "%s: the value is empty; see 'opannotate --help'",
			       poptBadOption(request->cli.popt, 0));
	if (pp_list_add(&request->arguments, value, &request->cli.err) < 0)
		return op_failure(request->cli.err.code);
	*text = request->arguments.at[request->arguments.count - 1];
	return 0;
}

static int take_value(struct request *request, int option, const char *value)
{
	struct pp_annotate_options *options = &request->options;
	struct op_error *err = &request->cli.err;

	switch (option) {
	case 't':
		return pp_options_threshold(&options->report, value, err);
	case OPT_SINCE:
		return pp_spec_add_time(&options->report.spec, PP_TAG_SINCE, value, err);
	case OPT_UNTIL:
		return pp_spec_add_time(&options->report.spec, PP_TAG_UNTIL, value, err);
	case 'm':
		return pp_options_merge(&options->report, value, err);
	case 'D':
		return pp_options_demangle(&options->report, value, err);
	case 'V':
		return op_parse_topics(value, &request->cli.log.topics, err);
	case OPT_OBJDUMP_PARAMS:
		return pp_annotate_objdump_params(options, value, err);
	case 'o':
		return keep(request, &options->output_dir, value);
	case 'R':
		return keep(request, &options->report.spec.root, value);
	case OPT_SESSION_DIR:
		return keep(request, &options->report.spec.session_dir, value);
	default:
		return pp_list_split(list_of(options, option), value, err);
	}
}

static int parse(struct request *request)
{
	struct cli *cli = &request->cli;

	for (;;) {
		OP_AUTO_FREE char *value = NULL;
		int option = cli_next_option(cli, option_table, &value);

		if (option < 0)
			return option;
		if (option == 0)
			break;
		if (!value)
			*flag_of(request, option) = true;
		else if (take_value(request, option, value) < 0)
			return op_failure(cli->err.code);
	}
	for (const char *word; (word = poptGetArg(cli->popt));)
		if (pp_spec_add(&request->options.report.spec, word, &cli->err) < 0)
			return op_failure(cli->err.code);
	return 0;
}

static int annotate(struct request *request)
{
	struct pp_annotate_options *options = &request->options;
	struct cli *cli = &request->cli;

	if (!options->output_dir)
		pp_find_screen(&options->report, stdout);

	FILE *out = pp_screen_open(&options->report, stdout);

	if (!out)
		return op_nomem(&cli->err);
	return pp_screen_close(out, stdout, pp_annotate(options, out, &cli->log, &cli->err),
			       &cli->err);
}

int main(int argc, const char **argv)
{
	struct request request = { .options.command = argv };
	struct cli *cli = &request.cli;

	cli_open(cli, "opannotate", argc, argv, option_table, "[OPTION...] [PROFILE-SPEC...]", 0);
	cli->foreign = foreign_options;

	int rc = parse(&request);

	if (rc == 0 && request.version)
		cli_print_version(cli);
	else if (rc == 0)
		rc = annotate(&request);
	pp_annotate_options_free(&request.options);
	pp_list_free(&request.arguments);
	return cli_close(cli, rc);
}
