/* opannotate: shows a session's samples beside the source lines and instructions they fell on. */
#include "libpp/annotate.h"
#include "libpp/terminal.h"
#include "utils/report_cli.h"

enum {
	OPT_INCLUDE_FILE = OPT_OWN,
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
	VALUE("output-dir", 'o', "DIR",
	      "write a file here for each source, or with -a each binary"),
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
	struct report_cli line;
	struct pp_annotate_options options;
};

static bool *flag_of(struct request *request, int option)
{
	switch (option) {
	case 's':
		return &request->options.source;
	case 'a':
		return &request->options.assembly;
	default:
		return &request->options.report.spec.own_code_only;
	}
}

static struct pp_list *list_of(struct pp_annotate_options *options, int option)
{
	switch (option) {
	case 'i':
		return &options->report.include_symbols;
	case 'e':
		return &options->report.exclude_symbols;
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

static int take_value(struct request *request, int option, const char *value)
{
	struct pp_annotate_options *options = &request->options;
	struct op_error *err = &request->line.cli.err;

	switch (option) {
	case 't':
		return pp_options_threshold(&options->report, value, err);
	case 'm':
		return pp_options_merge(&options->report, value, err);
	case 'D':
		return pp_options_demangle(&options->report, value, err);
	case OPT_OBJDUMP_PARAMS:
		return pp_annotate_objdump_params(options, value, err);
	case 'o':
		return report_cli_keep(&request->line, &options->output_dir, value);
	default:
		return pp_list_split(list_of(options, option), value, err);
	}
}

static int take(struct report_cli *line, int option, const char *value)
{
	struct request *request = op_container_of(line, struct request, line);

	if (value)
		return take_value(request, option, value);
	*flag_of(request, option) = true;
	return 0;
}

static int annotate(struct request *request)
{
	struct pp_annotate_options *options = &request->options;
	struct cli *cli = &request->line.cli;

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
	struct cli *cli = &request.line.cli;

	cli_open(cli, "opannotate", argc, argv, option_table, "[OPTION...] [PROFILE-SPEC...]", 0);
	cli->foreign = foreign_options;

	struct pp_spec *spec = &request.options.report.spec;
	int rc = report_cli_options(&request.line, option_table, spec, take)
			 ?: report_cli_spec(&request.line, spec);

	if (rc == 0 && request.line.version)
		cli_print_version(cli);
	else if (rc == 0)
		rc = annotate(&request);
	pp_annotate_options_free(&request.options);
	return report_cli_close(&request.line, rc);
}
