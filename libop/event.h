/* From what a user writes after --event to what perf_event_open takes. */
#ifndef LIBOP_EVENT_H
#define LIBOP_EVENT_H

#include <linux/perf_event.h>

#include "libop/feature.h"
#include "libop/log.h"
#include "libop/pmu.h"

#define OP_EVENT_NAME_SIZE 192
#define OP_EVENT_SPEC_SIZE 512
#define OP_MAX_EVENTS 24
#define OP_MAX_ENCODINGS 4

/* NAME[:COUNT[:MASK[:KERNEL[:USER]]]] */
struct op_event_spec {
	char name[OP_EVENT_NAME_SIZE];
	char mask[OP_EVENT_NAME_SIZE]; /* "" for the default */
	uint64_t count;		       /* 0 if it was left out */
	bool is_rate;		       /* count is samples a second, as in "99hz" */
	bool kernel, user;
};

int op_event_parse(struct op_event_spec *spec, const char *text, struct op_error *err);

/* The length of the first spec in a comma list. */
size_t op_event_list_span(const char *list);

/* Writes a spec that parses back to the same. Returns @text. */
const char *op_event_format(char text[OP_EVENT_SPEC_SIZE], const struct op_event_spec *spec);

/* One way to open an event. A hybrid CPU has one for each kind of core. */
struct op_encoding {
	char pmu[OP_PMU_NAME_SIZE];  /* whose CPUs to open it on; "" for all */
	struct perf_event_attr attr; /* what the event is, and its exclude_* bits; no period */
};

struct op_event {
	struct op_event_spec spec; /* with the name in its proper spelling */
	char unit[16];		   /* of the weight: "ns", "cycles", "events"... */
	char description[256];

	/* An event is either derived by a feature, which this names, or has encodings. */
	char feature[OP_FEATURE_NAME_SIZE];
	struct op_encoding encodings[OP_MAX_ENCODINGS];
	size_t nr_encodings;
};

/* Looks @spec up. An unknown name fails with the nearest one. Opens nothing. */
int op_event_resolve(struct op_event *event, const struct op_event_spec *spec,
		     struct op_features *features, struct op_error *err);

/* Cycles where there are counters, else cpu-clock with a notice. The count is left out. */
int op_event_default(struct op_event *event, const struct op_log *log, struct op_error *err);

#endif
