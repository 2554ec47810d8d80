/* oparchive: makes a session portable, with the binaries that its samples fell in. */
#include <signal.h>

#include "libpp/archive.h"
#include "utils/cli.h"

enum {
	OPT_SESSION_DIR = 256,
	OPT_SINCE,
	OPT_UNTIL,
	OPT_FORMAT,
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
	struct cli cli;
	struct pp_archive_options options;
	struct pp_list arguments; /* which the options borrow */
	bool version;
};

static bool *flag_of(struct request *request, int option)
{
	switch (option) {
	case 'l':
		return &request->options.lists;
	case 's':
		return &request->options.with_sources;
	case 'x':
		return &request->options.search.report.spec.own_code_only;
	default:
		return &request->version;
	}
}

static int keep(struct request *request, const char **text, const char *value)
{
	if (!*value)
		return op_fail(&request->cli.err, EINVAL,
			       "%s: the value is empty; see 'oparchive --help'",
			       poptBadOption(request->cli.popt, 0));
	if (pp_list_add(&request->arguments, value, &request->cli.err) < 0)
		return op_failure(request->cli.err.code);
	*text = request->arguments.at[request->arguments.count - 1];
	return 0;
}

static int take_format(struct request *request, const char *value)
{
	static const char *const formats[] = { "opscope", "oprofile", NULL };
	const int choice = pp_choose("--format", value, formats, &request->cli.err);

	request->options.as_oprofile = choice > 0;
	return OP_MIN(choice, 0);
}

static int take_value(struct request *request, int option, const char *value)
{
	struct pp_annotate_options *search = &request->options.search;
	struct pp_spec *spec = &search->report.spec;
	struct op_error *err = &request->cli.err;

	switch (option) {
	case 'o':
		return keep(request, &request->options.output, value);
	case OPT_FORMAT:
		return take_format(request, value);
	case OPT_SINCE:
		return pp_spec_add_time(spec, PP_TAG_SINCE, value, err);
	case OPT_UNTIL:
		return pp_spec_add_time(spec, PP_TAG_UNTIL, value, err);
	case 'V':
		return op_parse_topics(value, &request->cli.log.topics, err);
	case 'R':
		return keep(request, &spec->root, value);
	case OPT_SESSION_DIR:
		return keep(request, &spec->session_dir, value);
	case 'p':
		return pp_list_split(&spec->image_path, value, err);
	default:
		request->options.with_sources = true;
		return pp_list_split(option == 'd' ? &search->search_dirs : &search->base_dirs,
				     value, err);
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
	if (!request->version && !request->options.lists && !request->options.output)
		return op_fail(&cli->err, EINVAL,
			       "say where the archive goes, as -o FOLDER or -o FILE.tar.zst; or "
			       "give --list-files");
	for (const char *word; (word = poptGetArg(cli->popt));)
		if (pp_spec_add(&request->options.search.report.spec, word, &cli->err) < 0)
			return op_failure(cli->err.code);
	return 0;
}

int main(int argc, const char **argv)
{
	struct request request = { 0 };
	struct pp_annotate_options *search = &request.options.search;
	struct cli *cli = &request.cli;

	cli_open(cli, "oparchive", argc, argv, option_table,
		 "-o PATH [OPTION...] [PROFILE-SPEC...]", 0);
	cli->foreign = foreign_options;
	signal(SIGXFSZ, SIG_IGN);

	int rc = parse(&request);

	if (rc == 0 && request.version)
		cli_print_version(cli);
	else if (rc == 0)
		rc = pp_archive(&request.options, stdout, &cli->log, &cli->err);
	pp_options_free(&search->report);
	pp_list_free(&search->search_dirs);
	pp_list_free(&search->base_dirs);
	pp_list_free(&request.arguments);
	return cli_close(cli, rc);
}
