/* optop's command line. */
#ifndef UTILS_TOP_OPTIONS_H
#define UTILS_TOP_OPTIONS_H

#include <limits.h>

#include "libpp/list.h"
#include "utils/cli.h"

struct top_options {
	struct cli cli;
	bool done; /* --help or the like has been answered */

	char dir[PATH_MAX];	    /* the daemon's, or "" for a collector of our own */
	struct pp_list operf;	    /* the arguments of that one */
	const char *operf_option;   /* one that was given for it, or NULL */
	char target[PATH_MAX + 16]; /* for the title */

	uint64_t window, interval;
	char event[256], filter[128];
	bool symbols, batch;
	uint64_t frames; /* 0 for no end */
	uint64_t limit;
};

/* Close @options even after a failure, whose error is in its cli. */
int top_options_parse(struct top_options *options, int argc, const char **argv);
/* As cli_close(). */
int top_options_close(struct top_options *options, int result);

#endif
