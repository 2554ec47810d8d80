#include "libop/event_pfm.h"

#include <dlfcn.h>
#include <perfmon/pfmlib_perf_event.h>

#include <opscope/text.h>

#include "libop/event_kernel.h"

/*
 * Linked in the usual way, the library would cost every command 2 MB and a millisecond to relocate
 * its tables. So it is loaded when first needed, and stays, since entries point into it.
 */
#define LIBPFM "libpfm.so.4"

struct libpfm {
	__typeof__(pfm_initialize) *initialize;
	__typeof__(pfm_strerror) *strerror;
	__typeof__(pfm_find_event) *find_event;
	__typeof__(pfm_get_pmu_info) *get_pmu_info;
	__typeof__(pfm_get_event_next) *get_event_next;
	__typeof__(pfm_get_event_info) *get_event_info;
	__typeof__(pfm_get_event_attr_info) *get_event_attr_info;
	__typeof__(pfm_get_os_event_encoding) *get_os_event_encoding;
};

static bool open_libpfm(struct libpfm *pfm)
{
	void *library = dlopen(LIBPFM, RTLD_LAZY | RTLD_LOCAL);

#define FIND(function) (pfm->function = dlsym(library, "pfm_" #function))
	return library && FIND(initialize) && FIND(strerror) && FIND(find_event) &&
	       FIND(get_pmu_info) && FIND(get_event_next) && FIND(get_event_info) &&
	       FIND(get_event_attr_info) && FIND(get_os_event_encoding) &&
	       pfm->initialize() == PFM_SUCCESS;
#undef FIND
}

static int load_masks(const struct libpfm *pfm, struct op_event_entries *entries,
		      struct op_mask_set *masks, const pfm_event_info_t *event)
{
	char defaults[OP_EVENT_NAME_SIZE] = "";

	masks->type = OP_MASK_BITS; /* libpfm4 refuses those that do not combine */
	for (int i = 0; i < event->nattrs; i++) {
		pfm_event_attr_info_t attr = { .size = sizeof(attr) };
		size_t size = strlen(defaults);

		if (pfm->get_event_attr_info(event->idx, i, PFM_OS_NONE, &attr) != PFM_SUCCESS ||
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

/*
 * An event that is another's second name takes that one's masks, but does not list them. One that
 * leads on to a third event, or to a mask, takes none.
 */
static void follow_equivalence(const struct libpfm *pfm, pfm_event_info_t *info,
			       const pfm_pmu_info_t *pmu)
{
	pfm_event_info_t other = { .size = sizeof(other) };
	char name[OP_EVENT_SPEC_SIZE];

	if (!info->equiv || strchr(info->equiv, ':'))
		return;
	snprintf(name, sizeof(name), "%s::%s", pmu->name, info->equiv);
	if (pfm->get_event_info(pfm->find_event(name), PFM_OS_NONE, &other) == PFM_SUCCESS &&
	    strcasecmp(other.name, info->equiv) == 0)
		*info = other;
}

static bool has_entry(const struct op_event_entries *entries, const char *name)
{
	op_vec_each(entry, &entries->list)
		if (entry->pfm_pmu && strcasecmp(entry->name, name) == 0)
			return true;
	return false;
}

static int load_pmu(const struct libpfm *pfm, struct op_event_entries *entries,
		    const pfm_pmu_info_t *pmu)
{
	for (int index = pmu->first_event; index != -1; index = pfm->get_event_next(index)) {
		pfm_event_info_t info = { .size = sizeof(info) };

		if (pfm->get_event_info(index, PFM_OS_NONE, &info) != PFM_SUCCESS ||
		    (pmu->is_dfl && has_entry(entries, info.name)))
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

		follow_equivalence(pfm, &info, pmu);
		if (load_masks(pfm, entries, &entry.masks, &info) < 0 ||
		    op_vec_push(&entries->list, entry) < 0) {
			op_vec_free(&entry.masks.list);
			return -ENOMEM;
		}
	}
	return 0;
}

/*
 * Gives the first core PMU from number *next on. The others, of caches and memory controllers,
 * cannot say what code was running. The library may know more than its header did, so it tells the
 * end.
 */
static bool next_core_pmu(const struct libpfm *pfm, unsigned int *next, pfm_pmu_info_t *pmu)
{
	for (int rc = PFM_SUCCESS; rc == PFM_SUCCESS || rc == PFM_ERR_NOTSUPP;) {
		*pmu = (pfm_pmu_info_t){ .size = sizeof(*pmu) };
		rc = pfm->get_pmu_info((pfm_pmu_t)(*next)++, pmu);
		if (rc == PFM_SUCCESS && pmu->type == PFM_PMU_TYPE_CORE && pmu->nevents > 0)
			return true;
	}
	return false;
}

static int load(struct op_event_entries *entries, const char *model, struct op_error *err)
{
	struct libpfm pfm;
	pfm_pmu_info_t pmu;

	if (!open_libpfm(&pfm))
		return 0;
	/* An architecture's default PMU only fills in what the model's own lacks. */
	for (int is_default = 0; is_default <= 1; is_default++)
		for (unsigned int next = 0; next_core_pmu(&pfm, &next, &pmu);)
			if (pmu.is_dfl == is_default &&
			    (model ? strcasecmp(pmu.name, model) == 0 : pmu.is_present) &&
			    load_pmu(&pfm, entries, &pmu) < 0)
				return op_nomem(err);
	return 0;
}

int op_pfm_load(struct op_event_entries *entries, struct op_error *err)
{
	return load(entries, NULL, err);
}

int op_pfm_load_model(struct op_event_entries *entries, const char *model, struct op_error *err)
{
	/* The library has no call for this, and reads the variable once. */
	if (setenv("LIBPFM_ENCODE_INACTIVE", "1", 1) < 0)
		return op_nomem(err);
	return load(entries, model, err);
}

int op_pfm_list_models(struct op_pool *names, bool only_present)
{
	struct libpfm pfm;
	pfm_pmu_info_t pmu;

	if (!open_libpfm(&pfm))
		return 0;
	for (unsigned int next = 0; next_core_pmu(&pfm, &next, &pmu);)
		if ((pmu.is_present || !only_present) && op_pool_add(names, pmu.name) < 0)
			return -ENOMEM;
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

/* libpfm4 gives ARM's events, and Intel's architectural ones, no kind of core. */
static bool suits_every_core(const struct op_event_entry *entry)
{
	return op_starts_with(entry->pfm_pmu, "arm_") || strcmp(entry->pfm_pmu, "ix86arch") == 0;
}

int op_pfm_encode(struct op_event *event, const struct op_event_entry *entry,
		  const struct op_mask_choice *choice, struct op_error *err)
{
	struct perf_event_attr attr = { .size = sizeof(attr) };
	pfm_perf_encode_arg_t request = { .attr = &attr, .size = sizeof(request) };
	/* Not all that libpfm4 marks as defaults go together, so it is left to pick them. */
	const char *masks = choice->by_default ? "" : choice->names;
	char text[2 * OP_EVENT_SPEC_SIZE];
	struct libpfm pfm;

	if (!open_libpfm(&pfm))
		return op_fail(err, ENOENT, "cannot load " LIBPFM "; install libpfm4");
	snprintf(text, sizeof(text), "%s::%s%s%s%s", entry->pfm_pmu, entry->name,
		 masks[0] ? ":" : "", masks, choice->modifiers);
	for (char *plus = text; (plus = strchr(plus, '+'));)
		*plus = ':';

	int rc = pfm.get_os_event_encoding(text, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request);

	if (rc != PFM_SUCCESS)
		return op_fail(err, EINVAL,
			       "libpfm4 cannot encode %s: %s; 'ophelp' lists its masks", text,
			       pfm.strerror(rc));
	if (attr.exclude_user || attr.exclude_kernel)
		return op_fail(err, EINVAL, "in place of libpfm4's u= and k=, write :u or :k");
	if (attr.exclude_host)
		return op_fail(err, EINVAL, "guests cannot be counted alone; drop libpfm4's mg=");
	if (attr.type == PERF_TYPE_RAW && suits_every_core(entry))
		op_kernel_encode(event, PERF_TYPE_RAW, attr.config);
	else
		add_encoding(event, &attr);
	return 0;
}
