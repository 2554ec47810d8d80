#include "libop/event_pfm.h"

#include <perfmon/pfmlib_perf_event.h>

#include "libop/text.h"

static int load_masks(struct op_event_entries *entries, struct op_mask_set *masks,
		      const pfm_event_info_t *event)
{
	char defaults[OP_EVENT_NAME_SIZE] = "";

	masks->type = OP_MASK_BITS; /* libpfm4 refuses those that do not combine */
	for (int i = 0; i < event->nattrs; i++) {
		pfm_event_attr_info_t attr = { .size = sizeof(attr) };
		size_t size = strlen(defaults);

		if (pfm_get_event_attr_info(event->idx, i, PFM_OS_NONE, &attr) != PFM_SUCCESS ||
		    attr.type != PFM_ATTR_UMASK)
			continue;
		if (op_vec_push(&masks->list, (struct op_unit_mask){ attr.name, attr.desc ?: "",
								     .value = attr.code }) < 0)
			return -ENOMEM;
		if (attr.is_dfl)
			snprintf(defaults + size, sizeof(defaults) - size, "%s%s", size ? "+" : "",
				 attr.name);
	}
	masks->fallback = defaults[0] ? op_entries_keep(entries, defaults) : NULL;
	return defaults[0] && !masks->fallback ? -ENOMEM : 0;
}

static int load_pmu(struct op_event_entries *entries, const pfm_pmu_info_t *pmu)
{
	for (int index = pmu->first_event; index != -1; index = pfm_get_event_next(index)) {
		pfm_event_info_t info = { .size = sizeof(info) };

		if (pfm_get_event_info(index, PFM_OS_NONE, &info) != PFM_SUCCESS)
			continue;

		bool is_time = strstr(info.name, "CYCLE") || strstr(info.name, "CLK_UNHALTED");
		struct op_event_entry entry = {
			.name = info.name,
			.description = info.desc ?: "",
			.unit = is_time ? "cycles" : "events",
			.code = info.code,
			.minimum = 1,
			.pfm_pmu = pmu->name,
			.origin = pmu->desc,
		};

		if (load_masks(entries, &entry.masks, &info) < 0 ||
		    op_vec_push(&entries->list, entry) < 0) {
			op_vec_free(&entry.masks.list);
			return -ENOMEM;
		}
	}
	return 0;
}

int op_pfm_load(struct op_event_entries *entries, struct op_error *err)
{
	if (pfm_initialize() != PFM_SUCCESS)
		return 0;
	for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
		pfm_pmu_info_t pmu = { .size = sizeof(pmu) };

		/* The others, of caches and memory controllers, cannot say what code was running.
		 */
		if (pfm_get_pmu_info(id, &pmu) == PFM_SUCCESS && pmu.is_present &&
		    pmu.type == PFM_PMU_TYPE_CORE && load_pmu(entries, &pmu) < 0)
			return op_nomem(err);
	}
	return 0;
}

static void add_encoding(struct op_event *event, const struct perf_event_attr *attr)
{
	struct op_core_pmus cores;

	for (size_t i = 0; i < event->nr_encodings; i++)
		if (event->encodings[i].attr.type == attr->type)
			return;
	if (event->nr_encodings == OP_MAX_ENCODINGS)
		return;

	struct op_encoding *encoding = &event->encodings[event->nr_encodings++];

	encoding->attr.type = attr->type;
	encoding->attr.config = attr->config;
	encoding->attr.config1 = attr->config1;
	encoding->attr.config2 = attr->config2;
	op_pmu_find_cores(&cores);
	for (size_t i = 0; cores.count > 1 && i < cores.count; i++)
		if (cores.at[i].type == attr->type)
			op_copy_text(encoding->pmu, sizeof(encoding->pmu), cores.at[i].name);
}

int op_pfm_encode(struct op_event *event, const struct op_event_entry *entry,
		  const struct op_mask_choice *choice, struct op_error *err)
{
	struct perf_event_attr attr = { .size = sizeof(attr) };
	pfm_perf_encode_arg_t request = { .attr = &attr, .size = sizeof(request) };
	char text[OP_EVENT_SPEC_SIZE];

	snprintf(text, sizeof(text), "%s::%s%s%s", entry->pfm_pmu, entry->name,
		 choice->names[0] ? ":" : "", choice->names);
	for (char *plus = text; (plus = strchr(plus, '+'));)
		*plus = ':';

	int rc = pfm_get_os_event_encoding(text, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request);

	if (rc != PFM_SUCCESS)
		return op_fail(err, EINVAL,
			       "libpfm4 cannot encode %s: %s; 'ophelp' lists its masks", text,
			       pfm_strerror(rc));
	add_encoding(event, &attr);
	return 0;
}
