/* From what a user writes after --event to what perf_event_open takes. */
#ifndef LIBOP_EVENT_H
#define LIBOP_EVENT_H

#include <linux/perf_event.h>

#include "libop/feature.h"
#include "libop/log.h"
#include "libop/pmu.h"

#define OP_EVENT_NAME_SIZE 192
#define OP_EVENT_SPEC_SIZE 512
#define OP_EVENT_UNIT_SIZE 16
#define OP_MAX_EVENTS 24
#define OP_MAX_ENCODINGS OP_MAX_CORE_PMUS

/* Samples a second that the daemon takes of an event that was given no count. */
#define OP_DAEMON_HZ 99

/* The highest perf_event_attr.precise_ip. */
#define OP_MOST_PRECISE 3

/* NAME[:COUNT[:MASK[:KERNEL[:USER]]]], and perf's modifiers */
struct op_event_spec {
	char name[OP_EVENT_NAME_SIZE];
	char mask[OP_EVENT_NAME_SIZE]; /* "" for the default */
	uint64_t count;		       /* 0 if it was left out */
	bool is_rate;		       /* count is samples a second, as in "99hz" */
	bool kernel, user;
	uint8_t precise; /* the lowest precise_ip that will do: the number of p's in ":pp" */
};

int op_event_parse(struct op_event_spec *spec, const char *text, struct op_error *err);

/* The same for NAME[:MASK[:KERNEL[:USER]]], where events are counted and not sampled. */
int op_event_parse_uncounted(struct op_event_spec *spec, const char *text, struct op_error *err);

/* The length of the first spec in a comma list. */
size_t op_event_list_span(const char *list);

/* Writes the shortest spec that parses back to the same. Returns @text. */
const char *op_event_format(char text[OP_EVENT_SPEC_SIZE], const struct op_event_spec *spec);

/* One way to open an event. A hybrid CPU has one for each kind of core. */
struct op_encoding {
	char pmu[OP_PMU_NAME_SIZE];  /* whose CPUs to open it on; "" for all */
	struct perf_event_attr attr; /* what the event is, and its exclude_* bits; no period */
};

struct op_event {
	struct op_event_spec spec;     /* with the name in its proper spelling */
	char unit[OP_EVENT_UNIT_SIZE]; /* of the weight: "ns", "cycles", "events"... */
	char description[256];
	uint64_t code;		/* its number in the table that it came from */
	uint64_t minimum;	/* the lowest count */
	uint32_t counters;	/* a bit for each that its table allows; 0 for all */
	uint64_t default_count; /* 0 if a rate suits it */
	bool kernel_only; /* it happens in the kernel, so there is nothing to see without that */

	/* The unit mask in effect, a name or a number, and the bits that it sets beside its own. */
	char mask[OP_EVENT_NAME_SIZE];
	uint64_t extra_bits;

	/* An event is either derived by a feature, which this names, or has encodings. */
	char feature[OP_FEATURE_NAME_SIZE];
	char ext[OP_FEATURE_NAME_SIZE]; /* a table's ext: tag, or else the feature's name */
	unsigned int counter;		/* the feature's number for it */
	struct op_encoding encodings[OP_MAX_ENCODINGS];
	size_t nr_encodings;
};

/*
 * Looks @spec up. An unknown name fails with the nearest one. Opens nothing, unless the name is
 * "default": that is op_event_default() without the notice. @features may be NULL. An event that
 * needs a unit mask fails with ENODATA, and has its name and code all the same.
 */
int op_event_resolve(struct op_event *event, const struct op_event_spec *spec,
		     struct op_features *features, struct op_error *err);

/* The same on another CPU; on this one if @cpu is NULL. */
struct op_cpu_type;
int op_event_resolve_on(struct op_event *event, const struct op_event_spec *spec,
			const struct op_cpu_type *cpu, struct op_features *features,
			struct op_error *err);

/* Fills in the unit, mask and minimum of an event that no table describes. */
void op_event_describe(struct op_event *event, const char *description);

/* Sets the feature and counter of an event that has its name and ext. */
int op_event_bind(struct op_event *event, struct op_features *features, struct op_error *err);

/* Cycles where there are counters, else cpu-clock with a notice. The count is left out. */
int op_event_default(struct op_event *event, const struct op_log *log, struct op_error *err);

/* Asks the kernel whether this process may sample @event in itself. Fails with the bare cause. */
int op_event_probe(const struct op_event *event, struct op_error *err);

#endif
