#include "ibs.h"

#include "gather.h"
#include "options.h"

static int ibs_init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	int sources[IBS_NR_UNITS] = { -1, -1 };
	struct ibs_options options;
	struct ibs_cpu cpu;

	(void)state;
	if (ibs_options_parse(&options, host, args, err) < 0)
		return op_failure(err->code);
	ibs_cpu_identify(&cpu, host->fact(host, "cpuid"));
	return host->is_live(host) ? ibs_open_sources(&options, &cpu, host, sources, err) : 0;
}

static const struct opd_ext_event *ibs_describe(void *state, unsigned int counter)
{
	(void)state;
	return counter < ibs_nr_events ? &ibs_events[counter].about : NULL;
}

static const struct opd_ext_sfile_handlers sfile_handlers = {
	.size = sizeof(sfile_handlers),
	.find_counter_event = ibs_describe,
};

static const struct opd_ext_handlers handlers = {
	.size = sizeof(handlers),
	.ext_init = ibs_init,
	.ext_help = ibs_help,
	.ext_sfile = &sfile_handlers,
	.ext_views = ibs_views,
};

const struct opd_ext_options ibs_feature = {
	.size = sizeof(ibs_feature),
	.name = "ibs",
	.description = "AMD Instruction-Based Sampling of fetches and ops",
	.handlers = &handlers,
	.joint = "|",
};
