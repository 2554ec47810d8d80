#include "utils/report_cli.h"

int report_cli_keep(struct report_cli *line, const char **text, const char *value)
{
	struct cli *cli = &line->cli;

	if (!*value)
		return op_fail(&cli->err, EINVAL, "%s: the value is empty; see '%s%s%s --help'",
			       poptBadOption(cli->popt, 0), OP_COMMAND_PREFIX, cli->log.program,
			       OP_COMMAND_SUFFIX);
	if (pp_list_add(&line->arguments, value, &cli->err) < 0)
		return op_failure(cli->err.code);
	*text = line->arguments.at[line->arguments.count - 1];
	return 0;
}

static int take_option(struct report_cli *line, struct pp_spec *spec, int option, const char *value,
		       report_cli_fn *take)
{
	struct op_error *err = &line->cli.err;

	switch (option) {
	case OPT_SESSION_DIR:
		return report_cli_keep(line, &spec->session_dir, value);
	case OPT_SINCE:
		return pp_spec_add_time(spec, PP_TAG_SINCE, value, err);
	case OPT_UNTIL:
		return pp_spec_add_time(spec, PP_TAG_UNTIL, value, err);
	case 'p':
		return pp_list_split(&spec->image_path, value, err);
	case 'R':
		return report_cli_keep(line, &spec->root, value);
	case 'V':
		return op_parse_topics(value, &line->cli.log.topics, err);
	case 'v':
		line->version = true;
		return 0;
	default:
		return take(line, option, value);
	}
}

int report_cli_options(struct report_cli *line, const struct poptOption *table,
		       struct pp_spec *spec, report_cli_fn *take)
{
	for (;;) {
		OP_AUTO_FREE char *value = NULL;
		const int option = cli_next_option(&line->cli, table, &value);

		if (option <= 0)
			return option;
		if (take_option(line, spec, option, value, take) < 0)
			return op_failure(line->cli.err.code);
	}
}

int report_cli_spec(struct report_cli *line, struct pp_spec *spec)
{
	for (const char *word; (word = poptGetArg(line->cli.popt));)
		if (pp_spec_add(spec, word, &line->cli.err) < 0)
			return op_failure(line->cli.err.code);
	return 0;
}

int report_cli_close(struct report_cli *line, int result)
{
	pp_list_free(&line->arguments);
	return cli_close(&line->cli, result);
}
