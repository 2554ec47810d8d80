#include "libop/event_cpu.h"

#include <opscope/text.h>

#include "libop/event_pfm.h"
#include "libop/event_table.h"

/* libpfm4 is built with one architecture's models. Elsewhere this is what is known of an ARMv8. */
#define ARMV8 "arm/armv8-pmuv3"

static const struct model {
	const char *name, *pfm_pmu, *table;
} models[] = {
	{ "i386/p4", "netburst", NULL },
	{ "i386/p4-ht", "netburst", NULL },
	{ "i386/core_2", "core", NULL },
	{ "i386/core_i7", "nhm", NULL },
	{ "i386/nehalem", "nhm", NULL },
	{ "i386/westmere", "wsm", NULL },
	{ "i386/sandybridge", "snb", NULL },
	{ "i386/ivybridge", "ivb", NULL },
	{ "i386/haswell", "hsw", NULL },
	{ "i386/broadwell", "bdw", NULL },
	{ "i386/skylake", "skl", NULL },
	{ "i386/atom", "atom", NULL },
	{ "i386/silvermont", "slm", NULL },
	{ "i386/goldmont", "glm", NULL },
	{ "i386/knightslanding", "knl", NULL },
	{ "i386/athlon", "amd64_k7", NULL },
	{ "x86-64/hammer", "amd64_k8_revg", NULL },
	{ "x86-64/family10", "amd64_fam10h_istanbul", NULL },
	{ "x86-64/family11h", "amd64_fam11h_turion", NULL },
	{ "x86-64/family12h", "amd64_fam12h_llano", NULL },
	{ "x86-64/family14h", "amd64_fam14h_bobcat", NULL },
	{ "x86-64/family15h", "amd64_fam15h_interlagos", NULL },
	{ "arm/armv7-ca7", "arm_ac7", NULL },
	{ "arm/armv7-ca9", "arm_ac9", NULL },
	{ "arm/armv7-ca15", "arm_ac15", NULL },
	{ ARMV8, "", ARMV8 },
	{ "arm/armv8-ca53", "arm_ac53", ARMV8 },
	{ "arm/armv8-ca57", "arm_ac57", ARMV8 },
	{ "arm/armv8-xgene", "arm_xgene", ARMV8 },
	{ "arm/armv8-thunderx2", "arm_thunderx2", ARMV8 },
	{ "ppc64/power7", "power7", NULL },
	{ "ppc64/power8", "power8", NULL },
	{ "ppc64/power9", "power9", NULL },
};

/* libpfm4 tells apart more kinds than OProfile did. These are the beginnings of their names. */
static const struct {
	const char *name, *pfm_pmus;
} relatives[] = {
	{ "i386/nehalem", "nhm_" },	 { "i386/westmere", "wsm_" },
	{ "i386/sandybridge", "snb_" },	 { "i386/ivybridge", "ivb_" },
	{ "i386/haswell", "hsw_" },	 { "i386/broadwell", "bdw_" },
	{ "i386/skylake", "skx" },	 { "i386/skylake", "clx" },
	{ "x86-64/hammer", "amd64_k8" }, { "x86-64/family10", "amd64_fam10h" },
};

/* OProfile's table for a CPU that had none of its own. */
static const char *generic_type(void)
{
#if defined(__x86_64__) || defined(__i386__)
	return __builtin_cpu_is("amd") ? "x86-64/generic" : "i386/arch_perfmon";
#elif defined(__aarch64__)
	return ARMV8;
#else
	return NULL;
#endif
}

static const char *own_table_of(const char *pmu)
{
	for (size_t i = 0; i < OP_COUNT_OF(models); i++)
		if (strcmp(pmu, models[i].pfm_pmu) == 0 && op_event_table_is_own(models[i].name))
			return models[i].name;
	for (size_t i = 0; i < OP_COUNT_OF(relatives); i++)
		if (op_starts_with(pmu, relatives[i].pfm_pmus) &&
		    op_event_table_is_own(relatives[i].name))
			return relatives[i].name;
	return NULL;
}

int op_cpu_load_own_table(struct op_event_entries *entries, struct op_error *err)
{
	OP_AUTO(op_pool_free) struct op_pool pmus = { 0 };
	const char *table = NULL, *generic = generic_type();

	if (!op_event_tables_own_root())
		return 0;
	if (op_pfm_list_models(&pmus, true) < 0)
		return op_nomem(err);
	for (uint32_t id = 1; !table && id < op_pool_count(&pmus); id++)
		table = own_table_of(op_pool_text(&pmus, id));
	if (!table && generic && op_event_table_is_own(generic))
		table = generic;
	return table ? op_event_table_find(entries, table, err) : 0;
}

void op_cpu_type_free(struct op_cpu_type *cpu)
{
	op_entries_free(&cpu->entries);
}

static int list_names(struct op_pool *names)
{
	OP_AUTO(op_pool_free) struct op_pool known = { 0 };

	if (op_pfm_list_models(&known, false) < 0)
		return -ENOMEM;
	for (const struct model *model = models; model < models + OP_COUNT_OF(models); model++) {
		bool is_known = model->table;

		for (uint32_t id = 1; id < op_pool_count(&known); id++)
			is_known |= strcmp(op_pool_text(&known, id), model->pfm_pmu) == 0;
		if (is_known && op_pool_add(names, model->name) < 0)
			return -ENOMEM;
	}
	return op_event_tables_list_own(names) ?: op_pfm_list_models(names, false);
}

int op_cpu_types_print(FILE *out, struct op_error *err)
{
	OP_AUTO(op_pool_free) struct op_pool names = { 0 };

	if (list_names(&names) < 0)
		return op_nomem(err);
	for (uint32_t id = 1; id < op_pool_count(&names); id++)
		fprintf(out, "%s\n", op_pool_text(&names, id));
	return 0;
}

int op_cpu_type_load(struct op_cpu_type *cpu, const char *name, struct op_error *err)
{
	struct model model = { .pfm_pmu = name };
	const struct op_event_entries *entries = &cpu->entries;

	*cpu = (struct op_cpu_type){ .name = name };
	for (size_t i = 0; i < OP_COUNT_OF(models); i++)
		if (strcasecmp(name, models[i].name) == 0 ||
		    (name[0] && strcasecmp(name, models[i].pfm_pmu) == 0))
			model = models[i];
	if (op_event_table_find(&cpu->entries, name, err) < 0 ||
	    (!entries->list.count && op_pfm_load_model(&cpu->entries, model.pfm_pmu, err) < 0) ||
	    (!entries->list.count && model.table &&
	     op_event_table_find(&cpu->entries, model.table, err) < 0))
		return op_failure(err->code);
	if (entries->list.count)
		return 0;
	if (op_event_table_is_own(name))
		return op_fail(err, EINVAL, "%s/%s/events lists no event",
			       op_event_tables_own_root(), name);
	if (model.name)
		return op_fail(err, ENOENT,
			       "the libpfm4 here lacks %s, as it has one architecture's models",
			       name);
	return op_fail(err, ENOENT, "there is no CPU type '%s'", name);
}
