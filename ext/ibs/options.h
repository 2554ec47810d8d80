/* What the user asks of IBS (options.c), the perf events that give it (pmu.c), and the help. */
#ifndef EXT_IBS_OPTIONS_H
#define EXT_IBS_OPTIONS_H

#include "events.h"

/* The op section's mask. */
enum {
	IBS_MASK_COUNT_OPS = 0x1,
	IBS_MASK_MEMORY_LOG = 0x2,
	IBS_MASK_BRANCH_LOG = 0x4,
};

/* Events a sample. A filter discards most samples, so it has its own default. */
#define IBS_FETCH_COUNT 1000000
#define IBS_OP_COUNT 4000000
#define IBS_FILTERED_COUNT 100000

#define IBS_MASK_SIZE 32

struct ibs_unit_options {
	bool is_on;
	bool wants_all; /* every event that the CPU can produce, besides those named */
	bool is_rate;	/* count is samples a second */
	uint64_t count;
	unsigned int mask;
	bool insists_on_ops; /* IBS_MASK_COUNT_OPS is more than the default */
	bool kernel, user;
	bool randomise, l3_miss_only;
	unsigned int min_latency;
};

struct ibs_options {
	struct ibs_unit_options units[IBS_NR_UNITS];
	bool is_named[IBS_MAX_EVENTS]; /* by counter; the event's unit is then on */
};

/* Whether the hardware is to discard samples by what they did. */
static inline bool ibs_is_filtered(const struct ibs_unit_options *unit)
{
	return unit->l3_miss_only || unit->min_latency;
}

/* From the feature's @args and the host's requests. With neither, both units want all. */
int ibs_options_parse(struct ibs_options *options, struct opd_host *host, const char *args,
		      struct op_error *err);

/*
 * For a live session: adds a source for each unit that is on and gives its number in @sources,
 * which start as -1. May correct the counts, and the capabilities of @cpu. The caller then declares
 * the events, refusing any named one that @cpu cannot produce.
 */
int ibs_open_sources(struct ibs_options *options, struct ibs_cpu *cpu, struct opd_host *host,
		     int sources[IBS_NR_UNITS], struct op_error *err);

/* How the samples of a recording's event were taken. */
struct ibs_unit_options ibs_options_of_attr(const struct perf_event_attr *attr, enum ibs_unit kind);

/* The words of a mask that change what a count means. They are stored with each event. */
void ibs_format_mask(char text[IBS_MASK_SIZE], const struct ibs_unit_options *unit,
		     enum ibs_unit kind);

void ibs_help(FILE *out);

#endif
