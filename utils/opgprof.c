/* opgprof: writes one binary's samples and calls for gprof. */
#include "libpp/gmon.h"
#include "utils/cli.h"

enum {
	OPT_SESSION_DIR = 256,
};

static const struct poptOption option_table[] = {
	VALUE("output-filename", 'o', "FILE", "write here (default: gmon.out)"),
	VALUE("threshold", 't', "PERCENT", "leave out smaller functions and calls"),
	LONG("session-dir", OPT_SESSION_DIR, "DIR", "default ./oprofile_data, else the daemon's"),
	VALUE("image-path", 'p', "LIST", "more folders in which to find the binary"),
	VALUE("root", 'R', "DIR", "the profiled machine's root, for the same"),
	VALUE("verbose", 'V', "LIST", "all, sfile, stats, debug"),
	FLAG("version", 'v', "show the version"),
	POPT_AUTOHELP POPT_TABLEEND
};

struct request {
	struct cli cli;
	struct pp_options options;
	struct pp_list arguments; /* which the options borrow */
	bool version;
};

static int keep(struct request *request, const char **text, const char *value)
{
	if (!*value)
		return op_fail(&request->cli.err, EINVAL,
			       "%s: the value is empty; see 'opgprof --help'",
			       poptBadOption(request->cli.popt, 0));
	if (pp_list_add(&request->arguments, value, &request->cli.err) < 0)
		return op_failure(request->cli.err.code);
	*text = request->arguments.at[request->arguments.count - 1];
	return 0;
}

static int take_value(struct request *request, int option, const char *value)
{
	struct pp_options *options = &request->options;
	struct op_error *err = &request->cli.err;

	switch (option) {
	case 't':
		return pp_options_threshold(options, value, err);
	case 'p':
		return pp_list_split(&options->spec.image_path, value, err);
	case 'V':
		return op_parse_topics(value, &request->cli.log.topics, err);
	case 'R':
		return keep(request, &options->spec.root, value);
	case OPT_SESSION_DIR:
		return keep(request, &options->spec.session_dir, value);
	default:
		return keep(request, &options->output, value);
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
			request->version = true;
		else if (take_value(request, option, value) < 0)
			return op_failure(cli->err.code);
	}
	for (const char *word; (word = poptGetArg(cli->popt));)
		if (pp_spec_add(&request->options.spec, word, &cli->err) < 0)
			return op_failure(cli->err.code);
	return 0;
}

int main(int argc, const char **argv)
{
	struct request request = { .options.output = "gmon.out" };
	struct cli *cli = &request.cli;

	cli_open(cli, "opgprof", argc, argv, option_table, "[OPTION...] [PROFILE-SPEC...]", 0);

	int rc = parse(&request);

	if (rc == 0 && request.version)
		cli_print_version(cli);
	else if (rc == 0)
		rc = pp_gmon(&request.options, stdout, &cli->log, &cli->err);
	pp_options_free(&request.options);
	pp_list_free(&request.arguments);
	return cli_close(cli, rc);
}
