/* opimport: makes a session of other tools' files. */
#include "libdb/session.h"
#include "utils/importer.h"

struct opimport {
	struct collect_options options;
	struct importer importer;
};

enum {
	OPT_APPEND = 1
};

/* -a is left free: in OProfile's opimport it stands for --abi. */
static const struct poptOption own_options[] = {
	{ "session-dir", 'd', POPT_ARG_STRING, NULL, COLLECT_SESSION_DIR,
	  "keep the samples here (default ./" OPDB_LOCAL_DIR ")", "DIR" },
	{ "append", 0, POPT_ARG_NONE, NULL, OPT_APPEND,
	  "add to the current session instead of making it the previous one", NULL },
	IMPORT_OPTIONS,
	{ "separate-thread", 't', POPT_ARG_NONE, NULL, COLLECT_SETTING(separate_thread), NULL,
	  NULL },
	{ "separate-cpu", 'c', POPT_ARG_NONE, NULL, COLLECT_SETTING(separate_cpu), NULL, NULL },
	{ "verbose", 'V', POPT_ARG_NONE, NULL, COLLECT_VERBOSE, "say more about what is read",
	  NULL },
	POPT_TABLEEND,
};

static int handle_option(struct collect_options *options, int val, const char *argument)
{
	struct importer *importer = &op_container_of(options, struct opimport, options)->importer;

	importer->append |= val == OPT_APPEND;
	return importer_take_option(importer, &options->cli, val, argument);
}

static const struct collect_command description = {
	.name = "opimport",
	.synopsis = "[OPTION...] FILE...",
	.options = own_options,
	.handle = handle_option,
	.takes_files = true,
};

int main(int argc, const char **argv)
{
	struct opimport opimport = { 0 };
	struct collect_options *options = &opimport.options;
	int rc = collect_options_parse(options, &description, argc, argv);

	if (rc == 0 && !options->done && !options->operands)
		rc = op_fail(&options->cli.err, EINVAL,
			     "nothing to import; name a file such as perf.data, or - for standard "
			     "input");
	if (rc == 0 && !options->done)
		rc = importer_run(&opimport.importer, options, options->operands,
				  options->session_dir);
	importer_free(&opimport.importer);
	return collect_options_close(options, rc);
}
