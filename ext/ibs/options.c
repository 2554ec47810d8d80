#include "options.h"

int ibs_options_parse(struct ibs_options *options, struct opd_host *host, const char *args,
		      struct op_error *err)
{
	const struct ibs_unit_options all = { .is_on = true, .wants_all = true };

	if (*args || host->request(host, 0))
		return op_fail(err, EINVAL, "it takes no arguments");
	*options = (struct ibs_options){ .units = { all, all } };
	return 0;
}

int ibs_open_sources(struct ibs_options *options, struct ibs_cpu *cpu, struct opd_host *host,
		     int sources[IBS_NR_UNITS], struct op_error *err)
{
	(void)options, (void)cpu, (void)host, (void)sources;
	return op_fail(err, ENOTSUP, "it only reads recordings");
}

void ibs_help(FILE *out)
{
	fputs("Derives events from AMD Instruction-Based Sampling.\n", out);
}
