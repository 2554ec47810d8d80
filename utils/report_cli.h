/* What the command lines of opreport, opannotate, oparchive and opgprof share. */
#ifndef UTILS_REPORT_CLI_H
#define UTILS_REPORT_CLI_H

#include "libpp/options.h"
#include "utils/cli.h"

/* The values of shared options without a letter. Those with one are -p, -R, -V and -v. */
enum {
	OPT_SESSION_DIR = 256,
	OPT_SINCE,
	OPT_UNTIL,
	OPT_OWN, /* the first that a command may use */
};

struct report_cli {
	struct cli cli;
	struct pp_list arguments; /* which the options borrow */
	bool version;
};

/* Takes one of the command's own options. @value is NULL for a flag. */
typedef int report_cli_fn(struct report_cli *line, int option, const char *value);

/* Reads the options of @table, the shared ones into @spec. It leaves the operands. */
int report_cli_options(struct report_cli *line, const struct poptOption *table,
		       struct pp_spec *spec, report_cli_fn *take);

/* Reads the operands as a profile spec without braces. */
int report_cli_spec(struct report_cli *line, struct pp_spec *spec);

/* Points *text at a lasting copy of @value, which may not be empty. */
int report_cli_keep(struct report_cli *line, const char **text, const char *value);

/* As cli_close(). */
int report_cli_close(struct report_cli *line, int result);

#endif
