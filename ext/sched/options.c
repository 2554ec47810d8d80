#include "options.h"

#include <strings.h>

#include <opscope/text.h>

#include "tables.h"

int sched_options_parse(struct sched_options *options, const char *args, struct op_error *err)
{
	OP_AUTO_FREE char *copy = strdup(args);

	*options = (struct sched_options){ .keeps_swaps = true };
	if (!copy)
		return op_nomem(err);
	for (char *rest = copy; rest;) {
		const char *word = op_trim(strsep(&rest, ",:"));

		if (strcasecmp(word, SCHED_LEVEL_SWITCHES) == 0)
			options->level = SCHED_SWITCHES_ONLY;
		else if (strcasecmp(word, SCHED_LEVEL_TRACEPOINTS) == 0)
			options->level = SCHED_NEEDS_TRACEPOINTS;
		else if (strcasecmp(word, "summary") == 0)
			options->keeps_swaps = false;
		else if (strcasecmp(word, "sites") == 0)
			options->wants_sites = true;
		else if (*word)
			return op_fail(err, EINVAL,
				       "there is no argument '%.40s'; write "
				       "sched[:switches|tracepoints][,sites][,summary]",
				       word);
	}
	return 0;
}

void sched_help(FILE *out)
{
	fputs("Arguments: sched[:switches|tracepoints][,sites][,summary]\n"
	      "  switches     use switch records alone, as an ordinary user must\n"
	      "  tracepoints  fail without tracepoints, which add wake-ups, queues and reasons\n"
	      "  sites        name the kernel function of every wait, as --callgraph does\n"
	      "  summary      keep no row for each swap, so that a busy machine stores little\n\n"
	      "Events, which have stacks with --callgraph:\n",
	      out);
	for (size_t i = 0; i < SCHED_NR_COUNTERS; i++)
		fprintf(out, "  %-14s %s\n", sched_events[i].name, sched_events[i].description);
	fputs("\n'opreport --view=help' lists the views.\n\n"
	      "  operf -g -x sched ./server\n"
	      "  opreport --view=blocking\n"
	      "  opreport --format=folded event:" SCHED_WALL_EVENT "\n",
	      out);
}
