/*
 * A libpfm4 newer than its header, on an Intel CPU. The architectural PMU has a low number, and the
 * events CLOCKS and MISSES. The model's own has a number past the header's last, and CLOCKS alone.
 */
#include <perfmon/pfmlib_perf_event.h>
#include <string.h>

#define MODEL (PFM_PMU_MAX + 3)

static const struct {
	const char *name, *full_name;
	uint64_t code;
	int next;
} events[] = {
	{ "CLOCKS", "ix86arch::CLOCKS", 0x13c, 1 },
	{ "MISSES", "ix86arch::MISSES", 0x412e, -1 },
	{ "CLOCKS", "future::CLOCKS", 0x300, -1 },
};

pfm_err_t pfm_initialize(void)
{
	return PFM_SUCCESS;
}

const char *pfm_strerror(int code)
{
	return "no such event";
}

int pfm_find_event(const char *str)
{
	for (int i = 0; i < 3; i++)
		if (strcmp(str, events[i].full_name) == 0)
			return i;
	return PFM_ERR_NOTFOUND;
}

pfm_err_t pfm_get_pmu_info(pfm_pmu_t pmu, pfm_pmu_info_t *output)
{
	const int is_default = pmu == PFM_PMU_INTEL_X86_ARCH;

	if (!is_default && pmu != MODEL)
		return pmu > MODEL ? PFM_ERR_INVAL : PFM_ERR_NOTSUPP;
	output->name = output->desc = is_default ? "ix86arch" : "future";
	output->type = PFM_PMU_TYPE_CORE;
	output->nevents = is_default ? 2 : 1;
	output->first_event = is_default ? 0 : 2;
	output->is_present = 1;
	output->is_dfl = is_default;
	return PFM_SUCCESS;
}

int pfm_get_event_next(int idx)
{
	return events[idx].next;
}

pfm_err_t pfm_get_event_info(int idx, pfm_os_t os, pfm_event_info_t *output)
{
	output->name = events[idx].name;
	output->code = events[idx].code;
	return PFM_SUCCESS;
}

pfm_err_t pfm_get_event_attr_info(int eidx, int aidx, pfm_os_t os, pfm_event_attr_info_t *output)
{
	return PFM_ERR_INVAL;
}

pfm_err_t pfm_get_os_event_encoding(const char *str, int dfl_plm, pfm_os_t os, void *args)
{
	struct perf_event_attr *attr = ((pfm_perf_encode_arg_t *)args)->attr;
	const int index = pfm_find_event(str);

	if (index < 0)
		return index;
	attr->type = PERF_TYPE_RAW;
	attr->config = events[index].code;
	return PFM_SUCCESS;
}
