#include "utils/collect_options.h"

#include <opscope/text.h>

#include "daemon/launch.h"

#define HIDDEN POPT_ARGFLAG_DOC_HIDDEN

static const struct poptOption sampling_options[] = {
	{ "separate", 0, POPT_ARG_STRING, NULL, COLLECT_SEPARATE, COLLECT_SEPARATE_HELP, "LIST" },
	{ "system-wide", 0, POPT_ARG_NONE, NULL, COLLECT_SYSTEM_WIDE, "profile every process",
	  NULL },
	POPT_TABLEEND,
};

static const struct poptOption shared_options[] = {
	{ "ext-feature", 'x', POPT_ARG_STRING, NULL, COLLECT_SETTING(features), NULL, NULL },
	{ "feature-handler", 0, POPT_ARG_STRING | HIDDEN, NULL, COLLECT_SETTING(features), NULL,
	  NULL },
	{ "ext-opt", 0, POPT_ARG_STRING | HIDDEN, NULL, COLLECT_SETTING(features), NULL, NULL },
	{ "ext-val", 0, POPT_ARG_STRING | HIDDEN, NULL, COLLECT_EXT_VAL, NULL, NULL },
	{ "ext-path", 0, POPT_ARG_STRING, NULL, COLLECT_SETTING(ext_path), NULL, NULL },
	{ "list-ext-opt", 0, POPT_ARG_NONE, NULL, COLLECT_LIST_FEATURES,
	  "list the extended features", NULL },
	{ "list-feature", 0, POPT_ARG_NONE | HIDDEN, NULL, COLLECT_LIST_FEATURES, NULL, NULL },
	{ "ext-help", 0, POPT_ARG_STRING, NULL, COLLECT_FEATURE_HELP,
	  "explain a feature and its arguments", "NAME" },
	{ "feature-help", 0, POPT_ARG_STRING | HIDDEN, NULL, COLLECT_FEATURE_HELP, NULL, NULL },
	{ "verbose", 'V', POPT_ARG_STRING, NULL, COLLECT_VERBOSE,
	  "log more on: all, sfile, arcs, samples, module, misc, ext", "LIST" },
	{ "version", 'v', POPT_ARG_NONE, NULL, COLLECT_VERSION, "print the version", NULL },
	{ "help", '?', POPT_ARG_NONE, NULL, COLLECT_HELP, "print this help", NULL },
	{ "usage", 0, POPT_ARG_NONE, NULL, COLLECT_USAGE, "print the options in brief", NULL },
	POPT_TABLEEND,
};

static const char *const obsolete_reasons[] = {
	[OBSOLETE_VMLINUX - COLLECT_OBSOLETE] = "the kernel's names are kept while sampling",
	[OBSOLETE_BUFFER - COLLECT_OBSOLETE] = "each CPU has its own buffer; see --cpu-buffer-size",
	[OBSOLETE_XEN - COLLECT_OBSOLETE] = "the kernel no longer profiles Xen",
	[OBSOLETE_S390 - COLLECT_OBSOLETE] = "the kernel sizes the s390 sampler's buffers",
	[OBSOLETE_LAZY - COLLECT_OBSOLETE] = "samples are counted as they arrive",
};

static const struct op_setting *setting_of(int val)
{
	return val >= COLLECT_SETTINGS ? op_setting_at((size_t)(val - COLLECT_SETTINGS)) : NULL;
}

static bool is_listed(const struct collect_options *options, const struct poptOption *option)
{
	op_vec_each(listed, &options->table)
		if (strcmp(listed->longName, option->longName) == 0)
			return true;
	return false;
}

static int add_option(struct collect_options *options, struct poptOption option)
{
	const struct op_setting *row = setting_of(option.val);

	if (is_listed(options, &option))
		return 0;
	if (row && !option.descrip) {
		option.descrip = row->help;
		if ((option.argInfo & POPT_ARG_MASK) != POPT_ARG_NONE)
			option.argDescrip = row->argument;
	}
	return op_vec_push(&options->table, option);
}

static int add_options(struct collect_options *options, const struct poptOption *option)
{
	int rc = 0;

	for (; rc == 0 && option->longName; option++)
		rc = add_option(options, *option);
	return rc;
}

static int add_setting(struct collect_options *options, const struct collect_command *command,
		       const struct op_setting *row)
{
	struct poptOption option = { .longName = row->option,
				     .argInfo = POPT_ARG_STRING,
				     .val = COLLECT_SETTINGS + (int)row->offset };

	if (!row->option || (row->is_daemons && command->runs_command))
		return 0;
	/* popt would take the command for an optional argument. */
	if (row->implied)
		option.argInfo = command->runs_command ? POPT_ARG_NONE
						       : POPT_ARG_STRING | POPT_ARGFLAG_OPTIONAL;
	for (const struct poptOption *shared = shared_options; shared->longName; shared++)
		if (shared->val == option.val)
			return 0;
	return add_option(options, option);
}

static int build_table(struct collect_options *options, const struct collect_command *command)
{
	int rc = add_options(options, command->options);

	if (!command->takes_files) {
		for (const struct op_setting *row = op_setting_table; row->key; row++)
			rc = rc ?: add_setting(options, command, row);
		rc = rc ?: add_options(options, sampling_options);
	}
	rc = rc ?: add_options(options, shared_options);
	return rc ?: op_vec_push(&options->table, (struct poptOption)POPT_TABLEEND);
}

int collect_options_set(struct collect_options *options, const struct op_setting *row,
			const char *value)
{
	if (op_settings_set(&options->settings, row, value, &options->cli.err) < 0)
		return op_fail_within(&options->cli.err, "--%s", row->option);
	return 0;
}

/* The folders of a repeated --ext-path add up. */
static int add_ext_path(struct collect_options *options, const char *path)
{
	const char *before = options->settings.ext_path;
	OP_AUTO_FREE char *joined = NULL;

	if (asprintf(&joined, "%s%s%s", before ?: "", before ? ":" : "", path) < 0) {
		joined = NULL;
		return op_nomem(&options->cli.err);
	}
	return collect_options_set(options, OP_SETTING(ext_path), joined);
}

static int take_setting(struct collect_options *options, const struct op_setting *row,
			const char *argument)
{
	const char *value = argument ?: row->implied;
	int rc = row == OP_SETTING(ext_path) ? add_ext_path(options, value)
					     : collect_options_set(options, row, value);

	/* An unset shell variable must not widen the target to the whole system. */
	if (rc == 0 && (row == OP_SETTING(pid) || row == OP_SETTING(cgroup)) &&
	    op_settings_is_default(&options->settings, row))
		return op_fail(&options->cli.err, EINVAL,
			       "--%s=%s names no target; to profile everything, give --system-wide",
			       row->option, value);
	return rc;
}

/* "--ext-opt NAME --ext-val ARGS" is "--ext-feature=NAME:ARGS". */
static int take_ext_val(struct collect_options *options, const char *args)
{
	struct op_strings *features = &options->settings.features;
	OP_AUTO_FREE char *spec = NULL;

	if (!features->count || strchr(features->at[features->count - 1], ':'))
		return op_fail(&options->cli.err, EINVAL,
			       "--ext-val=%s must follow its own --ext-opt=NAME", args);

	OP_AUTO_FREE char *name = features->at[--features->count];

	if (asprintf(&spec, "%s:%s", name, args) < 0) {
		spec = NULL;
		return op_nomem(&options->cli.err);
	}
	return collect_options_set(options, OP_SETTING(features), spec);
}

static bool is_word(const char *list, size_t size, const char *word)
{
	return size == strlen(word) && strncasecmp(list, word, size) == 0;
}

static int take_separate(struct collect_options *options, const char *list)
{
	bool thread = false, cpu = false;

	while (*(list += strspn(list, ", "))) {
		size_t size = strcspn(list, ", ");
		bool all = is_word(list, size, "all");
		bool by_thread = all || is_word(list, size, "thread");
		bool by_cpu = all || is_word(list, size, "cpu");

		/* Libraries and the kernel are always kept apart by application. */
		if (!by_thread && !by_cpu && !is_word(list, size, "none") &&
		    !is_word(list, size, "lib") && !is_word(list, size, "library") &&
		    !is_word(list, size, "kernel"))
			return op_fail(
				&options->cli.err, EINVAL,
				"--separate: '%.*s' is none of none, library, kernel, thread, "
				"cpu and all",
				(int)size, list);
		if (is_word(list, size, "none"))
			op_notice(&options->cli.log, COLLECT_ALWAYS_APART);
		thread |= by_thread;
		cpu |= by_cpu;
		list += size;
	}
	return collect_options_set(options, OP_SETTING(separate_thread), thread ? "1" : "0")
		       ?: collect_options_set(options, OP_SETTING(separate_cpu), cpu ? "1" : "0");
}

static int keep(struct collect_options *options, char **place, const char *text)
{
	free(*place);
	*place = strdup(text);
	return *place ? 0 : op_nomem(&options->cli.err);
}

static int take_verbose(struct collect_options *options, const char *topics)
{
	return op_parse_topics(topics, &options->cli.log.topics, &options->cli.err)
		       ?: keep(options, &options->verbose, topics);
}

static int take_obsolete(struct collect_options *options, int val, const char *argument)
{
	const struct poptOption *option = options->table.at;
	unsigned int reason =
		(unsigned int)(val - COLLECT_OBSOLETE) % OP_COUNT_OF(obsolete_reasons);

	while (option->val != val)
		option++;
	op_notice(&options->cli.log, "ignoring --%s: %s", option->longName,
		  obsolete_reasons[reason]);
	options->has_obsolete = true;
	if (!op_ends_with(option->longName, "vmlinux"))
		return 0;
	return op_settings_set(&options->settings, OP_SETTING(vmlinux), argument ?: "",
			       &options->cli.err);
}

static bool is_obsolete(int val)
{
	return val >= COLLECT_OBSOLETE && val < COLLECT_SETTINGS;
}

/* Gives each obsolete option a value of its own that still tells its reason. */
static void number_obsolete(struct collect_options *options)
{
	for (size_t i = 0; i < options->table.count; i++)
		if (is_obsolete(options->table.at[i].val))
			options->table.at[i].val += (int)(i * OP_COUNT_OF(obsolete_reasons));
}

static int take_shared(struct collect_options *options, int val, const char *argument)
{
	struct cli *cli = &options->cli;

	options->done = val == COLLECT_VERSION || val == COLLECT_HELP || val == COLLECT_USAGE;
	switch (val) {
	case COLLECT_SESSION_DIR:
		if (!*argument)
			return op_fail(&cli->err, EINVAL, "--session-dir is empty; name a folder");
		return keep(options, &options->session_dir, argument);
	case COLLECT_SYSTEM_WIDE:
		options->system_wide = true;
		return 0;
	case COLLECT_SEPARATE:
		return take_separate(options, argument);
	case COLLECT_VERBOSE:
		return take_verbose(options, argument ?: "all");
	case COLLECT_VERSION:
		cli_print_version(cli);
		return 0;
	case COLLECT_HELP:
		poptPrintHelp(cli->popt, stdout, 0);
		return 0;
	case COLLECT_USAGE:
		poptPrintUsage(cli->popt, stdout, 0);
		return 0;
	case COLLECT_EXT_VAL:
		return take_ext_val(options, argument);
	case COLLECT_LIST_FEATURES:
		options->list_features = true;
		return 0;
	case COLLECT_FEATURE_HELP:
		return keep(options, &options->feature_help, argument);
	default:
		return is_obsolete(val) ? take_obsolete(options, val, argument)
					: take_setting(options, setting_of(val), argument);
	}
}

static void list_features(struct cli *cli)
{
	op_features_load_all(&cli->features, &cli->log);
	op_vec_each(feature, &cli->features.loaded)
		printf("%-12s %s\n", (*feature)->name, (*feature)->description ?: "");
	if (!cli->features.loaded.count)
		op_notice(&cli->log, "no features are installed; --ext-path finds plug-ins");
}

static int explain_feature(struct cli *cli, const char *name)
{
	const struct op_feature *feature;
	int rc = op_features_find(&cli->features, name, &feature, &cli->err);

	if (rc < 0)
		return rc;
	printf("%s: %s\n", feature->name, feature->description ?: "");
	if (feature->handlers.ext_help)
		feature->handlers.ext_help(stdout);
	return 0;
}

/* These wait for the last option, since --ext-path may come after them. */
static int answer_on_features(struct collect_options *options)
{
	options->done = true;
	options->cli.features.path = options->settings.ext_path;
	if (options->list_features)
		list_features(&options->cli);
	return options->feature_help ? explain_feature(&options->cli, options->feature_help) : 0;
}

static int refuse_operand(struct collect_options *options, const char *word)
{
	struct cli *cli = &options->cli;

	op_vec_each(option, &options->table)
		if (option->longName && strcmp(option->longName, word) == 0)
			return op_fail(&cli->err, EINVAL, "'%s' is not an option; write --%s", word,
				       word);
	return op_fail(&cli->err, EINVAL, "'%s' is not an option; see '%s --help'", word,
		       cli->log.program);
}

static int check_target(struct collect_options *options)
{
	const struct op_settings *settings = &options->settings;

	if (options->system_wide + !!settings->pid + !!settings->cgroup > 1)
		return op_fail(&options->cli.err, EINVAL,
			       "give only one of --pid, --cgroup and --system-wide");
	return options->system_wide ? collect_options_set(options, OP_SETTING(pid), "0") : 0;
}

int collect_options_parse(struct collect_options *options, const struct collect_command *command,
			  int argc, const char **argv)
{
	struct cli *cli = &options->cli;

	opd_reserve_standard_fds();
	*options = (struct collect_options){ 0 };

	int rc = build_table(options, command);

	number_obsolete(options);
	cli_open(cli, command->name, argc, argv, rc < 0 ? shared_options : options->table.at,
		 command->synopsis, command->runs_command ? POPT_CONTEXT_POSIXMEHARDER : 0);
	cli->foreign = command->foreign;
	if (rc < 0)
		return op_nomem(&cli->err);
	while (rc == 0 && !options->done) {
		OP_AUTO_FREE char *argument = NULL;
		int val = cli_next_option(cli, options->table.at, &argument);

		if (val == 0)
			break;
		if (val < 0)
			return val;
		rc = val < COLLECT_SHARED ? command->handle(options, val, argument)
					  : take_shared(options, val, argument);
	}
	if (rc < 0 || options->done)
		return rc;
	if (options->list_features || options->feature_help)
		return answer_on_features(options);
	options->operands = poptGetArgs(cli->popt);
	if (options->operands && !command->runs_command && !command->takes_files)
		return refuse_operand(options, options->operands[0]);
	/* Nobody says how to find stacks without wanting them. */
	if (command->runs_command && !options->settings.callgraph &&
	    (op_settings_given(&options->settings, OP_SETTING(unwind)) ||
	     options->settings.stack_size))
		options->settings.callgraph = OP_MAX_CALLGRAPH;
	return check_target(options);
}

int collect_options_close(struct collect_options *options, int result)
{
	int status = cli_close(&options->cli, result);

	op_settings_free(&options->settings);
	op_vec_free(&options->table);
	free(options->session_dir);
	free(options->verbose);
	free(options->feature_help);
	return status;
}
