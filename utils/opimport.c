/* opimport: makes a session of other tools' files. */
#include "libdb/session.h"
#include "utils/opimport_oprofile.h"

struct opimport {
	struct collect_options options;
	struct importer importer;
	struct port port;
};

enum {
	OPT_APPEND = 1,
	OPT_ABI,
	OPT_OUTPUT,
	OPT_FORCE,
};

static const struct poptOption own_options[] = {
	{ "session-dir", 'd', POPT_ARG_STRING, NULL, COLLECT_SESSION_DIR,
	  "keep the samples here (default ./" OPDB_LOCAL_DIR ")", "DIR" },
	{ "append", 0, POPT_ARG_NONE, NULL, OPT_APPEND,
	  "add to the current session instead of making it the previous one", NULL },
	IMPORT_OPTIONS,
	{ "separate-thread", 't', POPT_ARG_NONE, NULL, COLLECT_SETTING(separate_thread), NULL,
	  NULL },
	{ "separate-cpu", 'c', POPT_ARG_NONE, NULL, COLLECT_SETTING(separate_cpu), NULL, NULL },
	{ "abi", 'a', POPT_ARG_STRING, NULL, OPT_ABI,
	  "rewrite one of OProfile's sample files, from the machine that this abi file describes",
	  "FILE" },
	{ "output", 'o', POPT_ARG_STRING, NULL, OPT_OUTPUT, "with --abi: the file to write",
	  "FILE" },
	{ "force", 'f', POPT_ARG_NONE, NULL, OPT_FORCE,
	  "with --abi: write it even if that machine is like this one", NULL },
	{ "verbose", 'V', POPT_ARG_NONE, NULL, COLLECT_VERBOSE, "say more about what is read",
	  NULL },
	POPT_TABLEEND,
};

static int handle_option(struct collect_options *options, int val, const char *argument)
{
	struct opimport *opimport = op_container_of(options, struct opimport, options);
	char **file = val == OPT_ABI ? &opimport->port.abi : &opimport->port.output;

	opimport->importer.append |= val == OPT_APPEND;
	opimport->port.force |= val == OPT_FORCE;
	if (val != OPT_ABI && val != OPT_OUTPUT)
		return importer_take_option(&opimport->importer, &options->cli, val, argument);
	free(*file);
	*file = strdup(argument);
	return *file ? 0 : op_nomem(&options->cli.err);
}

static int run(struct opimport *opimport)
{
	struct collect_options *options = &opimport->options;
	const struct importer *importer = &opimport->importer;
	const struct port *port = &opimport->port;
	struct op_error *err = &options->cli.err;

	if (!options->operands)
		return op_fail(
			err, EINVAL,
			"nothing to import; name a file such as perf.data, or - for standard "
			"input");
	if (!port->abi && !port->output && !port->force)
		return check_oprofile_sources(options->operands,
					      options->session_dir ?: OPDB_LOCAL_DIR, err)
			       ?: importer_run(importer, options, options->operands,
					       options->session_dir);
	if (!port->abi || !port->output || options->operands[1] || options->session_dir ||
	    importer->append || importer->root || importer->image_path)
		return op_fail(
			err, EINVAL,
			"to rewrite one of OProfile's sample files, give just --abi FILE --output "
			"FILE SAMPLE-FILE; to make a session, name its folder with --session-dir");
	return port_sample_file(port, options->operands[0], options->verbose, &options->cli);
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
	struct opimport opimport = { .importer.convert = convert_oprofile };
	struct collect_options *options = &opimport.options;
	int rc = collect_options_parse(options, &description, argc, argv);

	if (rc == 0 && !options->done)
		rc = run(&opimport);
	free(opimport.port.abi);
	free(opimport.port.output);
	importer_free(&opimport.importer);
	return collect_options_close(options, rc);
}
