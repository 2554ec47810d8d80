/* oparchive: makes a session portable, with the binaries that its samples fell in. */
#include <signal.h>

#include "libpp/archive.h"
#include "utils/report_cli.h"

enum {
	OPT_FORMAT = OPT_OWN,
};

static const struct poptOption option_table[] = {
	VALUE("output-directory", 'o', "PATH", "a folder, or a .tar.zst, .tar.gz or .tar file"),
	FLAG("list-files", 'l', "print what would be copied, and write nothing"),
	FLAG("sources", 's', "copy source files too"),
	LONG("format", OPT_FORMAT, "FORMAT", "opscope, the default, or oprofile"),
	FLAG("exclude-dependent", 'x', "leave out applications' library and kernel samples"),
	LONG("since", OPT_SINCE, "TIME", "from then on: 10m, 03:10, yesterday, 2024-05-17T03:10"),
	LONG("until", OPT_UNTIL, "TIME", "up to then"),
	VALUE("search-dirs", 'd', "LIST", "folders with the sources"),
	VALUE("base-dirs", 'b', "LIST", "the folders that those stand for"),
	LONG("session-dir", OPT_SESSION_DIR, "DIR", "default ./oprofile_data, else the daemon's"),
	VALUE("image-path", 'p', "LIST", "folders with binaries and debug files"),
	VALUE("root", 'R', "DIR", "the profiled machine's root, for the same"),
	VALUE("verbose", 'V', "LIST", "all, sfile, stats, debug"),
	FLAG("version", 'v', "show the version"),
	POPT_AUTOHELP POPT_TABLEEND
};

static const struct cli_foreign foreign_options[] = {
	{ "output", 0, "write -o, for a file as for a folder" },
	{ "output-file", 0, "write -o, for a file as for a folder" },
	{ 0 },
};

struct request {
	struct report_cli line;
	struct pp_archive_options options;
};

static bool *flag_of(struct request *request, int option)
{
	switch (option) {
	case 'l':
		return &request->options.lists;
	case 's':
		return &request->options.with_sources;
	default:
		return &request->options.search.report.spec.own_code_only;
	}
}

static int take_format(struct request *request, const char *value)
{
	static const char *const formats[] = { "opscope", "oprofile", NULL };
	const int choice = pp_choose("--format", value, formats, &request->line.cli.err);

	request->options.as_oprofile = choice > 0;
	return OP_MIN(choice, 0);
}

static int take_value(struct request *request, int option, const char *value)
{
	struct pp_annotate_options *search = &request->options.search;
	struct op_error *err = &request->line.cli.err;

	switch (option) {
	case 'o':
		return report_cli_keep(&request->line, &request->options.output, value);
	case OPT_FORMAT:
		return take_format(request, value);
	default:
		request->options.with_sources = true;
		return pp_list_split(option == 'd' ? &search->search_dirs : &search->base_dirs,
				     value, err);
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

static int parse(struct request *request)
{
	struct pp_spec *spec = &request->options.search.report.spec;
	struct cli *cli = &request->line.cli;

	if (report_cli_options(&request->line, option_table, spec, take) < 0)
		return op_failure(cli->err.code);
	if (!request->line.version && !request->options.lists && !request->options.output)
		return op_fail(&cli->err, EINVAL,
			       "say where the archive goes, as -o FOLDER or -o FILE.tar.zst; or "
			       "give --list-files");
	return report_cli_spec(&request->line, spec);
}

int main(int argc, const char **argv)
{
	struct request request = { 0 };
	struct pp_annotate_options *search = &request.options.search;
	struct cli *cli = &request.line.cli;

	cli_open(cli, "oparchive", argc, argv, option_table,
		 "-o PATH [OPTION...] [PROFILE-SPEC...]", 0);
	cli->foreign = foreign_options;
	signal(SIGXFSZ, SIG_IGN);

	int rc = parse(&request);

	if (rc == 0 && request.line.version)
		cli_print_version(cli);
	else if (rc == 0)
		rc = pp_archive(&request.options, stdout, &cli->log, &cli->err);
	pp_options_free(&search->report);
	pp_list_free(&search->search_dirs);
	pp_list_free(&search->base_dirs);
	return report_cli_close(&request.line, rc);
}
