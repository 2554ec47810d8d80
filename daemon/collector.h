/*
 * The collector: from the kernel's buffers to the session's files. oprofiled, operf and opimport
 * each run one on their event loop. It starts a thread, so fork before opening it.
 */
#ifndef DAEMON_COLLECTOR_H
#define DAEMON_COLLECTOR_H

#include "daemon/loop.h"
#include "libdb/session.h"
#include "libop/environment.h"
#include "libop/event.h"
#include "libop/settings.h"

/* All that this points to must outlast the collector. */
struct opd_config {
	const struct op_settings *settings;
	struct op_features *features;
	const struct opdb_session_dir *dir; /* locked */
	struct op_log *log;
	unsigned int default_hz; /* for an event without a count */
	bool from_exec;		 /* settings->pid waits to exec; sampling begins when it does */
	bool offline;		 /* open no events: the data will come from files */
	bool is_daemon;		 /* it outlasts what it profiles */
	const struct opd_collector *predecessor; /* one that is to hand over to this, or NULL */

	/* For imports; all optional. */
	const char *root, *image_path; /* where else to look for a recording's binaries */
	/* @total is 0 if it is not known. A failure ends the import. */
	int (*progress)(void *arg, uint64_t done, uint64_t total, struct op_error *err);
	void *progress_arg;
};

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

enum opd_action {
	OPD_DUMP,
	OPD_RESET,
	OPD_SAVE,
};

/* Each action first stores all samples taken so far. The request must last until it is done. */
struct opd_request {
	enum opd_action action;
	const char *name; /* for OPD_SAVE */
	bool is_last;	  /* no sync follows it */
	/* Called later, from the loop or opd_collector_finish(). @err is NULL on success. */
	void (*done)(struct opd_request *request, const struct op_error *err);
	struct opd_request *next; /* the collector's */
};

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

#define OPD_MAX_CAUSES 32

struct opd_cause {
	char name[48];
	uint64_t count;
};

struct opd_totals {
	bool sampling;
	bool has_kernel;  /* false if kernel samples had to be given up */
	uint64_t samples; /* each once, however many events a feature derives from it */
	uint64_t spans;
	uint64_t lost;	    /* samples and records, for any cause but a filter */
	uint64_t throttles; /* times that the kernel paused an event */
	uint64_t unmapped;  /* of the samples, those without an image */
	struct opd_cause causes[OPD_MAX_CAUSES]; /* of all that is missing, for any reason */
	size_t nr_causes;
};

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
