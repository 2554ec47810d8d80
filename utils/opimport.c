/* opimport: makes a session of other tools' files. */
#include "daemon/signals.h"
#include "utils/collect_options.h"
#include "utils/recorder.h"
#include "utils/status.h"

struct opimport {
	struct collect_options options;
	bool append;
	struct recorder recorder;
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
	{ "verbose", 'V', POPT_ARG_NONE, NULL, COLLECT_VERBOSE, "say more about what is read",
	  NULL },
	POPT_TABLEEND,
};

static int handle_option(struct collect_options *options, int val, const char *argument)
{
	(void)argument;
	op_container_of(options, struct opimport, options)->append |= val == OPT_APPEND;
	return 0;
}

static const struct collect_command description = {
	.name = "opimport",
	.synopsis = "[OPTION...] FILE...",
	.options = own_options,
	.handle = handle_option,
	.takes_files = true,
};

/* Reads every file into @dir. Nothing is stored there unless all can be read. */
static int read_files(struct opimport *opimport, const struct opdb_session_dir *dir)
{
	struct recorder *recorder = &opimport->recorder;
	struct op_error *err = &opimport->options.cli.err;

	recorder->config.offline = true;
	recorder->config.dir = dir;

	int rc = recorder_open_collector(recorder);

	for (const char **file = opimport->options.operands; rc == 0 && *file; file++)
		rc = opd_collector_import(recorder->collector, *file, err);
	rc = rc ?: opd_collector_finish(recorder->collector, err);
	if (rc == 0)
		opd_collector_totals(recorder->collector, &recorder->totals);
	opd_collector_free(op_take(&recorder->collector));
	return rc;
}

/* The old session gives way only when the new one is whole and on the disk. */
static int replace_session(struct opimport *opimport)
{
	const struct opdb_session_dir *dir = &opimport->recorder.dir;
	struct op_error *err = &opimport->options.cli.err;
	struct opdb_session_dir draft;
	int rc = opdb_draft_open(&draft, dir, err);

	rc = rc ?: opdb_dir_check_rotate(dir, err);
	rc = rc ?: read_files(opimport, &draft);
	rc = rc ?: opdb_draft_publish(&draft, dir, err);
	opdb_draft_close(&draft, dir);
	return rc;
}

static int import(struct opimport *opimport)
{
	struct collect_options *options = &opimport->options;
	struct recorder *recorder = &opimport->recorder;
	struct cli *cli = &options->cli;

	if (!options->operands)
		return op_fail(&cli->err, EINVAL, "nothing to import; name one or more files");
	opd_ignore_write_signals();

	int rc = op_settings_prepare(&options->settings, &cli->features, &cli->log, &cli->err);

	rc = rc
		     ?: recorder_open(recorder, cli, &options->settings,
				      options->session_dir ?: OPDB_LOCAL_DIR);
	if (rc == 0)
		rc = opimport->append ? read_files(opimport, &recorder->dir)
				      : replace_session(opimport);
	if (rc == 0)
		status_summarise(&cli->log, options->session_dir, &recorder->totals,
				 opdb_dir_size(&recorder->dir));
	return rc;
}

int main(int argc, const char **argv)
{
	struct opimport opimport = { 0 };
	int rc = collect_options_parse(&opimport.options, &description, argc, argv);

	if (rc == 0 && !opimport.options.done)
		rc = import(&opimport);
	recorder_close(&opimport.recorder);
	return collect_options_close(&opimport.options, rc);
}
