/* What every command does alike: options, --version, and the last line before failing. */
#ifndef UTILS_CLI_H
#define UTILS_CLI_H

#include <popt.h>

#include "libop/feature.h"
#include "libop/log.h"

/* Rows of an option table. */
#define FLAG(name, letter, help)                                      \
	{                                                             \
		name, letter, POPT_ARG_NONE, NULL, letter, help, NULL \
	}
#define VALUE(name, letter, what, help)                                 \
	{                                                               \
		name, letter, POPT_ARG_STRING, NULL, letter, help, what \
	}
#define LONG(name, val, what, help)                             \
	{                                                       \
		name, 0, POPT_ARG_STRING, NULL, val, help, what \
	}
#define LONG_FLAG(name, val, help)                            \
	{                                                     \
		name, 0, POPT_ARG_NONE, NULL, val, help, NULL \
	}

/* An option that users bring from perf or OProfile, which is no typo for one of ours. */
struct cli_foreign {
	const char *name;
	char letter;
	const char *advice;
};

struct cli {
	struct op_log log;	     /* to standard error */
	struct op_features features; /* the built-ins; set its path from --ext-path */
	struct op_error err;
	poptContext popt;
	const struct cli_foreign *foreign; /* optional; ends with an empty one */
};

/*
 * @synopsis follows the command's name in --help. @flags are popt's. From here on, a lack of memory
 * ends the command: see libop/shortage.h.
 */
void cli_open(struct cli *cli, const char *program, int argc, const char **argv,
	      const struct poptOption *options, const char *synopsis, unsigned int flags);

/*
 * Gives the next option's val, 0 after the last, or fails, suggesting the nearest option.
 * *argument, if the option has one, is the caller's to free.
 */
int cli_next_option(struct cli *cli, const struct poptOption *options, char **argument);

/* The long name of the option with @val, which @options itself must have. */
const char *cli_option_name(const struct poptOption *options, int val);

void cli_print_version(const struct cli *cli);

/*
 * Releases everything and gives the exit status: @result itself, or 1 after printing @cli->err if
 * @result is negative or standard output could not be written.
 */
int cli_close(struct cli *cli, int result);

#endif
