#include "utils/cli.h"

#include <sys/resource.h>

#include <opscope/text.h>

#include "ext/builtin.h"
#include "libop/shortage.h"

void cli_open(struct cli *cli, const char *program, int argc, const char **argv,
	      const struct poptOption *options, const char *synopsis, unsigned int flags)
{
	op_shortage_is_fatal(program);
	*cli = (struct cli){
		.log = { .program = program, .terminal = stderr },
		.features.builtins = ext_opt_table,
		.popt = poptGetContext(program, argc, argv, options, flags | POPT_CONTEXT_NO_EXEC),
	};
	poptSetOtherOptionHelp(cli->popt, synopsis);
}

static void offer_options(struct op_nearest *nearest, const struct poptOption *option)
{
	for (; option->longName || option->shortName || option->arg; option++) {
		if ((option->argInfo & POPT_ARG_MASK) == POPT_ARG_INCLUDE_TABLE)
			offer_options(nearest, option->arg);
		else if (option->longName)
			op_nearest_offer(nearest, option->longName);
	}
}

/* @given is the argument as typed, and @word the same without dashes and value. */
static const char *advice_on(const struct cli *cli, const char *given, const char *word)
{
	/* In a cluster or before a value, as in -lg and -F99; more letters are a long option. */
	size_t letters = strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
	bool is_short = given[1] != '-' && letters <= 3;

	for (const struct cli_foreign *option = cli->foreign; option && option->name; option++)
		if (is_short ? memchr(word, option->letter, letters) != NULL
			     : strcmp(word, option->name) == 0)
			return option->advice;
	return NULL;
}

int cli_next_option(struct cli *cli, const struct poptOption *options, char **argument)
{
	int val = poptGetNextOpt(cli->popt);

	*argument = val > 0 ? poptGetOptArg(cli->popt) : NULL;
	if (val >= -1)
		return OP_MAX(val, 0);

	const char *bad = poptBadOption(cli->popt, POPT_BADOPTION_NOALIAS);
	char word[64];
	struct op_nearest nearest = { .word = word };

	op_copy_text(word, sizeof(word), bad + strspn(bad, "-"));
	word[strcspn(word, "=")] = '\0';
	if (val == POPT_ERROR_BADOPT) {
		const char *advice = advice_on(cli, bad, word);

		if (advice)
			return op_fail(&cli->err, EINVAL, "%s: %s", bad, advice);
		offer_options(&nearest, options);
	}
	if (nearest.best[0])
		return op_fail(&cli->err, EINVAL, "%s: %s; did you mean --%s?", bad,
			       poptStrerror(val), nearest.best);
	return op_fail(&cli->err, EINVAL, "%s: %s; see '%s%s%s --help'", bad, poptStrerror(val),
		       OP_COMMAND_PREFIX, cli->log.program, OP_COMMAND_SUFFIX);
}

const char *cli_option_name(const struct poptOption *options, int val)
{
	while (options->val != val)
		options++;
	return options->longName;
}

void cli_print_version(const struct cli *cli)
{
	printf("%s: %s\n", cli->log.program, PACKAGE_STRING);
}

/* Any call may be the one that runs out of descriptors, so the limit is named here, once. */
static void print_error(const struct cli *cli)
{
	struct rlimit limit;

	if (cli->err.code == EMFILE && !strstr(cli->err.text, "RLIMIT_NOFILE") &&
	    getrlimit(RLIMIT_NOFILE, &limit) == 0)
		op_notice(&cli->log, "%s; RLIMIT_NOFILE is %ju, raise it with 'ulimit -n'",
			  cli->err.text, (uintmax_t)limit.rlim_cur);
	else
		op_notice(&cli->log, "%s", cli->err.text);
}

int cli_close(struct cli *cli, int result)
{
	op_shortage_is_survived();
	if ((fflush(stdout) != 0 || ferror(stdout)) && result >= 0)
		result = op_fail_errno(&cli->err, "cannot write to standard output");
	if (result < 0)
		print_error(cli);
	op_features_free(&cli->features);
	poptFreeContext(cli->popt);
	return result < 0 ? EXIT_FAILURE : result;
}
