/* opgprof: writes one binary's samples and calls for gprof. */
#include "libpp/gmon.h"
#include "utils/report_cli.h"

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
	struct report_cli line;
	struct pp_options options;
};

static int take(struct report_cli *line, int option, const char *value)
{
	struct pp_options *options = &op_container_of(line, struct request, line)->options;

	return option == 't' ? pp_options_threshold(options, value, &line->cli.err)
			     : report_cli_keep(line, &options->output, value);
}

int main(int argc, const char **argv)
{
	struct request request = { .options.output = "gmon.out" };
	struct cli *cli = &request.line.cli;

	cli_open(cli, "opgprof", argc, argv, option_table, "[OPTION...] [PROFILE-SPEC...]", 0);

	int rc = report_cli_options(&request.line, option_table, &request.options.spec, take)
			 ?: report_cli_spec(&request.line, &request.options.spec);

	if (rc == 0 && request.line.version)
		cli_print_version(cli);
	else if (rc == 0)
		rc = pp_gmon(&request.options, stdout, &cli->log, &cli->err);
	pp_options_free(&request.options);
	return report_cli_close(&request.line, rc);
}
