/* What the parts of ocount share. */
#ifndef UTILS_OCOUNT_H
#define UTILS_OCOUNT_H

#include "daemon/count.h"
#include "utils/cli.h"

struct ocount_options {
	struct cli cli;
	bool done; /* it was only asked for help or its version */
	struct opd_count_target target;
	int target_option; /* the letter of the one that chose it, or 0 */
	const char **command;
	struct opd_count_events events;
	bool separate_cpu, separate_thread, brief;
	uint64_t interval;     /* in ns; 0 for one count at the end */
	uint64_t nr_intervals; /* 0 for no limit */
	char *output_file;
};

int ocount_options_parse(struct ocount_options *options, int argc, const char **argv);
/* As cli_close(). */
int ocount_options_close(struct ocount_options *options, int result);

/* Writes the last read of @counts, which took @elapsed ns. */
void ocount_print(FILE *out, const struct ocount_options *options, const struct opd_counts *counts,
		  uint64_t elapsed);

#endif
