#include "cpu.h"

#include <opscope/text.h>

#define BASIC (IBS_HAS_ICACHE_MISS | IBS_HAS_MAB_HIT | IBS_HAS_L2_DTLB | IBS_HAS_1G_PAGES)
#define COMMON (BASIC | IBS_HAS_DATA_SOURCE)
#define EARLY (COMMON | IBS_HAS_RESYNC | IBS_HAS_FORWARDING)
#define CONFLICTS (IBS_HAS_LOAD_CONFLICT | IBS_HAS_STORE_CONFLICT)
#define COHERENT (IBS_HAS_NODES | IBS_HAS_HITM)
#define WIDE (COMMON | IBS_HAS_MISS_DETAIL)
#define LATE (WIDE | COHERENT | IBS_HAS_FETCH_L2_MISS | IBS_HAS_MICROCODE)

static const struct generation {
	const char *name;
	uint32_t caps, traits;
} generations[] = {
	[IBS_UNKNOWN_CPU] = { "an unknown CPU", 0x7, BASIC },
	[IBS_K10] = { "K10", 0x1f, EARLY | CONFLICTS | COHERENT | IBS_HAS_L3_SOURCE },
	[IBS_LLANO] = { "Llano", 0xff, EARLY | CONFLICTS },
	[IBS_BOBCAT] = { "Bobcat", 0xff, EARLY & ~IBS_HAS_1G_PAGES },
	[IBS_BULLDOZER] = { "Bulldozer", 0xff,
			    EARLY | IBS_HAS_LOAD_CONFLICT | COHERENT | IBS_HAS_L3_SOURCE },
	[IBS_PILEDRIVER] = { "Piledriver", 0xff, COMMON | COHERENT },
	[IBS_STEAMROLLER] = { "Steamroller", 0x1ff, WIDE | COHERENT },
	[IBS_EXCAVATOR] = { "Excavator", 0x7ff, LATE },
	[IBS_JAGUAR] = { "Jaguar", 0xff, WIDE | IBS_HAS_FORWARDING },
	[IBS_ZEN] = { "Zen 1 or 2", 0x3ff, LATE | IBS_HAS_16K_PAGES },
	[IBS_ZEN3] = { "Zen 3", 0x3ff, LATE & ~IBS_HAS_HITM },
	[IBS_ZEN4] = { "Zen 4", 0xbff, LATE },
	[IBS_ZEN5] = { "Zen 5", 0x81bff, LATE },
};

/* The first row that fits counts. */
static const struct model_range {
	unsigned int family, last_model;
	enum ibs_generation generation;
	uint32_t errata, lacks;
} models[] = {
	{ 0x10, 0xff, IBS_K10, 0, 0 },
	{ 0x12, 0xff, IBS_LLANO, 0, 0 },
	{ 0x14, 0xff, IBS_BOBCAT, IBS_ERRATUM_484, 0 },
	{ 0x15, 0x01, IBS_BULLDOZER, 0, IBS_HAS_MAB_HIT | IBS_HAS_L2_DTLB /* errata 717, 718 */ },
	{ 0x15, 0x0f, IBS_BULLDOZER, 0, IBS_HAS_L2_DTLB /* erratum 718 */ },
	{ 0x15, 0x1f, IBS_PILEDRIVER, 0, IBS_HAS_L2_DTLB /* erratum 718 */ },
	{ 0x15, 0x5f, IBS_STEAMROLLER, 0, 0 },
	{ 0x15, 0xff, IBS_EXCAVATOR, 0, 0 },
	{ 0x16, 0xff, IBS_JAGUAR, 0, 0 },
	{ 0x17, 0xff, IBS_ZEN, 0, 0 },
	{ 0x18, 0xff, IBS_ZEN, 0, 0 },
	{ 0x19, 0x0f, IBS_ZEN3, IBS_ERRATUM_1197 | IBS_ERRATUM_1293 | IBS_ERRATUM_1347,
	  IBS_HAS_ICACHE_MISS /* erratum 1238 */ },
	{ 0x19, 0x1f, IBS_ZEN4, 0, 0 },
	{ 0x19, 0x5f, IBS_ZEN3, 0, 0 },
	{ 0x19, 0xff, IBS_ZEN4, 0, 0 },
	{ 0x1a, 0xff, IBS_ZEN5, 0, 0 },
};

static const struct model_range *find_model(const struct ibs_cpu *cpu)
{
	static const struct model_range unknown;
	const unsigned int family = OP_MIN(cpu->family, models[OP_COUNT_OF(models) - 1].family);

	for (size_t i = 0; i < OP_COUNT_OF(models); i++)
		if (models[i].family == family && cpu->model <= models[i].last_model)
			return &models[i];
	return &unknown;
}

static uint32_t traits_of_caps(uint32_t caps)
{
	return (caps & IBS_CAP_BRANCH_TARGET ? IBS_HAS_BRANCH_TARGET : 0) |
	       (caps & IBS_CAP_BRANCH_FUSE ? IBS_HAS_FUSION : 0) |
	       (caps & IBS_CAP_FETCH_EXTD ? IBS_HAS_ITLB_REFILL : 0) |
	       (caps & IBS_CAP_DATA4 ? IBS_HAS_LOAD_RESYNC : 0) |
	       (caps & IBS_CAP_ZEN4 ? LATE | IBS_HAS_ZEN4 | IBS_HAS_L3_SOURCE : 0);
}

void ibs_cpu_set_caps(struct ibs_cpu *cpu, uint32_t caps)
{
	const struct model_range *model = find_model(cpu);

	cpu->caps = caps;
	cpu->errata = model->errata;
	cpu->traits =
		(generations[model->generation].traits | traits_of_caps(caps)) & ~model->lacks;
	if (cpu->errata & IBS_ERRATUM_1347)
		cpu->traits |= IBS_HAS_16K_PAGES;
}

static void parse_cpuid(struct ibs_cpu *cpu, const char *cpuid)
{
	char text[64], *rest = text;
	uint64_t family, model;

	op_copy_text(text, sizeof(text), cpuid);

	const char *vendor = strsep(&rest, ",");

	if ((strcmp(vendor, "AuthenticAMD") == 0 || strcmp(vendor, "HygonGenuine") == 0) &&
	    op_parse_uint(strsep(&rest, ",") ?: "", &family) && family <= UINT8_MAX &&
	    op_parse_uint(strsep(&rest, ",") ?: "", &model) && model <= UINT8_MAX) {
		cpu->family = (unsigned int)family;
		cpu->model = (unsigned int)model;
	}
}

bool ibs_cpu_identify(struct ibs_cpu *cpu, const char *cpuid)
{
	*cpu = (struct ibs_cpu){ 0 };
	parse_cpuid(cpu, cpuid ?: "");
	cpu->generation = find_model(cpu)->generation;

	const struct generation *generation = &generations[cpu->generation];

	ibs_cpu_set_caps(cpu, generation->caps);
	if (cpu->generation == IBS_UNKNOWN_CPU) {
		op_copy_text(cpu->name, sizeof(cpu->name), generation->name);
		return false;
	}
	snprintf(cpu->name, sizeof(cpu->name), "%s (family %02Xh, model %02Xh)", generation->name,
		 cpu->family, cpu->model);
	return true;
}
