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

void op_cpu_type_free(struct op_cpu_type *cpu)
{
	op_entries_free(&cpu->entries);
}

static int list_names(struct op_pool *names)
{
	OP_AUTO(op_pool_free) struct op_pool known = { 0 };

	if (op_pfm_list_models(&known) < 0)
		return -ENOMEM;
	for (const struct model *model = models; model < models + OP_COUNT_OF(models); model++) {
		bool is_known = model->table;

		for (uint32_t id = 1; id < op_pool_count(&known); id++)
			is_known |= strcmp(op_pool_text(&known, id), model->pfm_pmu) == 0;
		if (is_known && op_pool_add(names, model->name) < 0)
			return -ENOMEM;
	}
	return op_pfm_list_models(names);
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
	if (model.name)
		return op_fail(err, ENOENT,
			       "the libpfm4 here lacks %s, as it has one architecture's models",
			       name);
	return op_fail(err, ENOENT, "there is no CPU type '%s'", name);
}
