/* The events that are derived from IBS samples. An event's place in the table is its counter. */
#ifndef EXT_IBS_EVENTS_H
#define EXT_IBS_EVENTS_H

#include <opscope/ext.h>

#include "sample.h"

#define IBS_MAX_UNIT_EVENTS 64
#define IBS_MAX_EVENTS 128

/* What a matching sample adds to an event's weight. A latency of 0 is no match. */
enum ibs_measure {
	IBS_PERIOD,
	IBS_LATENCY, /* of a fetch, or of a load that missed L1 */
	IBS_TLB_LATENCY,
	IBS_TAG_TO_RETIRE,
	IBS_COMPLETION_TO_RETIRE,
	IBS_NR_MEASURES
};

struct ibs_event {
	struct opd_ext_event about; /* name, number, unit and description */
	enum ibs_unit unit;
	enum ibs_measure measure;
	uint64_t test;	/* the flags that a sample must all have */
	uint32_t needs; /* the traits that a CPU must all have */
};

extern const struct ibs_event ibs_events[];
extern const unsigned int ibs_nr_events;

/* The counter of the event with this name, in any case, or -1. */
int ibs_event_find(const char *name);

static inline bool ibs_event_is_valid(const struct ibs_event *event, const struct ibs_cpu *cpu)
{
	return ibs_cpu_has(cpu, event->needs);
}

/* Fails, saying why, if @cpu cannot produce @event. */
int ibs_event_check(const struct ibs_event *event, const struct ibs_cpu *cpu, struct op_error *err);

#endif
