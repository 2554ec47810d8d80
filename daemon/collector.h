/*
 * The collector: from the kernel's buffers to the session's files. oprofiled, operf and opimport
 * each run one on their event loop. It starts a thread, so fork before opening it.
 */
#ifndef DAEMON_COLLECTOR_H
#define DAEMON_COLLECTOR_H

#include "daemon/collector_config.h"
#include "daemon/loop.h"
#include "daemon/request.h"
#include "daemon/totals.h"
#include "libop/environment.h"
#include "libop/event.h"

struct opd_collector;

/*
 * Opens every event and feature, paused. The session is not touched until the loop runs or the
 * collector finishes, so a caller can start or import first, and rotate only if that has succeeded.
 */
int opd_collector_open(struct opd_collector **collector, const struct opd_config *config,
		       struct opd_loop *loop, struct op_error *err);

/* Stops, and waits until everything is stored and every request is done. */
int opd_collector_finish(struct opd_collector *collector, struct op_error *err);
void opd_collector_free(struct opd_collector *collector);

/* Turn sampling on and off. It is no error if it already is. */
int opd_collector_start(struct opd_collector *collector, struct op_error *err);
void opd_collector_stop(struct opd_collector *collector);

/*
 * Has @to, which was opened with @from as its predecessor, go on where @from is, with no gap in the
 * samples. Then @from has stored everything and is to be freed. After a failure @from goes on.
 */
int opd_collector_hand_over(struct opd_collector *from, struct opd_collector *to,
			    struct op_error *err);

void opd_collector_submit(struct opd_collector *collector, struct opd_request *request);

/* @spec is FEATURE[:ARGS]. While sampling is off, the feature starts when it is turned on. */
int opd_collector_attach(struct opd_collector *collector, const char *spec, struct op_error *err);
int opd_collector_detach(struct opd_collector *collector, const char *name, struct op_error *err);

/* Adds the variables that give a command the agents of the attached features. */
int opd_collector_environment(const struct opd_collector *collector,
			      struct op_environment *environment, struct op_error *err);

/*
 * Reads a perf.data, or a file that a feature recognises; "-" is standard input. Part of it may be
 * stored even if that fails.
 */
int opd_collector_import(struct opd_collector *collector, const char *path, struct op_error *err);
/* After the last file: lets features read what they have put off. */
int opd_collector_end_import(struct opd_collector *collector, struct op_error *err);

/* Since the collector was opened. Drains the kernel's buffers first. */
void opd_collector_totals(struct opd_collector *collector, struct opd_totals *totals);

struct opd_health {
	double sample_rate, span_rate, loss_rate, cpu_share; /* over the last minute or less */
	uint64_t cpu_ns, resident_bytes;		     /* helpers included */
	unsigned int slowdown; /* how many times less often the budget has us sample */
};

void opd_collector_health(struct opd_collector *collector, struct opd_health *health);

/* Why samples are waiting in memory, or NULL. */
const char *opd_collector_store_failure(const struct opd_collector *collector);

/* The ordinary events as they were really opened, or NULL after the last. */
const struct op_event_spec *opd_collector_event(const struct opd_collector *collector,
						size_t index);

/* For each feature, a line "Feature NAME[:ARGS]: STATE", then what its ext_print_stats writes. */
void opd_collector_print_features(const struct opd_collector *collector, FILE *out);

#endif
